"""Every command gives a result the same verdicts: by the criteria that it was run with."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from tests.history.records import run_on, stored, timed, written
from tests.support import ROOT
from tests.verdicts.records import benchmark, exact, result, times
from xla_bench.history.loading import load_subject
from xla_bench.reports.junit import render_junit
from xla_bench.results.criteria import Criteria, Limits
from xla_bench.results.model import Module, Setup, metrics_of
from xla_bench.suites.plan import JobSelection, make_plan
from xla_bench.suites.result_folder import manifest_of
from xla_bench.suites.suite_file import load_suite
from xla_bench.verdicts.judge import Baseline, judge
from xla_bench.verdicts.outcome import outcome_of
from xla_bench.verdicts.subject import Subject

OVER_BUDGET = "It is over its budget of 1 B."


@pytest.fixture
def old_suite(tmp_path):
    """The first release's folder of budgets.toml, with a baseline that has a fifth less memory in `lenient`."""
    folder = shutil.copytree(ROOT / "tests/promises/version_1/suite_folder", tmp_path / "head")
    (folder / "comparison.json").unlink()
    base = json.loads((folder / "result.json").read_text())
    base["benchmarks"][1]["metrics"]["planned_memory"]["value"] *= 0.8
    (tmp_path / "base.json").write_text(json.dumps(base))
    return folder


def regressed(found):
    return [(row["id"], row["metric"]) for row in found["comparisons"] if row["verdict"] == "regressed"]


def test_compare_keeps_a_suites_budgets_and_thresholds_unless_a_flag_overrides_them(xla_bench, old_suite):
    def compare(*flags):
        return json.loads(xla_bench("compare", "base.json", "head", "--format=json", *flags, status=3).stdout)

    found = compare()
    assert regressed(found) == [("tight", "planned_memory")]
    assert found["geometric_mean"]["planned_memory"] == pytest.approx(1.25**0.5)
    assert ("lenient", "planned_memory") in regressed(compare("--threshold=planned_memory=10%"))


@pytest.mark.parametrize("flags", [[], ["--baseline=base.json"]])
def test_a_blown_budget_is_published_as_a_regression(xla_bench, old_suite, flags):
    comment = xla_bench("publish", "head", "--github", "--dry_run", *flags).stdout
    assert comment.startswith("### ❌ 1 benchmark regressed\n")
    assert f"| tight | regressed | planned memory is 16.8 MB. {OVER_BUDGET} |" in comment


@pytest.mark.parametrize("comparison", [None, "", '{"schema_version": 1, "comparisons": []}', "the suite's own"])
def test_no_stored_comparison_hides_or_doubles_a_blown_budget(old_suite, comparison):
    if comparison == "the suite's own":
        shutil.copy(ROOT / "tests/promises/version_1/suite_folder/comparison.json", old_suite)
    elif comparison is not None:
        (old_suite / "comparison.json").write_text(comparison)
    subject = load_subject(old_suite, lambda _: None)
    assert [problem.id for problem in outcome_of(subject).problems] == ["tight"]
    (failure,) = ElementTree.fromstring(render_junit(subject)).iter("failure")
    assert OVER_BUDGET in failure.get("message")


def test_the_site_judges_by_the_history_and_the_budgets_at_once(xla_bench, tmp_path):
    stored(tmp_path / "site", [run_on(0, timed("a"), timed("b"), timed("c"))])
    limits = {"a": Limits(budget={"planned_memory": 1}), "c": Limits(threshold={"planned_memory": 0.5})}
    head = run_on(1, timed("a"), timed("b", memory=5000), timed("c", memory=5000))
    written(tmp_path / "head", replace(head, criteria=Criteria(limits=limits)))
    comment = xla_bench("publish", "head", "--site=site", "--github", "--dry_run", env={"GITHUB_JOB": ""}).stdout
    assert "2 benchmarks regressed" in comment and "| c | regressed" not in comment


def test_compare_says_that_a_cold_run_and_a_warm_one_differ(xla_bench):
    sides = (ROOT / "tests/promises/version_1" / name for name in ("warm", "cold"))
    found = json.loads(xla_bench("compare", *sides, "--format=json", status=None).stdout)
    assert found["differences"] == [{"what": "cold cache", "head": "true"}]


def test_every_recorded_option_is_a_difference():
    setup = Setup(runner_flags=["--a=1"], launcher=["nsys"], options={"imports": "kernels"})
    found = judge(result(benchmark(setup=setup)), Baseline(result(benchmark())), Criteria())
    heads = {each.what: each.head for each in found.differences}
    assert heads == {"runner flags": "--a=1", "launcher": "nsys", "imports": "kernels"}


def test_fail_on_inconclusive_holds_in_every_report():
    base, head = (result(benchmark(metrics={"wall_time": times(time, processes=1)})) for time in (0.01, 0.011))
    subject = Subject(replace(head, criteria=Criteria(fail_on="inconclusive"))).judged(Baseline(base))
    assert subject.comparisons.exit_status() == 3
    assert outcome_of(subject).headline == "1 benchmark inconclusive"
    assert ElementTree.fromstring(render_junit(subject)).get("failures") == "1"


@pytest.mark.parametrize(
    ("subset", "complete", "missing"),
    [(None, True, ["b", "c"]), ([], True, []), ([], False, ["b", "c"]), (["a", "b"], False, ["b"])],
)
def test_only_what_was_meant_to_run_can_be_missing(subset, complete, missing):
    base, head = result(*map(benchmark, "abc")), replace(result(benchmark("a")), complete=complete)
    rows = judge(head, Baseline(base), Criteria(subset=subset)).comparisons
    assert [row.id for row in rows if row.verdict == "missing"] == missing


@pytest.mark.parametrize(
    ("budget", "verdicts"),
    [
        ({"time_to_first_token": 0.2, "tokens_per_second": 50, "cache_bytes": 10}, None),
        ({"time_to_first_token": 0.05}, ["regressed"]),
        ({"tokens_per_second": 200}, ["regressed"]),
        ({"peak_memory": 1}, ["missing"]),
    ],
)
def test_a_budget_is_a_maximum_or_for_a_rate_a_minimum(budget, verdicts):
    metrics = metrics_of(time_to_first_token=[0.1], tokens_per_second=[100], cache_bytes=10)
    found = judge(result(benchmark(metrics=metrics)), None, Criteria(limits={"matmul": Limits(budget=budget)}))
    assert (found and [row.verdict for row in found.comparisons]) == verdicts


def test_a_llama_suite_takes_a_budget_for_the_first_token_of_its_prefills(tmp_path):
    (tmp_path / "llama.toml").write_text(
        'version = 1\n[[benchmark]]\nbudget = { time_to_first_token = "5 ms", tokens_per_second = 10 }\n'
        'llama = { model = "tiny", prompt_lengths = [16], batch_sizes = [2], context_lengths = [32] }\n'
    )
    limits = manifest_of(make_plan(load_suite(tmp_path / "llama.toml"), JobSelection(), {})).limits
    assert {id.partition("[")[0]: each.budget for id, each in limits.items()} == {
        "tiny_prefill": {"time_to_first_token": 0.005, "tokens_per_second": 10},
        "tiny_decode": {"tokens_per_second": 10},
    }


@pytest.mark.parametrize("flag", ["--threshold=wal_time=50%", "--metrics=flops,wal_time"])
def test_a_misspelled_metric_is_refused(xla_bench, flag):
    assert "Did you mean wall_time?" in xla_bench("compare", "a", "b", flag, status=2).stderr


def test_a_flag_for_a_metric_that_nothing_measured_gets_a_warning():
    side = result(benchmark(metrics={"planned_memory": exact(1)}))
    (warning,) = judge(side, Baseline(side), Criteria(threshold={"device_time": 0.5})).warnings
    assert warning.code == "metric_unused" and "device_time" in warning.message


@pytest.mark.parametrize(
    ("command", "ratios"),
    [("xla-bench run dump/", [1, 4]), ("", [1, 4]), ("xla-bench run dump/2.hlo dump/1.hlo", [2, 2])],
)
def test_pairing_by_order_is_not_misled_by_a_module_that_grew_to_be_its_folders_largest(command, ratios):
    def module(id, file, size):
        source = Module(name=id, sha256="", format="hlo", origin=f"dump/{file}.hlo")
        return benchmark(id, module=source, metrics={"planned_memory": exact(size)})

    base = replace(result(module("init", 1, 20), module("step", 2, 10)), command=["xla-bench", "run", "dump"])
    head = replace(result(module("new_step", 2, 40), module("new_init", 1, 20)), command=command.split())
    assert [row.ratio for row in judge(head, Baseline(base), Criteria(), by_order=True).comparisons] == ratios
