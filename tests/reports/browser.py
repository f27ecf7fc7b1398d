"""Pages in headless Chromium. Any console error, and any request beyond the page's own files, fails the test."""

import pytest

from xla_bench.reports.html.report import render_html

_DESKTOP = {"viewport": {"width": 1280, "height": 900}}
_PHONE = {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True}

HOSTILE = [
    "<script>window.hacked=1</script>",
    '</script><img src=x onerror="window.hacked=1">',
    "a|b `c` ``` *d* [e](f)",
    "@name #1 <!channel> <users/all>",
    "=1+1",
    '<a href="x">link</a> &amp; %{x} {{7*7}} <!--',
]


@pytest.fixture
def visit(browser):
    pages, complaints = [], []
    own = ("file:", "data:", "blob:", "http://127.0.0.1:")

    def open_page(place, phone=False):
        pages.append(page := browser.new_page(**(_PHONE if phone else _DESKTOP)))
        page.set_default_timeout(60_000)
        page.on("console", lambda message: message.type in ("error", "warning") and complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("request", lambda request: request.url.startswith(own) or complaints.append(request.url))
        page.goto(place if isinstance(place, str) else place.as_uri())
        return page

    yield open_page
    hacked = [page.url for page in pages if page.evaluate("window.hacked")]
    for page in pages:
        page.close()
    assert (complaints, hacked) == ([], [])


def page_of(subject, folder):
    (folder / "report.html").write_text(render_html(subject), encoding="utf-8")
    return folder / "report.html"


def drawn(page, kind):
    """The first chart of that kind, in view."""
    chart = page.locator(f".chart.{kind}").first
    chart.scroll_into_view_if_needed()
    chart.locator(".points > *").first.wait_for(state="attached")
    chart.evaluate("chart => chart.scrollIntoView({block: 'center'})")
    return chart


def centre_of(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def tooltip_at(chart, x, y):
    chart.page.mouse.move(x, y)
    return chart.locator(".tooltip:visible div").all_text_contents()
