import json
import os
import subprocess

import pytest

from tests.publish.servers import TOKEN, Chat, GitHub
from tests.reports.browser import visit  # noqa: F401
from tests.support import require_program


@pytest.fixture(autouse=True)
def outside_any_ci(monkeypatch, tmp_path):
    """These tests may themselves run in a workflow, whose token and pull request they must not find."""
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "GH_", "GIT_", "XLA_BENCH_CHAT")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))


@pytest.fixture
def github():
    with GitHub().serving() as server:
        yield server


@pytest.fixture
def chat():
    with Chat().serving() as server:
        yield server


@pytest.fixture
def actions(github, tmp_path):
    """The variables of a GitHub Actions job: for a pull request from `source`, or with None for main."""

    def variables(source="acme/models", **more):
        event = {"repository": {"default_branch": "main"}}
        if source:
            event["pull_request"] = {"number": 7, "head": {"repo": {"full_name": source}}}
        (tmp_path / "event.json").write_text(json.dumps(event))
        return {
            "GITHUB_SERVER_URL": github.url,
            "GITHUB_API_URL": f"{github.url}/api/v3",
            "GITHUB_REPOSITORY": "acme/models",
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_RUN_ID": "99",
            "GITHUB_JOB": "benchmark",
            "GITHUB_REF_NAME": "7/merge" if source else "main",
            "GITHUB_EVENT_PATH": str(tmp_path / "event.json"),
            "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
            **more,
        }

    return variables


def git(folder, *words):
    command = [require_program("git", "git"), "-c", "user.name=Test", "-c", "user.email=test@localhost", *words]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


class Remote:
    """A bare repository with one commit on main."""

    def __init__(self, top):
        self.top, self.path = top, top / "remote.git"
        git(top, "init", "--bare", "--initial-branch=main", self.path)
        self.commit("main", {"model.py": "print()\n"})

    def clone(self, name, *flags):
        git(self.top, "clone", *flags, self.path.as_uri(), name)
        return self.top / name

    def commit(self, branch, files):
        """Starts a branch."""
        folder = self.top / f"start-{branch}"
        git(self.top, "init", folder)
        for name, text in files.items():
            (folder / name).write_text(text)
        git(folder, "add", ".")
        git(folder, "commit", "-m", "Start")
        git(folder, "push", self.path, f"HEAD:refs/heads/{branch}")

    def files(self, branch="gh-pages"):
        return git(self.path, "ls-tree", "-r", "--name-only", branch).splitlines()

    def runs(self):
        return [name.split("/")[-2] for name in self.files() if name.endswith("/entry.json")]

    def read(self, name):
        return git(self.path, "show", f"gh-pages:{name}")


@pytest.fixture
def remote(tmp_path):
    return Remote(tmp_path)
