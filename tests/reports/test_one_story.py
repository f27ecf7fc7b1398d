"""A report of a comparison has one time for head, and for each of its ops."""

import html
import re

import msgspec
import pytest

from tests.support import ROOT
from tests.verdicts.records import benchmark, op, result
from xla_bench.history.loading import load_subject
from xla_bench.reports.html.report import render_html
from xla_bench.reports.subject import as_markdown, as_text
from xla_bench.results.model import Metric, Setup
from xla_bench.verdicts.compare import compare_results
from xla_bench.verdicts.subject import Subject


@pytest.mark.parametrize("render", [as_text, as_markdown, render_html])
def test_a_stored_ab_shows_the_times_that_its_ratio_is_of(render):
    text = render(load_subject(ROOT / "tests/promises/version_1/ab_folder", print), 0)
    assert "7.33 ms (as compared, from 530 in 2 processes" in text and "6.36 ms" in text
    own_medians = r"7\.61 ms|6\.13 ms|\"value\": ?0\.00(7607|6128)"
    assert not re.search(own_medians, text)


def side(medians, dot, tanh):
    ops = [op("dot", dot, fingerprint="1"), op("tanh", tanh, fingerprint="2")]
    metrics = {"wall_time": Metric.of_times([[median] * 2 for median in medians])}
    return result(benchmark(setup=Setup(backend="cpu"), metrics=metrics, ops=ops, profiled_runs=1))


@pytest.mark.parametrize("render", [as_text, render_html])
def test_an_op_has_the_same_time_among_the_changes_and_in_the_op_table(render):
    base, head = side([0.1] * 5, 0.05, 0.05), side([0.19, 0.19, 0.206, 0.206, 0.206], 0.18, 0.06)
    text = html.unescape(render(Subject(head, None, compare_results(base, head), base), 0))
    assert "from 50.0 ms to 150 ms" in text and "add up to the wall time, 199 ms" in text
    assert "180 ms" not in text and "(profiler" not in text


def test_an_op_of_an_earlier_comparison_that_is_longer_than_the_run_says_why():
    found = compare_results(side([0.1] * 5, 0.05, 0.05), side([0.2] * 5, 0.15, 0.05))
    (row,) = found.comparisons
    assert "longer than the run" not in as_text(Subject(comparisons=found), 0)
    slowed = msgspec.structs.replace(row, ops=[msgspec.structs.replace(row.ops[0], head_time=0.25)])
    assert "longer than the run" in as_text(
        Subject(comparisons=msgspec.structs.replace(found, comparisons=[slowed])), 0
    )
