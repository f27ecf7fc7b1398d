import csv
import io
import json

import pytest

from tests.verdicts.records import benchmark, exact, op, result, saved, times
from xla_bench.devices.description import Machine
from xla_bench.results.criteria import Criteria
from xla_bench.results.model import Metric, Module, Setup
from xla_bench.verdicts.compare import compare_results
from xla_bench.verdicts.intervals import RunNoise


def verdict_on(base, head, name="wall_time", criteria=None, **options):
    sides = (result(benchmark(metrics={name: metric})) for metric in (base, head))
    (comparison,) = compare_results(*sides, criteria, **options).comparisons
    return comparison


@pytest.mark.parametrize(
    ("head", "verdict"),
    [(times(1.05), "regressed"), (times(0.95), "improved"), (times(1), "unchanged"), (times(1, 0.05), "inconclusive")],
)
def test_the_interval_decides_the_verdict(head, verdict):
    assert verdict_on(times(1), head).verdict == verdict


def test_many_samples_from_one_process_are_not_evidence():
    found = verdict_on(Metric.of_times([[1.0] * 10_000]), Metric.of_times([[1.2] * 10_000]))
    assert found.verdict == "inconclusive"
    assert "--processes=5" in found.message


def test_an_open_verdict_names_the_ab_command_with_the_module_that_base_kept(tmp_path):
    (tmp_path / "kept.hlo").touch()
    modules = [Module(name="m", sha256=digest, format="hlo", origin="m.hlo") for digest in "ab"]
    base = benchmark(module=modules[0], artifacts={"module": "kept.hlo"})
    head = benchmark(module=modules[1], metrics={"wall_time": times(0.0105, spread=0.1)})
    (row,) = compare_results(result(base), result(head), folders=(tmp_path, None)).comparisons
    assert row.message.endswith(f"xla-bench ab --base_module={tmp_path}/kept.hlo --head_module=m.hlo")


def test_a_huge_slowdown_shows_even_with_one_process_and_says_what_was_assumed():
    found = verdict_on(times(1, processes=1), times(50, processes=1))
    assert found.verdict == "regressed" and "assumed" in found.message


def test_a_fall_in_a_rate_is_a_regression():
    def rate(value):
        return Metric(unit="tokens/s", better="higher", value=value, samples=times(value).samples)

    assert verdict_on(rate(100), rate(90), "tokens_per_second").verdict == "regressed"
    assert verdict_on(rate(100), rate(110), "tokens_per_second").verdict == "improved"


@pytest.mark.parametrize(
    ("base", "head", "verdict"),
    [
        (10**9, 10**9 + 1, "regressed"),
        (8, 8, "unchanged"),
        (0, 0, "unchanged"),
        (0, 8, "regressed"),
        (8, 0, "improved"),
    ],
)
def test_exact_metrics_are_compared_exactly(base, head, verdict):
    assert verdict_on(exact(base), exact(head), "planned_memory").verdict == verdict


def test_a_metric_takes_its_own_threshold():
    lenient = Criteria(threshold={"planned_memory": 0.1})
    assert verdict_on(exact(100), exact(109), "planned_memory", lenient).verdict == "unchanged"
    assert verdict_on(exact(100), exact(111), "planned_memory", lenient).verdict == "regressed"


def test_more_comparisons_widen_each_interval():
    def width(count):
        many = result(*(benchmark(f"b{index}") for index in range(count)))
        low, high = compare_results(many, many).comparisons[0].interval
        return high - low

    assert width(50) > 1.5 * width(1)


def test_a_history_of_noisy_runs_overrules_steady_processes():
    noise = {("matmul", "wall_time"): RunNoise(deviation=0.05, degrees_of_freedom=19)}
    assert verdict_on(times(1), times(1.05), noise=noise).verdict == "inconclusive"


def test_a_history_of_steady_runs_lets_one_process_decide():
    noise = {("matmul", "wall_time"): RunNoise(deviation=0.004, degrees_of_freedom=19)}
    assert verdict_on(times(1, processes=1), times(1.05, processes=1), noise=noise).verdict == "regressed"


@pytest.mark.parametrize(
    ("head", "verdict"),
    [
        ([], "missing"),
        ([benchmark("b", status="timeout", error="too slow", metrics={})], "failed"),
        ([benchmark("b", status="skipped", metrics={})], "missing"),
        ([benchmark("b", metrics={})], "missing"),
    ],
)
def test_a_benchmark_that_vanished_or_fails_does_not_pass(head, verdict):
    found = compare_results(result(benchmark("a"), benchmark("b")), result(benchmark("a"), *head))
    assert {row.id: row.verdict for row in found.comparisons} == {"a": "unchanged", "b": verdict}
    assert found.exit_status() == 1


def test_comparing_nothing_does_not_pass():
    assert compare_results(result(), result(benchmark())).exit_status() == 1


def test_a_longer_trace_of_the_same_program_is_not_a_regression():
    def trace(name, steps):
        metrics = {"device_time": Metric(unit="s", better="lower", value=steps * 1.0)}
        return result(benchmark(name, kind="analyze", metrics=metrics, ops=[op("dot.1", steps * 1.0, count=steps)]))

    found = compare_results(trace("short", 2), trace("long", 20))
    assert found.comparisons[0].ratio == pytest.approx(1) and not found.comparisons[0].ops
    assert [warning.code for warning in found.warnings] == ["unequal_traces"]


@pytest.fixture
def slower(tmp_path):
    def side(name, time, version):
        fields = {"setup": Setup(versions={"jax": version}), "metrics": {"wall_time": times(time)}}
        changed = benchmark("a|b", ops=[op("dot.7", time)], **fields)
        return saved(tmp_path / name, changed, benchmark("steady"), machine=Machine(hostname=name))

    return side("before", 0.01, "0.11.0"), side("after", 0.04, "0.11.1")


def test_a_regression_exits_with_3_and_shows_the_differences_first(xla_bench, slower):
    text = xla_bench("compare", *slower, status=3).stdout
    assert text.index("0.11.1") < text.index("regressed") < text.index("geometric mean") < text.index("dot.7")


def test_every_format_holds_the_verdict(xla_bench, slower):
    found = json.loads(xla_bench("compare", *slower, "--format=json", status=3).stdout)
    assert found["comparisons"][0]["ratio"] == pytest.approx(4)
    assert found["geometric_mean"]["wall_time"] == pytest.approx(2)
    rows = csv.DictReader(io.StringIO(xla_bench("compare", *slower, "--format=csv", status=3).stdout))
    assert next(rows)["verdict"] == "regressed"
    assert "| a\\|b | wall_time |" in xla_bench("compare", *slower, "--format=markdown", status=3).stdout


def test_inconclusive_passes_unless_told_otherwise(xla_bench, tmp_path):
    noisy = saved(tmp_path / "noisy", benchmark(metrics={"wall_time": times(1, 0.05)}))
    xla_bench("compare", noisy, noisy)
    xla_bench("compare", noisy, noisy, "--fail_on=inconclusive", status=3)


def test_an_ambiguous_threshold_is_refused(xla_bench, slower):
    assert "percent sign" in xla_bench("compare", *slower, "--threshold=5", status=2).stderr
    xla_bench("compare", *slower, "--threshold=wall_time=400%")
