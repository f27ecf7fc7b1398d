"""Runs a short command that may be missing, broken or hung, and captures its output. Runs on Python 3.8."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryFile

from xla_bench.system.redaction import redact

# nvidia-smi takes some seconds for each GPU where the driver is not kept loaded.
TIMEOUT_SECONDS = 30.0


@dataclasses.dataclass(frozen=True)
class Captured:
    raw_stdout: bytes = b""  # also after a failure: a tool lists the healthy devices beside a broken one
    stderr: str = ""
    failure: str | None = None  # one line; None if the exit status was 0

    @property
    def stdout(self) -> str:
        return self.raw_stdout.decode(errors="replace")


def programs_on_path(*patterns: str) -> list[Path]:
    """Every executable whose name matches a glob, in the order of PATH."""
    found = (path for folder in os.get_exec_path() for each in patterns for path in sorted(Path(folder).glob(each)))
    return [path.absolute() for path in found if os.access(path, os.X_OK) and path.is_file()]


def capture(
    *command: str | os.PathLike[str],
    stdin: str = "",
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    keep_terminal: bool = False,
) -> Captured:
    """Never raises. A timeout kills the command's children too, unless it keeps the terminal, as ssh's prompts need."""
    timeout = timeout or TIMEOUT_SECONDS
    logging.getLogger(__name__).info("running %s", " ".join(redact(os.fspath(word)) for word in command))
    try:
        # Files, unlike pipes, cannot be held open by a process that the command leaves behind.
        with TemporaryFile() as source, TemporaryFile() as output, TemporaryFile() as errors:
            source.write(os.fsencode(stdin))
            source.seek(0)
            child = subprocess.Popen(
                command,
                stdin=source,
                stdout=output,
                stderr=errors,
                cwd=cwd,
                env=env,
                start_new_session=not keep_terminal,
            )
            try:
                status = child.wait(timeout)
            except subprocess.TimeoutExpired:
                return Captured(failure=f"timed out after {timeout:g} s")
            finally:
                if child.poll() is None:
                    # A process that is stuck inside a driver survives even SIGKILL, so the wait is short.
                    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                        (os.kill if keep_terminal else os.killpg)(child.pid, signal.SIGKILL)
                        child.wait(1)
            output.seek(0)
            errors.seek(0)
            done = Captured(output.read(), errors.read().decode(errors="replace").strip())
    except OSError as error:
        return Captured(failure=error.strerror or str(error))
    if status == 0:
        return done
    last_line = (done.stderr or done.stdout.strip() or "no output").splitlines()[-1]
    return dataclasses.replace(done, failure=f"{last_line.strip()[:300]} (exit status {status})")
