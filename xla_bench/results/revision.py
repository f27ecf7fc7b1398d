"""The commit of the repository that a command runs in."""

import os

from xla_bench.results.model import Revision
from xla_bench.system.git import GitError, git

_GIT_SECONDS = 3


def current_revision() -> Revision | None:
    try:
        status = git(None, "status", "--porcelain=v2", "--branch", "--untracked-files=no", timeout=_GIT_SECONDS)
    except GitError:
        return None
    lines = os.fsencode(status).decode(errors="replace").splitlines()
    headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# branch."))
    commit, branch = headers.get("branch.oid", "(initial)"), headers.get("branch.head")
    if commit == "(initial)":
        return None
    dirty = any(not line.startswith("#") for line in lines)
    return Revision(commit=commit, branch=None if branch == "(detached)" else branch, dirty=dirty)
