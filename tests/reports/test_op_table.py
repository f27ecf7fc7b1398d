"""The op table adds up to the benchmark's time."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import ROOT
from tests.verdicts.records import benchmark, exact, op
from xla_bench.reports.markdown import render_markdown
from xla_bench.reports.result import benchmark_document, op_table
from xla_bench.results.model import Metric, Setup
from xla_bench.results.store import load_result

SECONDS = st.floats(1e-7, 100)


def profiled(ops, runs=3, devices=1, outside=None, overlap=None, **times):
    metrics = {name: Metric.of_times(samples) for name, samples in times.items()}
    fields = {"profiled_runs": runs, "time_outside_ops": outside, "overlap_time": overlap}
    return benchmark(setup=Setup(backend="cpu", device_count=devices), metrics=metrics, ops=ops, **fields)


def rows_of(measured):
    return {row["name"]: pytest.approx(row["time"]) for row in op_table(measured).rows}


@st.composite
def benchmarks(draw):
    """As this release or an earlier one stores them, on either engine."""
    names = draw(st.sampled_from(["wall_time", "wall_time device_time", "runner_time device_time", "device_time"]))
    samples = st.lists(st.lists(SECONDS, min_size=1, max_size=3), min_size=1, max_size=2)
    seconds, is_new = draw(st.lists(SECONDS, min_size=1, max_size=6)), draw(st.booleans())
    return profiled(
        [op(f"op.{at}", time, median_time=time if is_new else None) for at, time in enumerate(seconds)],
        runs=draw(st.integers(1, 10)),
        devices=draw(st.integers(1, 8)),
        outside=draw(st.just(0.0) | SECONDS) if "wall_time" in names else None,
        overlap=sum(seconds) * draw(st.floats(0, 0.9)) if is_new else None,
        **{name: draw(samples) for name in names.split()},
    )


def assert_reconciled(measured, top=0):
    table, total = op_table(measured, top), measured.main_time().value
    assert sum(row["time"] for row in table.rows) == pytest.approx(total, rel=1e-5)
    assert sum(row.get("share") or 0 for row in table.rows) == pytest.approx(1)
    for row in table.rows:
        if "count" not in row:
            assert "more op" in row["name"] or abs(row["time"]) > 0.0004 * total
        elif row["time"] > 1.0001 * total:
            assert row["why_longer"] and "longer than the run" in table.note
        else:
            assert row["time"] >= 0


@settings(max_examples=300, derandomize=True, deadline=None)
@given(benchmarks(), st.integers(0, 3))
def test_the_rows_add_up_to_the_time_and_an_op_that_is_longer_says_why(measured, top):
    assert_reconciled(measured, top)


@pytest.mark.parametrize("name", ["warm", "cold", "."])
def test_an_earlier_releases_results_add_up_too(name):
    stored = [each for each in load_result(ROOT / "tests/promises/version_1" / name).benchmarks if each.ops]
    assert stored
    for each in stored:
        assert_reconciled(each)


def test_overlap_the_time_outside_ops_and_the_profilers_cost_are_lines_of_their_own():
    ops = [op("copy", 9, median_time=0.126), op("sqrt", 9, median_time=0.074)]
    measured = profiled(ops, outside=0.002, overlap=0.07, wall_time=[[0.121]], device_time=[[0.13]])
    assert rows_of(measured) == {
        "copy": 0.126,
        "sqrt": 0.074,
        "(outside any op)": 0.002,
        "(overlap)": -0.07,
        "(profiler's cost)": -0.011,
    }
    assert op_table(measured).note == (
        "The rows add up to the wall time, 121 ms. copy is longer than the run: profiled runs were slower."
    )


def test_one_slow_profiled_run_of_an_earlier_release_is_neither_overlap_nor_the_profilers_cost():
    measured = profiled([op("dot", 0.12)], devices=2, wall_time=[[0.01]], device_time=[[0.01, 0.01, 0.04]])
    assert rows_of(measured) == {"dot": 0.01}


def test_the_ops_of_the_runners_last_launch_are_those_of_its_median_launch():
    measured = profiled([op("copy", 0.08), op("sqrt", 0.04)], runs=1, device_time=[[0.216], [0.3], [0.12]])
    assert rows_of(measured) == {"copy": 0.144, "sqrt": 0.072}


def test_a_part_of_a_run_is_not_made_to_add_up():
    measured = profiled([op("dot", 0.5)], runs=None, wall_time=[[2.0]])
    assert rows_of(measured) == {"dot": 0.5} and op_table(measured).note is None


def test_a_figure_of_zero_has_no_line():
    zeros = {"flops": exact(0, "FLOP"), "planned_memory": exact(8), "output_bytes": exact(8), "temp_bytes": exact(0)}
    timed = benchmark()
    text = render_markdown(benchmark_document(msgspec.structs.replace(timed, metrics=timed.metrics | zeros), 0))
    assert "8 B (outputs 8 B)" in text and "FLOP" not in text
