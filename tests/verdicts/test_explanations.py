import random
import re

import pytest

from tests.verdicts.records import benchmark, op, result, times
from xla_bench.verdicts.compare import compare_results
from xla_bench.verdicts.hlo_diff import diff_hlo
from xla_bench.verdicts.ops import op_changes

MODULE = """HloModule m, is_scheduled=true

FileNames
1 "model.py"

%region_0.5 (a.1: f32[], b.2: f32[]) -> f32[] {
  %a.1 = f32[] parameter(0)
  %b.2 = f32[] parameter(1)
  ROOT %add.3 = f32[] add(%a.1, %b.2), metadata={op_name="jit(f)/{x}" stack_frame_id=4}
}

ENTRY %main.9 (x.4: f32[8]) -> f32[] {
  %x.4 = f32[8]{0} parameter(0)
  %exp.5 = f32[8]{0} exponential(%x.4)
  %exp.6 = f32[8]{0} exponential(%exp.5)
  %subtract.7 = f32[8]{0} subtract(%exp.5, %exp.6)
  %zero.10 = f32[] constant(0.5)
  ROOT %reduce.8 = f32[] reduce(%subtract.7, %zero.10), dimensions={0}, to_apply=%region_0.5
}
"""


def renumbered(text, seed=0):
    numbers = random.Random(seed).sample(range(10**6), 10**4)
    return re.sub(r"(?<=[A-Za-z_])\.(\d+)", lambda match: f".{numbers[int(match[1]) % 10**4]}", text)


def changed_lines(diff):
    return [line for line in diff.splitlines()[2:] if line.startswith(("+", "-"))]


def changes(base, head, **head_fields):
    found = op_changes(benchmark(ops=base), benchmark(ops=head, **head_fields))
    return [(change.name, change.change, change.base_name) for change in found]


def test_numbering_and_source_positions_are_no_difference():
    other = renumbered(MODULE).replace("region_0", "region_7").replace("id=4", "id=9").replace("model.py", "b.py")
    assert diff_hlo(MODULE, other) == "" == diff_hlo(MODULE, other.replace("%", ""))


def test_the_corpus_is_the_same_as_itself_renumbered(corpus):
    for path in (corpus / "regressions").glob("*.hlo"):
        text = path.read_text()
        assert diff_hlo(text, renumbered(text)) == ""
        assert changed_lines(diff_hlo(text, renumbered(text).replace(" add(", " maximum(")))


def test_one_changed_op_is_one_line_of_the_diff():
    diff = diff_hlo(MODULE, renumbered(MODULE).replace("constant(0.5)", "constant(0.25)"))
    assert changed_lines(diff) == ["-zero = f32[] constant(0.5)", "+zero = f32[] constant(0.25)"]


def test_operands_that_differ_only_by_number_are_still_told_apart():
    assert len(changed_lines(diff_hlo(MODULE, MODULE.replace("(%exp.5, %exp.6)", "(%exp.6, %exp.5)")))) == 2


def test_a_huge_computation_gives_a_short_diff():
    def module(size):
        return "ENTRY e {\n" + "".join(f"  a.{i} = f32[{i % 999 + size}] negate(a.0)\n" for i in range(20_000)) + "}"

    assert 0 < len(diff_hlo(module(1), module(500)).splitlines()) < 500


def test_ops_are_matched_by_what_they_compute_not_by_name():
    base = [op("fusion.1", 1.0, fingerprint="tanh"), op("fusion.2", 5.0, fingerprint="dot")]
    head = [op("fusion.1", 5.0, fingerprint="dot"), op("fusion.2", 2.0, fingerprint="tanh")]
    assert changes(base, head) == [("fusion.2", "grew", "fusion.1")]


def test_like_ops_are_told_apart_by_where_they_came_from():
    def ops(first, second):
        return [op("dot.1", first, fingerprint="dot", scope="a"), op("dot.2", second, fingerprint="dot", scope="b")]

    assert changes(ops(1, 1), ops(1, 3)) == [("dot.2", "grew", None)]


def test_an_op_that_is_fused_anew_is_followed_by_its_source():
    base, head = [op("a", 1, fingerprint="old", source="f.py:3")], [op("b", 2, fingerprint="new", source="f.py:3")]
    assert changes(base, head) == [("b", "grew", "a")]


def test_the_same_name_with_other_work_is_another_op():
    base, head = [op("fusion.1", 1, fingerprint="old")], [op("fusion.1", 2, fingerprint="new")]
    assert changes(base, head) == [("fusion.1", "appeared", None), ("fusion.1", "vanished", None)]


def test_times_are_for_one_run_however_many_were_profiled():
    assert changes([op("dot", 1.0)], [op("dot", 5.0, count=5)], profiled_runs=5) == []


def test_an_op_that_runs_more_often_is_named_even_for_a_small_change():
    assert changes([op("dot", 1.0, count=100)], [op("dot", 1.03, count=103)]) == [("dot", "grew", None)]


@pytest.mark.parametrize(("artifact", "shown"), [("optimized.hlo", True), ("../outside.hlo", False), ("gone", False)])
def test_the_diff_reads_only_files_inside_the_result(tmp_path, artifact, shown):
    for side, text in (("base", MODULE), ("head", MODULE.replace("0.5)", "0.75)"))):
        (tmp_path / side).mkdir()
        (tmp_path / side / "optimized.hlo").write_text(text)
    (tmp_path / "outside.hlo").write_text(MODULE.replace("0.5)", "0.75)"))
    base = result(benchmark(artifacts={"optimized_hlo": "optimized.hlo"}))
    head = result(benchmark(artifacts={"optimized_hlo": artifact}, metrics={"wall_time": times(1)}))
    found = compare_results(base, head, folders=(tmp_path / "base", tmp_path / "head"))
    assert ("constant(0.75)" in (found.comparisons[0].hlo_diff or "")) == shown


def test_ops_that_the_profiler_slowed_are_given_their_shares_of_the_timed_run():
    def profiled(wall_time, first, second):
        ops = [op("first", first, fingerprint="1"), op("second", second, fingerprint="2")]
        return benchmark(metrics={"wall_time": times(wall_time)}, ops=ops, profiled_runs=1)

    (change,) = compare_results(result(profiled(2, 1, 1)), result(profiled(3, 20, 10))).comparisons[0].ops
    assert change.name == "first" and (change.base_time, change.head_time) == pytest.approx((1, 2), rel=1e-4)


def test_more_steps_of_a_loop_are_laid_to_its_costliest_op_whatever_the_noise():
    base = benchmark(ops=[op("dot", 2.0, count=200, fingerprint="1"), op("tanh", 1.0, count=200, fingerprint="2")])
    head = benchmark(ops=[op("dot", 1.99, count=206, fingerprint="1"), op("tanh", 1.1, count=206, fingerprint="2")])
    changes = [(change.name, round(change.head_time, 3)) for change in op_changes(base, head)]
    assert changes == [("dot", 2.06), ("tanh", 1.03)]
