"""Calling git."""

import os
import subprocess
from pathlib import Path

from xla_bench.system.errors import XlaBenchError

# A hook or `git bisect run` sets these, and they would point every call at the caller's repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
_SETTINGS = ("http.lowSpeedLimit=1", "http.lowSpeedTime=120", "core.hooksPath=/dev/null", "gc.autoDetach=false")


class GitError(XlaBenchError):
    pass


def git(folder: Path, *words: str) -> str:
    """Standard output, without its last line end."""
    environment = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    # Without optional locks, `git status` leaves the user's index alone.
    environment |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
    command = ["git", "-C", str(folder), *(word for setting in _SETTINGS for word in ("-c", setting)), *words]
    try:
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise GitError(f"cannot start git: {error.strerror}.", "Install git.") from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines() or [f"exit status {done.returncode}"]
        reason = next((line for line in lines if line.startswith(("fatal:", "error:"))), lines[-1])
        raise GitError(f"git {words[0]} failed in {folder}: {reason}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def commit_of(folder: Path, ref: str) -> str | None:
    try:
        return git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    except GitError:
        return None
