import numpy as np
import pytest

from tests.running import ADD, HLO, counting_loop, normal, run_module

USES = """ENTRY main {
  table = f32[50,4] parameter(0)
  ids = s32[1000] parameter(1)
  variance = f32[1000] parameter(2)
  plain = f32[1000] parameter(3)
  column = s32[1000,1] reshape(ids)
  rows = f32[1000,4] gather(table, column), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0},
    index_vector_dim=1, slice_sizes={1,4}
  scale = f32[1000] rsqrt(variance)
  ROOT all = (s32[1000], f32[1000], f32[1000], f32[1000,4]) tuple(ids, scale, plain, rows)
}"""
PASS_THROUGH = "HloModule m, replica_count=2\nENTRY main {\n  ROOT x = f32[500] parameter(0)\n}"


def test_random_inputs_suit_their_use_and_follow_the_seed(tmp_path):
    ran = run_module(tmp_path, USES)
    ids, scale, plain, _ = ran.outputs
    assert set(ids) == set(range(50))
    assert np.isfinite(scale).all() and "not_finite" not in ran.codes
    assert plain.min() < 0 < plain.max()
    assert np.array_equal(run_module(tmp_path, USES).outputs[2], plain)
    assert not np.array_equal(run_module(tmp_path, USES, "--random_seed=1").outputs[2], plain)


@pytest.mark.parametrize(
    ("mode", "holds"),
    [
        ("use_random_inputs", lambda x: (x[0] != x[1]).all() and abs(x).max() <= 1),
        ("use_shared_random_inputs", lambda x: (x[0] == x[1]).all() and x.std() > 0),
        ("use_random_normal_inputs", lambda x: 0.9 < x.std() < 1.1),
        ("use_device_id_as_input", lambda x: (x == [[0], [1]]).all()),
        ("use_zeros_as_input", lambda x: not x.any()),
    ],
)
def test_an_argument_mode_means_what_it_does_in_hlo_runner_main(tmp_path, mode, holds):
    assert holds(run_module(tmp_path, PASS_THROUGH, f"--hlo_argument_mode={mode}").outputs[0])


def test_a_random_loop_bound_is_not_zero_and_is_warned_of(tmp_path):
    ran = run_module(tmp_path, counting_loop("parameter(1)"))
    assert ran.outputs[0] > 0
    assert {"data_dependent_loop", "unknown_cost"} <= ran.codes
    assert "flops" not in ran.metrics


def test_a_branch_that_a_random_input_chooses_is_warned_of(tmp_path):
    module = """HloModule m
    costly { a = f32[8] parameter(0)  ROOT b = f32[8] sine(a) }
    free { ROOT c = f32[8] parameter(0) }
    ENTRY main {
      x = f32[8] parameter(0)
      p = pred[] parameter(1)
      ROOT y = f32[8] conditional(p, x, x), true_computation=costly, false_computation=free
    }"""
    warnings = {each["code"]: each["message"] for each in run_module(tmp_path, module).benchmark["warnings"]}
    assert "depends on argument 1 (pred[])" in warnings["data_dependent_branch"]


def test_a_counted_loop_is_not_warned_of_and_its_work_counts_every_step(tmp_path):
    ran = run_module(tmp_path, HLO / "loop.hlo")
    assert "data_dependent_loop" not in ran.codes
    assert ran.metrics["flops"] == pytest.approx(50 * 2 * 64 * 256 * 256, rel=1e-4)


def test_outputs_that_are_not_finite_and_elided_constants_are_warned_of(tmp_path):
    module = """ENTRY main {
      x = f32[64] parameter(0)
      table = f32[64] constant({...})
      zero = f32[64] subtract(x, x)
      ratio = f32[64] divide(x, zero)
      ROOT both = (f32[64], f32[64]) tuple(ratio, table)
    }"""
    assert {"not_finite", "elided_constants"} <= run_module(tmp_path, module).codes


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ([normal(3, 2)], "has the shape [3, 2], but the module takes f32[2,3]"),
        ([normal(2, 3)] * 2, "holds 2 arrays, but the module takes 1"),
        ([normal(2, 3) * 1j], "complex64 values that do not fit"),
    ],
)
def test_inputs_that_do_not_match_are_refused(tmp_path, inputs, words):
    error = run_module(tmp_path, ADD, inputs=inputs, status=2).benchmark["error"]
    assert "in.npz" in error and words in error


def test_integers_that_would_wrap_are_refused(tmp_path):
    module = "ENTRY main {\n  ROOT x = s8[1] parameter(0)\n}"
    assert "do not fit" in run_module(tmp_path, module, inputs=[np.array([300])], status=2).benchmark["error"]
