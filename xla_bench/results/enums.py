"""The fixed sets of values in a result and a comparison.

A record types such a field as `str`, so that a value from a later release still loads. Compare it with `==`.
"""

import enum


class Kind(enum.StrEnum):
    RUN = "run"
    ANALYZE = "analyze"
    COMPILE = "compile"


class Status(enum.StrEnum):
    OK = "ok"
    FAILED = "failed"
    TIMEOUT = "timeout"
    SKIPPED = "skipped"


class ErrorKind(enum.StrEnum):
    INPUT = "input"
    UNREADABLE = "unreadable"
    UNSUPPORTED = "unsupported"
    MEMORY = "memory"
    SETUP = "setup"
    TIMEOUT = "timeout"
    KILLED = "killed"
    CRASH = "crash"
    ERROR = "error"


class Verdict(enum.StrEnum):
    """Worst first."""

    WRONG_OUTPUT = "wrong_output"
    REGRESSED = "regressed"
    FAILED = "failed"
    MISSING = "missing"
    IMPROVED = "improved"
    INCONCLUSIVE = "inconclusive"
    UNCHANGED = "unchanged"


INPUT_ERROR_KINDS = (ErrorKind.INPUT, ErrorKind.UNREADABLE)
FAILING_VERDICTS = (Verdict.WRONG_OUTPUT, Verdict.REGRESSED, Verdict.FAILED, Verdict.MISSING)


def is_failure(status: str) -> bool:
    """A status from a later release counts as a failure."""
    return status not in (Status.OK, Status.SKIPPED)
