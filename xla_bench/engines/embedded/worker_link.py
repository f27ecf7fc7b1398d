"""The parent's end of the pipe to a worker."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from types import NoneType
from typing import Any, TypeVar

import msgspec

from xla_bench.engines.child import Child
from xla_bench.engines.embedded.starting import worker_command
from xla_bench.engines.environment import child_environment
from xla_bench.engines.failures import JobFailed
from xla_bench.engines.hlo_runner.runfiles import with_own_runfiles
from xla_bench.engines.watchdog import Watchdog
from xla_bench.jobs.job import Runtime
from xla_bench.system.errors import XlaBenchError

_REPLY_MARK = b"@xla-bench "
_LAUNCHER_EXIT_SECONDS = 300
_FORK_SECONDS = 10
# XLA reads its flags once. Were that to happen in a fork server, each fork's own would be ignored: this makes it abort.
_SERVER_FLAGS = "--xla_flags_were_read_before_the_fork"

_Reply = TypeVar("_Reply")


class WorkerLink:
    def __init__(self, runtime: Runtime, log: Path, watchdog: Watchdog, forking: bool = False) -> None:
        command = worker_command(runtime.python, runtime.launcher) + (["--fork"] if forking else [])
        environment = child_environment(runtime)
        self.withheld_flags = None
        if runtime.pjrt_plugin:
            environment = with_own_runfiles(environment, runtime.pjrt_plugin)
            # They reach the plugin later, because jaxlib would abort on a flag that only the plugin knows.
            self.withheld_flags = environment.pop("XLA_FLAGS")
        elif forking:
            environment["XLA_FLAGS"] = _SERVER_FLAGS
        self.child = Child(command, environment, log, watchdog, runtime.verbose)
        self._has_launcher = bool(runtime.launcher)
        self._is_idle = True

    def call(
        self, command: str, reply: type[_Reply], check: Callable[[], None] | None = None, **arguments: Any
    ) -> _Reply:
        """Runs a method of `WorkerSession`. `check` runs while waiting, and may raise."""
        self.send(command, **arguments)
        return self.receive(reply, check)

    def send(self, command: str, **arguments: Any) -> None:
        self._is_idle = False
        # The standard library's JSON can carry a path that is not UTF-8, and msgspec's cannot.
        self.child.send_line(json.dumps({"command": command, "arguments": arguments}, default=msgspec.to_builtins))

    def receive(self, reply: type[_Reply], check: Callable[[], None] | None = None) -> _Reply:
        while "progress" in (message := self._next_message(check)):
            self.child.watchdog.announce(message["progress"])
        self._is_idle = True
        if failure := message.get("failure"):
            remedy = failure["remedy"] or f"The log is {self.child.log.path}"
            raise JobFailed(failure["kind"], failure["cause"], remedy, failure["xla_error"])
        return msgspec.convert(message["value"], reply)

    def hand_over(self, runtime: Runtime, log: Path, watchdog: Watchdog) -> None:
        """Gives a fork server's fresh worker to a job, without waiting for the server to start."""
        if watchdog is not self.child.watchdog:
            self.child.hand_over(log, watchdog)
        flags = child_environment(runtime)["XLA_FLAGS"]
        if runtime.pjrt_plugin:
            self.withheld_flags = flags
        else:
            self.send("set_xla_flags", flags=flags)

    def next_worker(self) -> bool:
        """Has a fork server replace its worker with a fresh one. Returns False if the worker is busy or dead."""
        if not self._is_idle:
            return False
        self.child.watchdog.allow(_FORK_SECONDS)
        try:
            self.call("next_worker", NoneType)
        except XlaBenchError:
            return False
        return True

    def close(self) -> None:
        with self.child:
            # A profiler such as nsys writes its report after the worker has ended by itself.
            if self._has_launcher and self._is_idle and sys.exception() is None:
                self.send("exit")
                self.child.let_exit(_LAUNCHER_EXIT_SECONDS)

    def _next_message(self, check: Callable[[], None] | None) -> dict[str, Any]:
        while (line := self.child.read_line(check)) is not None:
            if _REPLY_MARK in line:
                return dict(json.loads(line.partition(_REPLY_MARK)[2]))
            if line:
                self.child.log.write(line + b"\n")
        raise self.child.cause_of_death()
