import pytest

from tests.toolchain.hosts import own_folders
from tests.toolchain.miniature import PACKAGE, commit, git, set_note
from xla_bench.system.errors import InputError, XlaBenchError
from xla_bench.toolchain import sources
from xla_bench.toolchain.tree_state import tree_state


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    for name, value in own_folders(tmp_path).items():
        monkeypatch.setenv(name, value)


@pytest.fixture(params=["a checkout", "a server"])
def repository(request, checkout):
    git(checkout, "config", "uploadpack.allowFilter", "true")
    return str(checkout) if request.param == "a checkout" else checkout.as_uri()


@pytest.mark.parametrize("ref", ["pr/12", "#12", "PR12", "pull/12", "12", "refs/pull/12/head"])
def test_a_pull_request_has_many_spellings(ref):
    assert sources.locate(sources.UPSTREAM, ref) == (sources.UPSTREAM, "refs/pull/12/head")


def test_a_pull_requests_url_names_its_repository_too():
    url = "https://example.invalid/ROCm/xla"
    assert sources.locate(sources.UPSTREAM, f"{url}/pull/12/files") == (url, "refs/pull/12/head")


def test_hashes_branches_tags_and_pull_requests_are_checked_out(checkout, repository):
    set_note(checkout, "second")
    second = commit(checkout, "Second")
    git(checkout, "tag", "-a", "-m", "release", "v2")
    git(checkout, "update-ref", "refs/pull/7/head", second)
    set_note(checkout, "third")
    commit(checkout, "Third")
    for ref in (second[:9], second, "main~1", "v2", "pr/7"):
        assert sources.resolve(*sources.locate(repository, ref), pytest.fail) == second
    assert "second" in (sources.check_out(repository, second) / PACKAGE / "note.h").read_text()
    assert git(checkout, "log", "-1", "--format=%s %D") == "Third HEAD -> main"


def test_a_branch_is_fetched_anew_and_serves_as_it_was_when_the_server_is_gone(checkout):
    url, warnings = checkout.as_uri(), []
    sources.resolve(url, "main", pytest.fail)
    second = commit(checkout, "Second")
    assert sources.resolve(url, "main", pytest.fail) == second
    checkout.rename(checkout.with_name("gone"))
    assert sources.resolve(url, "main", warnings.append) == second and "last fetched" in warnings[0]
    with pytest.raises(XlaBenchError, match="cannot fetch other"):
        sources.resolve(url, "other", pytest.fail)


def test_the_commits_between_two_refs_follow_first_parents(checkout, repository):
    start = git(checkout, "rev-parse", "HEAD")
    git(checkout, "checkout", "-b", "side")
    commit(checkout, "On the side")
    git(checkout, "checkout", "main")
    commit(checkout, "On main")
    git(checkout, "merge", "--no-ff", "-m", "Merge", "side")
    commits = sources.commits_between(repository, start, "main", pytest.fail)
    assert list(commits.values()) == ["Start", "On main", "Merge"] and next(iter(commits)) == start
    commits = sources.commits_between(repository, "side", "main", pytest.fail)
    assert list(commits.values()) == ["On the side", "Merge"]
    with pytest.raises(InputError, match="not an ancestor"):
        sources.commits_between(repository, "main", start, pytest.fail)


def test_every_kind_of_local_change_gives_a_state_of_its_own(checkout):
    clean = tree_state(checkout)
    changes = [
        lambda: set_note(checkout, "a"),
        lambda: set_note(checkout, "b"),
        lambda: (checkout / "xla/new file.cc").write_text("a"),
        lambda: (checkout / "xla/new file.cc").write_text("b"),
        lambda: (checkout / "xla/new file.cc").chmod(0o755),
        lambda: (checkout / "warnings.bazelrc").unlink(),
    ]
    states = [(change() and None) or tree_state(checkout) for change in changes]
    assert clean.changes is None and len({clean, *states}) == 7
    git(checkout, "add", "--all")
    assert tree_state(checkout) == states[-1]


@pytest.mark.parametrize("in_git", [True, False])
def test_benchmarking_inside_the_checkout_does_not_change_it(checkout, in_git):
    if not in_git:
        (checkout / ".git").rename(checkout.parent / "history")
    before = tree_state(checkout)
    for name in ("xla-bench-out/1/result.json", "step.hlo", "xla_configure.bazelrc"):
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).touch()
    assert tree_state(checkout) == before
    set_note(checkout, "changed")
    assert tree_state(checkout) != before
