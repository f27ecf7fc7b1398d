"""Fetches XLA and checks out commits in a separate work tree, so that the user's checkout is only read."""

import contextlib
import re
from collections.abc import Callable
from pathlib import Path

from xla_bench.system.errors import InputError, XlaBenchError
from xla_bench.system.git import GitError, commit_of, git
from xla_bench.system.paths import cache_folder, cache_lock
from xla_bench.system.redaction import redact
from xla_bench.toolchain.configuration import digest

UPSTREAM = "https://github.com/openxla/xla.git"
PINNED_COMMIT = "183fa00cb5d82384463a1a7aed1ab06bc9026974"
# What that commit uses and offers, so that `configure` can check it without a network.
PINNED_BAZEL_VERSION = "8.7.0"
PINNED_CUDA_VERSION = "13.2.0"
PINNED_ROCM_DOWNLOADS = ("rocm_7.13.0_gfx94X", "rocm_7.13.0_gfx908", "rocm_7.13.0_gfx90a")

_PULL_REQUEST = re.compile(r"(?:#|pr[/:#-]?|(?:refs/)?pull/)(\d+)(?:/head)?|(\d{1,6})", re.IGNORECASE)
_PULL_REQUEST_URL = re.compile(r"(https?://.+?)/pull/(\d+)(?:[/#?].*)?")
_REF = re.compile(r"([^-\s~^:?*\[\\+][^\s~^:?*\[\\]*)((?:[~^]\d*)*)")


def locate(repository: str, ref: str) -> tuple[str, str]:
    """The repository that holds `ref`, and git's name for it there. Uses no network."""
    if url := _PULL_REQUEST_URL.fullmatch(ref):
        return url.group(1), f"refs/pull/{url.group(2)}/head"
    is_local = Path(repository).is_absolute()
    if is_local and commit_of(Path(repository), ref):
        return repository, ref
    if number := _PULL_REQUEST.fullmatch(ref):
        pull = f"refs/pull/{number.group(1) or number.group(2)}/head"
        return (
            _remote_of(Path(repository)) if is_local and not commit_of(Path(repository), pull) else repository
        ), pull
    if is_local:
        raise InputError(f"{repository} has no commit {ref!r}.", "Check the name, or run `git fetch` there.")
    if not _REF.fullmatch(ref) or repository.startswith("-"):
        raise InputError(f"{ref!r} names no commit, branch or pull request.", "Write a hash, a name, or pr/1234.")
    return repository, ref


def work_tree(repository: str) -> Path:
    """One for each repository, whatever the commit: Bazel then rebuilds only what differs."""
    return cache_folder() / "sources" / digest(repository)


def resolve(repository: str, ref: str, warn: Callable[[str], None]) -> str:
    """The commit that `ref` names now. A branch or pull request is fetched anew; a hash only once."""
    if Path(repository).is_absolute():
        if commit := commit_of(Path(repository), ref):
            return commit
        raise InputError(f"{repository} has no commit {ref!r}.", "Check the name, or run `git fetch` there.")
    parts = _REF.fullmatch(ref)
    name, steps = parts.groups() if parts else (ref, "")
    is_hash = re.fullmatch(r"[0-9a-fA-F]{7,40}", name)
    fetched = f"refs/fetched/{digest(name)}"
    with cache_lock(f"git-{digest(repository)}"):
        tree = _initialized(repository)
        if is_hash and (commit := commit_of(tree, ref)):
            return commit
        # A server takes only a whole hash, so a short one is looked for in its branches.
        refspec = "+refs/heads/*:refs/remotes/origin/*" if is_hash and len(name) < 40 else f"+{name}:{fetched}"
        try:
            # All the history, which `bisect` needs, but files only when a commit is checked out.
            git(tree, "fetch", "--quiet", "--no-tags", "--filter=blob:none", "origin", refspec)
        except GitError as error:
            failure = f"cannot fetch {name} from {redact(repository)}: {error.cause}"
            if not commit_of(tree, fetched):
                raise XlaBenchError(failure, "Check the name and the network, or configure with --xla_dir.") from None
            warn(f"{failure}\n  Using {name} as it was when last fetched.")
        if commit := commit_of(tree, ref if is_hash else fetched + steps):
            return commit
    raise InputError(f"{redact(repository)} has no commit {ref!r}.", "Check it, or give the whole hash.")


def check_out(repository: str, commit: str) -> Path:
    """Puts our work tree at a commit that `resolve` gave. The caller holds the work tree's lock."""
    with cache_lock(f"git-{digest(repository)}"):
        tree = _initialized(repository)
        if Path(repository).is_absolute() and not commit_of(tree, f"refs/fetched/{commit}"):
            git(tree, "fetch", "--quiet", "--no-tags", "--depth=1", "origin", f"+{commit}:refs/fetched/{commit}")
        git(tree, "checkout", "--quiet", "--force", "--detach", commit)
        git(tree, "clean", "--quiet", "--force", "-d")
    return tree


def commits_between(repository: str, good: str, bad: str, warn: Callable[[str], None]) -> dict[str, str]:
    """Subjects by hash: `good`, then the first-parent commits after it, oldest first, up to and including `bad`."""
    first, last = (resolve(*_located_within(repository, ref), warn) for ref in (good, bad))
    history = Path(repository) if Path(repository).is_absolute() else work_tree(repository)
    try:
        git(history, "merge-base", "--is-ancestor", first, last)
    except GitError:
        raise InputError(
            f"{good} is not an ancestor of {bad}.",
            "Name the older commit as the good one. In a shallow clone, first run: git fetch --unshallow",
        ) from None
    log = ("log", "--no-show-signature", "--format=%H %s")
    later = git(history, *log, "--first-parent", "--ancestry-path", "--reverse", f"{first}..{last}", "--")
    lines = [git(history, *log, "-1", first, "--"), *filter(None, later.split("\n"))]
    return dict(line.split(" ", 1) for line in lines)


def _located_within(repository: str, ref: str) -> tuple[str, str]:
    holder, name = locate(repository, ref)
    if holder.removesuffix(".git") != repository.removesuffix(".git"):
        raise InputError(f"{ref} is not in {redact(repository)}.", "Fetch it there, and name its commit.")
    return repository, name


def _remote_of(checkout: Path) -> str:
    # In a clone of a fork, pull requests are upstream's.
    for remote in ("upstream", "origin"):
        with contextlib.suppress(GitError):
            return git(checkout, "remote", "get-url", remote)
    raise InputError(f"{checkout} has no remote to fetch a pull request from.", "Give the pull request's URL.")


def _initialized(repository: str) -> Path:
    tree = work_tree(repository)
    tree.mkdir(parents=True, exist_ok=True)
    # We hold the only lock that counts here, so any of git's own was left by a process that was killed.
    for stale in (tree / ".git").glob("*.lock"):
        stale.unlink()
    git(tree, "init", "--quiet")
    git(tree, "config", "remote.origin.url", repository)
    return tree
