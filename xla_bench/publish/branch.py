"""Keeps the site on a branch of the current repository's origin, such as gh-pages.

Git's plumbing runs in that repository, so its credentials apply, but with an index of our own: its checkout, branches
and staged changes stay as they are. Nothing is forced. A push that loses a race starts again from the winner's commit.
"""

import contextlib
import dataclasses
import random
import re
import secrets
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from xla_bench.history.store import MARKER_FILE, PRUNED_FOLDER, RUNS_FOLDER, check_marker, remove_pruned, start_history
from xla_bench.publish.site import FILES_PAGE, SITE_PARTS, refuse_foreign_files, site_files, write_files_page
from xla_bench.system.errors import InputError, XlaBenchError
from xla_bench.system.git import git as run_git

REMOTE = "origin"
ATTEMPTS = 20

_GIT_TIMEOUT = 1800
_FALLBACK_IDENTITY = ("user.name=xla-bench", "user.email=xla-bench@localhost")
# A runner's own settings must not rewrite line ends, or hide files from our index.
_SETTINGS = ("core.autocrlf=false", "core.sparseCheckout=false", "core.splitIndex=false")


@dataclasses.dataclass(frozen=True)
class Destination:
    branch: str
    folder: str  # empty for the branch's top

    @classmethod
    def parse(cls, text: str) -> "Destination":
        branch, _, folder = text.partition(":")
        parts = [part for part in folder.split("/") if part not in ("", ".")]
        if not re.fullmatch(r"\w[\w./+-]*", branch) or ".." in branch or {"..", ".git"} & set(parts):
            raise InputError(f"--push={text} names no branch.", "Write --push=gh-pages, or --push=gh-pages:FOLDER.")
        return cls(branch, "/".join(parts))


def push_site(site: Path, to: Destination, message: str, update: Callable[[], None]) -> bool:
    """Merges the branch into `site`, calls `update`, and pushes. False if there was nothing to push."""
    with _repository(site) as git:
        tip = git.fetch(to.branch)
        for attempt in range(ATTEMPTS):
            published = _merge_into_site(git, tip, to)
            update()
            tree = _tree_of_site(git, tip, to, published)
            if tip and tree == git("rev-parse", f"{tip}^{{tree}}"):
                return False
            commit = git.commit(tree, tip, message)
            try:
                git("push", "--quiet", "--no-verify", REMOTE, f"{commit}:refs/heads/{to.branch}")
                return True
            except XlaBenchError as error:
                time.sleep(random.uniform(0.1, 0.5 * (attempt + 1)))
                earlier, tip = tip, git.fetch(to.branch)
                if tip == earlier and attempt:
                    remedy = "In a workflow, give the job `permissions: contents: write`."
                    raise XlaBenchError(error.cause, remedy) from None
    raise XlaBenchError(f"other jobs pushed to {to.branch} first, {ATTEMPTS} times in a row.", "Publish again.")


def fetch_site(site: Path, source: Destination) -> None:
    with _repository(site) as git:
        _merge_into_site(git, git.fetch(source.branch), source)


@dataclasses.dataclass(frozen=True)
class _Git:
    site: Path
    git_dir: str
    index: Path
    ref: str

    def __call__(self, *words: str, feed: Iterable[str] = (), in_site: bool = False, more: Sequence[str] = ()) -> str:
        env = {"GIT_INDEX_FILE": str(self.index), "GIT_LITERAL_PATHSPECS": "1"}
        if in_site:
            env |= {"GIT_DIR": self.git_dir, "GIT_WORK_TREE": str(self.site.resolve())}
        folder, stdin = self.site if in_site else None, "".join(f"{name}\0" for name in feed)
        return run_git(folder, *words, settings=[*_SETTINGS, *more], env=env, stdin=stdin, timeout=_GIT_TIMEOUT)

    def fetch(self, branch: str) -> str | None:
        """The branch's newest commit, or None if there is no such branch yet."""
        listed = self("ls-remote", REMOTE, f"refs/heads/{branch}").split()
        if f"refs/heads/{branch}" not in listed:
            return None
        # A depth would make a whole clone shallow.
        depth = ["--depth=1"] if self("rev-parse", "--is-shallow-repository") == "true" else []
        plainly = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap="]
        self("fetch", *plainly, *depth, REMOTE, f"+refs/heads/{branch}:{self.ref}")
        return self("rev-parse", self.ref)

    def commit(self, tree: str, parent: str | None, message: str) -> str:
        words = ("commit-tree", tree, *(["-p", parent] if parent else []), "-m", message)
        try:
            return self(*words)
        except XlaBenchError:
            return self(*words, more=_FALLBACK_IDENTITY)


@contextlib.contextmanager
def _repository(site: Path) -> Iterator[_Git]:
    try:
        git_dir = run_git(None, "rev-parse", "--absolute-git-dir")
        run_git(None, "remote", "get-url", REMOTE)
    except XlaBenchError as error:
        remedy = f"Run it in a clone whose {REMOTE} has, or is to have, the site's branch."
        raise XlaBenchError(f"--push needs a git repository: {error.cause}", remedy) from None
    with tempfile.TemporaryDirectory(prefix="xla-bench-") as scratch:
        git = _Git(site, git_dir, Path(scratch) / "index", f"refs/xla-bench/{secrets.token_hex(8)}")
        try:
            yield git
        finally:
            with contextlib.suppress(XlaBenchError):
                git("update-ref", "-d", git.ref)


def _merge_into_site(git: _Git, tip: str | None, to: Destination) -> set[str]:
    """Leaves the branch's copy of the site in the index, and gives the names of its files."""
    has_folder = tip and (not to.folder or git("ls-tree", "--full-tree", "-d", tip, "--", to.folder))
    git("read-tree", f"{tip}:{to.folder}" if has_folder else "--empty", in_site=True)
    listed = git("ls-files", "-z", "--stage", "--", *SITE_PARTS, in_site=True).split("\0")
    # Files only: a link on the branch must not lead our writes out of the site.
    published = {line.partition("\t")[2] for line in listed if line.startswith("100")}
    where = f"the branch {to.branch}" + (f", in {to.folder}" if to.folder else "")
    refuse_foreign_files({name.partition("/")[0] for name in published}, where, "Name a folder: --push=BRANCH:FOLDER")
    if MARKER_FILE in published:
        check_marker(git("cat-file", "blob", f":{MARKER_FILE}", in_site=True).encode(), where)
    start_history(git.site)
    present = site_files(git.site)
    git("checkout-index", "--force", "-z", "--stdin", feed=published - present, in_site=True)
    for run in {Path(name).parent.parent for name in published ^ present if _is_in_run(name, PRUNED_FOLDER)}:
        remove_pruned(git.site / run)
        write_files_page(git.site / run)
    return published


def _tree_of_site(git: _Git, tip: str | None, to: Destination, published: set[str]) -> str:
    present = site_files(git.site)
    # The rest never changes, and can be gigabytes.
    rewritten = {name for name in present if not name.startswith(f"{RUNS_FOLDER}/") or _is_in_run(name, FILES_PAGE)}
    names = sorted(rewritten | (present ^ published))
    git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", feed=names, in_site=True)
    tree = git("write-tree", in_site=True)
    if not to.folder:
        return tree
    git("read-tree", tip or "--empty", in_site=True)
    old = git("ls-files", "-z", "--", to.folder, in_site=True).split("\0")
    git("update-index", "--force-remove", "-z", "--stdin", feed=filter(None, old), in_site=True)
    git("read-tree", f"--prefix={to.folder}/", tree, in_site=True)
    return git("write-tree", in_site=True)


def _is_in_run(name: str, part: str) -> bool:
    parts = name.split("/")
    return parts[0] == RUNS_FOLDER and parts[2:3] == [part]
