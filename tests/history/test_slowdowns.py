import pytest

from tests.history.records import commit_of, noisy, run_on, stored, timed, written
from xla_bench.history.entry import Origin, entry_of
from xla_bench.history.status import earlier_slowdowns


def runs(*times):
    return [run_on(day, timed(time=time)) for day, time in enumerate(times)]


def found(results):
    *earlier, last = (entry_of(result, Origin()) for result in results)
    return [notice.message for notice in earlier_slowdowns(earlier, last)]


@pytest.mark.parametrize(
    ("later", "stands"),
    [
        ([0.012] * 3, True),
        ([0.012] * 10, True),
        ([0.012] * 11, False),  # the history's page no longer tells of it either
        ([0.012] * 5 + [0.01], False),
        ([0.008] * 5, False),
        ([0.012], False),  # that is this run's own regression
    ],
)
def test_a_recent_slowdown_stands_until_a_run_recovers(later, stands):
    assert bool(found(runs(*noisy(20, noise=0.005), *later))) == stands


@pytest.mark.parametrize(("memory", "count"), [(8000, 1), (4096 * (1 + 4e-16), 0)])
def test_an_exact_metric_counts_but_not_its_rounding(memory, count):
    assert len(found([run_on(0), run_on(1, timed(memory=memory)), run_on(2, timed(memory=memory))])) == count


@pytest.mark.parametrize("flags", [[], ["--baseline=yesterday"]])
def test_a_runs_report_says_that_an_earlier_slowdown_still_stands(xla_bench, tmp_path, flags):
    *earlier, last = runs(*noisy(20, noise=0.002), *noisy(6, 0.012, noise=0.002))
    stored(tmp_path / "site", earlier)
    written(tmp_path / "yesterday", earlier[-1])
    written(tmp_path / "head", last)
    env = {"GITHUB_JOB": "", "GITHUB_REF_NAME": ""}
    comment = xla_bench("publish", "head", "--site=site", "--github", "--dry_run", *flags, env=env).stdout
    assert "❔ No new regression, but an earlier slowdown still stands in 1 benchmark" in comment
    assert f"(10.0 ms → 12.0 ms) since the run of 2025-01-21, commit {commit_of(20)[:10]}." in comment
    assert "matmul: an earlier slowdown still stands: wall time +" in comment.partition("<details>")[0]
