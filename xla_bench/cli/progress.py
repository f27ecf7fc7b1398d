"""Progress on standard error: one live line in a terminal, and plain lines elsewhere."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

from xla_bench.system.text import printable

# Quick steps would only clutter a log.
_LINE_AFTER = 2.0
_REPEAT_LINE_EVERY = 30.0


def say(message: str) -> None:
    """A line that stays."""
    print(printable(message), file=sys.stderr, flush=True)


@contextlib.contextmanager
def showing_progress(first_line_after: float = _LINE_AFTER) -> Iterator[Callable[[str], None]]:
    """Yields the function that library code calls with what it is doing now."""
    with _live_line() if sys.stderr.isatty() else _plain_lines(first_line_after) as report:
        yield report


@contextlib.contextmanager
def _live_line() -> Iterator[Callable[[str], None]]:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (SpinnerColumn("line"), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    # Drawing takes a core from the module being timed, so it is rare.
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2) as display:
        task = display.add_task("starting")
        yield lambda step: display.update(task, description=printable(step))


@contextlib.contextmanager
def _plain_lines(first_line_after: float) -> Iterator[Callable[[str], None]]:
    current, done = "", threading.Event()

    def report(step: str) -> None:
        nonlocal current
        current = step

    def print_now_and_then() -> None:
        started = printed_at = time.monotonic()
        printed = ""
        while not done.wait(_LINE_AFTER if printed else first_line_after):
            now = time.monotonic()
            if current and (current != printed or now - printed_at >= _REPEAT_LINE_EVERY):
                printed, printed_at = current, now
                with contextlib.suppress(OSError):
                    say(f"[{now - started:4.0f} s] {printed}")

    printer = threading.Thread(target=print_now_and_then, daemon=True)
    printer.start()
    try:
        yield report
    finally:
        done.set()
        printer.join()
