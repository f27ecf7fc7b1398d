import json
import time

import pytest

from tests.history.records import broken, run_on, timed, written
from tests.publish.servers import BOT, TOKEN, Fault, GitHub
from xla_bench.publish.context import read_context
from xla_bench.publish.github import PullRequest, Repository, marker
from xla_bench.results.model import Revision
from xla_bench.system.errors import XlaBenchError
from xla_bench.system.http import Backoff

PERSON = {"login": "someone", "type": "User"}


@pytest.fixture
def pauses():
    return []


@pytest.fixture
def comment(github, pauses):
    def keep(text="figures", job="llama", repository="acme/models", token=TOKEN):
        backoff = Backoff("GitHub", say=lambda _: None, sleep=pauses.append)
        return PullRequest(Repository(f"{github.url}/api/v3", repository, token, backoff), 7).keep_comment(job, text)

    return keep


def texts(github):
    return [each["body"].partition("\n")[2] for each in github.comments if each["user"] == github.user]


def test_each_job_keeps_one_comment_and_writes_the_summary(xla_bench, tmp_path, github, actions):
    written(tmp_path / "base", run_on(0, timed(processes=5)))
    written(tmp_path / "slow", run_on(1, timed(time=0.012, processes=5)))
    first = xla_bench("publish", "slow", "--baseline=base", "--github", env=actions())
    assert "1 benchmark regressed" in texts(github)[0]
    assert "wall time +20.0%" in texts(github)[0]
    assert f"[CI run]({github.url}/acme/models/actions/runs/99)" in texts(github)[0]
    assert (tmp_path / "summary.md").read_text().strip() == texts(github)[0].strip()
    assert TOKEN not in first.stdout + first.stderr

    xla_bench("publish", "base", "--baseline=base", "--github", env=actions())
    xla_bench("publish", "slow", "--github", "--job=rocm --> 7", env=actions())
    titles = [text.splitlines()[0] for text in texts(github)]
    assert titles == ["### ✅ benchmark: No regression", "### ✅ rocm --&gt; 7: 1 benchmark ran"]


def test_a_fork_keeps_the_summary_and_learns_why_there_is_no_comment(xla_bench, tmp_path, github, actions):
    github.read_only = True
    done = xla_bench("publish", written(tmp_path / "out", run_on(0)), "--github", env=actions("someone/models"))
    summary = (tmp_path / "summary.md").read_text()
    assert "matmul" in summary
    assert "read-only token" in summary
    assert "read-only token" in done.stderr
    assert github.comments == []


@pytest.mark.parametrize(("commit", "comments"), [("abc", 1), ("outdated", 0)])
def test_under_workflow_run_a_forks_pull_request_is_looked_up(xla_bench, tmp_path, github, actions, commit, comments):
    variables = actions(None)
    head = {"head_repository": {"full_name": "someone/models"}, "head_branch": "fix&more", "head_sha": commit}
    event = {"workflow_run": {"event": "pull_request", "pull_requests": [], **head}}
    (tmp_path / "event.json").write_text(json.dumps(event))
    done = xla_bench("publish", written(tmp_path / "out", run_on(0)), "--github", env=variables)
    assert len(github.comments) == comments and ("newer commit" in done.stderr) == (not comments)


def test_a_missing_permission_fails_the_step_and_loses_nothing(xla_bench, tmp_path, github, actions):
    github.read_only = True
    written(tmp_path / "out", run_on(0))
    done = xla_bench("publish", "out", "--github", "--site=site", env=actions(), status=1)
    assert "pull-requests: write" in done.stderr
    assert "still in out" in done.stderr
    assert len(list(tmp_path.glob("site/runs/*/entry.json"))) == 1
    assert "matmul" in (tmp_path / "summary.md").read_text()


def test_without_a_pull_request_there_is_only_the_summary(xla_bench, tmp_path, github, actions):
    xla_bench("publish", written(tmp_path / "out", run_on(0, broken())), "--github", env=actions(None))
    assert "1 benchmark failed" in (tmp_path / "summary.md").read_text()
    assert github.requests == []


def test_a_dry_run_prints_the_comment_and_sends_nothing(xla_bench, tmp_path, github, actions):
    written(tmp_path / "out", run_on(0))
    done = xla_bench("publish", "out", "--github", "--site=site", "--dry_run", env=actions())
    assert "would add runs/2025-01-01_03-00-00_" in done.stdout
    assert "1 benchmark ran" in done.stdout
    assert github.requests == []
    assert sorted(path.name for path in tmp_path.iterdir()) == ["event.json", "out"]


def test_a_token_with_a_line_break_is_refused_without_being_shown(xla_bench, tmp_path, github, actions):
    written(tmp_path / "out", run_on(0))
    done = xla_bench("publish", "out", "--github", env=actions(GITHUB_TOKEN="s3cret\nmore"), status=1)
    assert "is not a token" in done.stderr
    assert "s3cret" not in done.stderr


def test_the_comment_is_found_on_the_last_page(github, comment):
    for number in range(250):
        github.add(f"remark {number}", PERSON)
    comment("first")
    comment("second")
    assert texts(github) == ["second"]


def test_a_persons_copy_of_the_comment_is_left_alone(github, comment):
    copies = [github.add(marker("llama") + "pasted", PERSON), github.add("> " + marker("llama") + "quoted", BOT)]
    comment()
    assert [each["body"][-6:] for each in copies] == ["pasted", "quoted"]
    assert len(github.comments) == 3


def test_a_personal_token_updates_its_own_comment(github, comment):
    github.user = PERSON
    comment("first")
    comment("second")
    assert texts(github) == ["second"]


@pytest.mark.parametrize("status", [None, 500, 502, 504])
@pytest.mark.parametrize("after_acting", [False, True])
@pytest.mark.parametrize("method", ["GET", "POST", "PATCH"])
def test_a_retry_never_posts_twice(github, comment, method, status, after_acting):
    github.faults = [Fault(method, status, after_acting=after_acting)]
    comment("first")
    comment("second")
    assert github.faults == []
    assert texts(github) == ["second"]
    assert "DELETE" not in dict(github.requests)


def test_a_double_from_a_twin_job_is_removed(github, comment):
    oldest = github.add(marker("llama") + "one", BOT)
    github.add(marker("llama") + "two", BOT)
    assert comment("new") == oldest["html_url"]
    assert texts(github) == ["new"]


def test_a_comment_deleted_meanwhile_is_written_again(github, comment):
    comment("first")
    github.faults = [Fault("PATCH", 404, message="Not Found")]
    comment("second")
    assert texts(github) == ["second"]


@pytest.mark.parametrize("status", [403, 429])
def test_rate_limits_are_waited_out_as_github_asks(github, comment, pauses, status):
    reset = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 100}
    github.faults = [
        Fault("GET", status, message="You have exceeded a secondary rate limit."),
        Fault("GET", status, reset, "API rate limit exceeded"),
        Fault("POST", status, {"retry-after": 7}, "You have exceeded a secondary rate limit."),
    ]
    comment()
    assert pauses == [60, pytest.approx(80, abs=21), 7]
    assert texts(github) == ["figures"]


def test_a_limit_that_lasts_an_hour_is_not_waited_for(github, comment, pauses):
    github.faults = [Fault("GET", 403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 3600})]
    with pytest.raises(XlaBenchError, match=r"asks for a wait of 3\d\d\d s"):
        comment()
    assert pauses == []


def test_an_outage_ends_after_five_attempts_with_growing_pauses(github, comment, pauses):
    github.faults = [Fault("GET", 503) for _ in range(9)]
    with pytest.raises(XlaBenchError, match="failed 5 times, last with: 503"):
        comment()
    assert pauses == [1, 2, 4, 8]


def test_a_renamed_repository_is_followed(github, comment):
    comment("first", repository="acme/old-name")
    comment("second", repository="acme/old-name")
    assert texts(github) == ["second"]


def test_the_token_follows_no_redirect_to_another_host(github, comment):
    with GitHub().serving() as other:
        github.faults = [Fault("GET", 302, {"Location": f"{other.url}/api/v3/user"})]
        with pytest.raises(XlaBenchError, match="the token is for"):
            comment()
        assert other.requests == []


def test_a_wrong_token_or_address_names_its_remedy(github, comment):
    with pytest.raises(XlaBenchError, match=r"401 \(Bad credentials\)"):
        comment(token="expired")
    github.faults = [Fault("GET", 200, message="a sign-in page")]
    with pytest.raises(XlaBenchError, match="/api/v3"):
        comment()


def test_the_runners_proxy_is_used(github, monkeypatch):
    with GitHub().serving() as unreached:
        monkeypatch.setenv("http_proxy", github.url)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.delenv("NO_PROXY", raising=False)
        repository = Repository(unreached.url, "acme/models", TOKEN, Backoff("GitHub", print))
        PullRequest(repository, 7).keep_comment(None, "figures")
        assert (texts(github), unreached.requests) == (["figures"], [])


@pytest.mark.parametrize(
    ("server", "api"),
    [
        ("", "https://api.github.com"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com"),
        ("https://git.acme.example/", "https://git.acme.example/api/v3"),
    ],
)
def test_the_api_is_found_from_the_servers_address(server, api):
    assert read_context({"GITHUB_SERVER_URL": server}, None).api_url == api


def test_a_pull_request_is_never_the_main_branch_even_from_a_branch_named_main(actions):
    main = Revision(commit="abc", branch="main")
    assert read_context(actions("someone/models", GITHUB_HEAD_REF="main"), main).origin.side_branch
    assert read_context({"GITHUB_REF": "refs/pull/12/merge"}, main).pull_request == 12
    assert not read_context(actions(None), main).origin.side_branch
    assert read_context(actions(None), main, main_branch="trunk").origin.side_branch


@pytest.mark.parametrize(("flags", "status"), [(["--baseline=nowhere"], 2), ([], 0)])
def test_a_comparison_that_never_happened_is_no_pass(xla_bench, tmp_path, github, actions, flags, status):
    written(tmp_path / "head", run_on(0, timed()))
    if not flags:
        (tmp_path / "head/comparison.json").touch()
    xla_bench("publish", "head", *flags, "--github", env=actions(), status=status)
    assert "Nothing was compared" in texts(github)[0] and "✅" not in texts(github)[0]
    assert ("nowhere" if flags else "The comparison failed") in texts(github)[0]
