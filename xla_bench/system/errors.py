"""Errors that a user can act on, and the exit statuses that they end in."""

import enum


class ExitStatus(enum.IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    REGRESSED = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141
    TERMINATED = 143


class XlaBenchError(Exception):
    """The work could not be done. The message names the cause, and `remedy` what to do about it."""

    exit_status = ExitStatus.FAILED

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return "\n  ".join([self.cause, *self.remedy.splitlines()])


class InputError(XlaBenchError):
    """A file, flag or argument is wrong."""

    exit_status = ExitStatus.BAD_INPUT


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP arrived. It unwinds as Ctrl-C does, so the same clean-up runs."""
