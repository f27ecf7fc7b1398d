"""The time limit of a job's child processes, and the step that they are at."""

import time

from xla_bench.jobs.job import Progress


class Watchdog:
    def __init__(self, seconds: float, progress: Progress = lambda _: None) -> None:
        self._progress = progress
        self.step = "starting"  # for the error, if a child dies or times out
        self.allow(seconds)

    def allow(self, seconds: float) -> None:
        """Sets the time that all further steps may take together."""
        self.limit, self._deadline = seconds, time.monotonic() + seconds

    def announce(self, step: str) -> None:
        self.step = step
        self._progress(step)

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()
