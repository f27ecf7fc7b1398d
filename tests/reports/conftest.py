from tests.reports.browser import visit  # noqa: F401
