import json

import pytest

from tests.history.records import broken, noisy, run_on, stored, timed, written
from tests.publish.servers import Chat, Fault
from tests.reports.browser import HOSTILE
from xla_bench.history.entry import Origin
from xla_bench.publish.chat import chat_message, send_message, service_of
from xla_bench.system.errors import XlaBenchError
from xla_bench.system.http import Backoff
from xla_bench.verdicts.outcome import outcome_of
from xla_bench.verdicts.subject import Subject

BOTH = pytest.mark.parametrize("path", [Chat.SLACK, Chat.GOOGLE], ids=["slack", "google"])


def tell(chat, path, *benchmarks, pauses=None):
    outcome = outcome_of(Subject(run_on(0, *benchmarks or [broken()])))
    message = chat_message(service_of(path), outcome, Origin(job=HOSTILE[3]), {"CI run": f"{chat.url}/a|b>"})
    send_message(chat.url + path, message, Backoff("chat", lambda _: None, ([] if pauses is None else pauses).append))


@BOTH
def test_a_regression_against_the_history_is_told_with_links(xla_bench, tmp_path, chat, actions, path):
    runs = [run_on(day, timed(time=time)) for day, time in enumerate(noisy(12, noise=0.01))]
    stored(tmp_path / "site", runs, job="benchmark")
    written(tmp_path / "out", run_on(12, timed(time=0.012)))
    env = actions(None, XLA_BENCH_CHAT_WEBHOOK=chat.url + path)
    done = xla_bench("publish", "out", "--site=site", "--chat", f"--site_url={chat.url}/pages/", env=env)
    (message,) = chat.messages
    assert message["text"] == "xla-bench: 1 benchmark regressed"
    assert "matmul regressed: wall time +20" in json.dumps(message)
    assert "/acme/models/actions/runs/99" in json.dumps(message)
    assert f"/pages/runs/{max(tmp_path.glob('site/runs/*')).name}/index.html" in json.dumps(message)
    assert "s3cret" not in done.stdout + done.stderr


def test_it_is_silent_when_all_is_well_and_off_the_main_branch(xla_bench, tmp_path, chat):
    env = {"XLA_BENCH_CHAT_WEBHOOK": chat.url + Chat.SLACK}
    written(tmp_path / "feature", run_on(0, broken(), branch="feature"))
    assert "nothing failed" in xla_bench("publish", written(tmp_path / "ok", run_on(0)), "--chat", env=env).stderr
    assert "not the main branch" in xla_bench("publish", "feature", "--chat", env=env).stderr
    assert chat.requests == []
    xla_bench("publish", "feature", "--chat", "--any_branch", env=env)
    assert chat.messages[0]["text"] == "xla-bench: 1 benchmark failed"


def test_a_job_that_crashed_before_its_result_is_told_of(xla_bench, chat, actions):
    env = actions(None, XLA_BENCH_CHAT_WEBHOOK=chat.url + Chat.GOOGLE)
    done = xla_bench("publish", "out", "--site=site", "--chat", env=env, status=2)
    assert "out does not exist" in done.stderr
    assert chat.messages[0]["text"] == "xla-bench: The job left no result"


def test_a_dry_run_prints_the_message_and_needs_no_webhook(xla_bench, tmp_path):
    done = xla_bench("publish", written(tmp_path / "out", run_on(0, broken())), "--chat", "--dry_run")
    assert json.loads(done.stdout)["blocks"][2]["text"]["text"] == "matmul failed: out of memory."


def test_a_missing_webhook_shows_even_on_a_good_day(xla_bench, tmp_path):
    done = xla_bench("publish", written(tmp_path / "out", run_on(0)), "--chat", status=2)
    assert "XLA_BENCH_CHAT_WEBHOOK" in done.stderr


def test_names_reach_slack_only_as_plain_text(chat):
    tell(chat, Chat.SLACK, *map(broken, HOSTILE))
    *plain, links = (block["text"] for block in chat.messages[0]["blocks"])
    assert {text["type"] for text in plain} == {"plain_text"}
    assert not any("<" in text["text"] for text in plain)
    assert plain[2]["text"] == "&lt;script&gt;window.hacked=1&lt;/script&gt; failed: out of memory."
    assert links["text"] == f"<{chat.url}/a%7Cb%3E|CI run>"


def test_names_reach_google_chat_only_escaped_in_a_card(chat):
    tell(chat, Chat.GOOGLE, *map(broken, HOSTILE))
    assert chat.messages[0]["text"] == "xla-bench: 6 benchmarks failed"
    assert "<" not in json.dumps(chat.messages[0])
    assert "&lt;users/all&gt;" in json.dumps(chat.messages[0])


@BOTH
def test_a_thousand_long_failures_fit_one_message(chat, path):
    tell(chat, path, *(broken(f"{number}" + "&" * 5000, "&" * 5000) for number in range(1000)))
    assert "and 990 more" in json.dumps(chat.messages)


@BOTH
def test_a_message_that_was_turned_away_is_sent_again(chat, path):
    chat.faults, pauses = [Fault("POST", 429, {"Retry-After": 30}), Fault("POST", 503)], []
    tell(chat, path, pauses=pauses)
    assert (len(chat.messages), pauses) == (1, [30, 2])


@pytest.mark.parametrize("status", [None, 500, 502])
def test_a_message_that_may_have_arrived_is_not_sent_again(chat, status):
    chat.faults = [Fault("POST", status, after_acting=True)]
    with pytest.raises(XlaBenchError, match="may have arrived") as raised:
        tell(chat, Chat.GOOGLE)
    assert len(chat.messages) == 1
    assert "s3cret" not in str(raised.value)


def test_a_refusal_gives_the_reason_and_not_the_secret(chat):
    with pytest.raises(XlaBenchError, match=r"404 \(no_service\)"):
        tell(chat, "/services/revoked")
    chat.faults = [Fault("POST", 403, message=Chat.SLACK)]
    with pytest.raises(XlaBenchError, match="answered 403") as raised:
        tell(chat, Chat.SLACK)
    assert "s3cret" not in str(raised.value)
