"""The parent's end of the pipe to a worker."""

import contextlib
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from xla_bench.engines.child import Child, Overdue
from xla_bench.engines.environment import child_environment
from xla_bench.engines.failures import JobFailed
from xla_bench.jobs.job import Progress, Runtime

_BOOT_SCRIPT = Path(__file__).parents[2] / "worker" / "boot.py"
_REPLY_MARK = b"@xla-bench "
_LAUNCHER_EXIT_SECONDS = 300

_Reply = TypeVar("_Reply")


class WorkerLink:
    def __init__(self, runtime: Runtime, log: Path, timeout: float, progress: Progress) -> None:
        # -E ignores PYTHONPATH, so that another interpreter sees its own jax and not ours.
        command = [*runtime.launcher, str(runtime.python or sys.executable), "-E", str(_BOOT_SCRIPT.resolve())]
        self.child = Child(command, child_environment(runtime), log, runtime.verbose)
        self._has_launcher = bool(runtime.launcher)
        self._progress = progress
        self._is_idle = True
        self.allow(timeout)
        self.announce("starting jax")

    def allow(self, seconds: float) -> None:
        """Sets the time that all further calls may take together."""
        self._timeout = seconds
        self.deadline = time.monotonic() + seconds

    def announce(self, doing: str) -> None:
        self._doing = doing
        self._progress(doing)

    def call(
        self, command: str, reply: type[_Reply], check: Callable[[], None] | None = None, **arguments: Any
    ) -> _Reply:
        """Runs a method of the worker's `Session`. `check` runs while waiting, and may raise."""
        self._is_idle = False
        # The standard library's JSON can carry a path that is not UTF-8, and msgspec's cannot.
        self.child.send_line(json.dumps({"command": command, "arguments": arguments}, default=msgspec.to_builtins))
        while "progress" in (message := self._next_message(check)):
            self.announce(message["progress"])
        self._is_idle = True
        if failure := message.get("failure"):
            raise JobFailed(failure["kind"], failure["cause"], failure["remedy"] or f"The log is {self.child.log.path}")
        return msgspec.convert(message["value"], reply)

    def close(self) -> None:
        try:
            # A profiler such as nsys writes its report after the worker has ended by itself.
            if self._has_launcher and self._is_idle and sys.exception() is None:
                self.child.send_line('{"command": "exit"}')
                with contextlib.suppress(Overdue):
                    self.child.wait(time.monotonic() + _LAUNCHER_EXIT_SECONDS)
        finally:
            self.child.close()

    def _next_message(self, check: Callable[[], None] | None) -> dict[str, Any]:
        try:
            while (line := self.child.read_line(self.deadline, check)) is not None:
                if _REPLY_MARK in line:
                    return dict(json.loads(line.partition(_REPLY_MARK)[2]))
                if line:
                    self.child.log.write(line + b"\n")
        except Overdue:
            raise JobFailed(
                "timeout",
                f"the limit of {self._timeout:g} s passed while {self._doing}.",
                f"Allow more with --timeout=SECONDS. The log is {self.child.log.path}",
            ) from None
        raise self.child.cause_of_death(self._doing)
