import signal
from collections import Counter

import pytest

from tests import support


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_reaches_children():
    """A test run in the background is told to ignore Ctrl-C, and its children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def own_device_locks(tmp_path_factory):
    """Tests run side by side, and must not wait for each other or for a real benchmark."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XLA_BENCH_LOCK_DIR", str(tmp_path_factory.mktemp("locks")))
        yield


@pytest.fixture
def xla_bench(tmp_path):
    """Runs the command line as a user does, in a scratch folder."""

    def run(*words, **options):
        return support.run_cli(*words, **{"cwd": tmp_path, **options})

    return run


@pytest.fixture(scope="session")
def browser():
    """One headless Chromium for all the tests. It resolves no host name."""
    from playwright.sync_api import sync_playwright

    program = support.require_program("chromium", "chromium")
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        with playwright.chromium.launch(executable_path=program, args=flags) as chromium:
            yield chromium


@pytest.fixture(scope="session")
def corpus():
    if not support.CORPUS.is_dir():
        pytest.skip(f"the corpus of real modules and traces is not at {support.CORPUS}; set XLA_BENCH_CORPUS")
    return support.CORPUS


def pytest_terminal_summary(terminalreporter):
    """Says what was skipped and why, so that a green run cannot hide a missing corpus or GPU."""
    skipped = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"{count} skipped: {reason}")
