"""Asking a system program a question, when it may be broken or hang. Standard library only."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import signal
import subprocess
import tempfile

# nvidia-smi takes some seconds for each GPU where the driver is not kept loaded.
TIMEOUT_SECONDS = 30.0


@dataclasses.dataclass(frozen=True)
class Answer:
    output: str = ""  # kept after a failure too: a tool lists the healthy devices beside a broken one
    failure: str | None = None


def ask(*command: str, timeout: float | None = None) -> Answer:
    """Never raises, and never waits past the timeout."""
    timeout = timeout or TIMEOUT_SECONDS
    try:
        # Files, unlike pipes, cannot be held open by a process that the program leaves behind.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, start_new_session=True
            )
            try:
                status = child.wait(timeout)
            except subprocess.TimeoutExpired:
                return Answer(failure=f"it gave no answer in {timeout:g} s")
            finally:
                _end(child)
            output.seek(0)
            errors.seek(0)
            text, complaint = (stream.read().decode(errors="replace") for stream in (output, errors))
    except OSError as error:
        return Answer(failure=error.strerror or str(error))
    if status == 0:
        return Answer(text)
    last_line = (complaint.strip() or text.strip() or "it printed nothing").splitlines()[-1]
    return Answer(text, f"{last_line.strip()[:300]} (exit status {status})")


def _end(child: subprocess.Popen[bytes]) -> None:
    if child.poll() is None:
        # A process that is stuck inside a driver does not die even of this, so the wait is short.
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(child.pid, signal.SIGKILL)
            child.wait(1)
