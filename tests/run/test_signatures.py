"""Every kind of argument and result."""

import ml_dtypes
import numpy as np
import pytest

from tests.running import ADD, IS_OLDEST_JAX, OPEN_LOOPS, counting_loop, normal, run_module

pytestmark = pytest.mark.jaxlib

TYPES = [
    "pred",
    "s2",
    "s4",
    "s8",
    "s16",
    "s32",
    "s64",
    "u2",
    "u4",
    "u8",
    "u16",
    "u32",
    "u64",
    "f16",
    "bf16",
    "f32",
    "f64",
    "c64",
    "c128",
    "f4e2m1fn",
    "f8e3m4",
    "f8e4m3",
    "f8e4m3fn",
    "f8e4m3fnuz",
    "f8e4m3b11fnuz",
    "f8e5m2",
    "f8e5m2fnuz",
    "f8e8m0fnu",
]


def identity(shapes):
    parameters = "".join(f"  p{n} = {shape} parameter({n})\n" for n, shape in enumerate(shapes))
    names = ", ".join(f"p{n}" for n in range(len(shapes)))
    return f"ENTRY main {{\n{parameters}  ROOT all = ({', '.join(shapes)}) tuple({names})\n}}\n"


def test_every_element_type_is_generated_dumped_and_read_back(tmp_path):
    module = identity([f"{name}[64]" for name in TYPES])
    generated = run_module(tmp_path, module).outputs
    assert [name for name, value in zip(TYPES, generated, strict=True) if len(np.unique(value)) < 2] == []
    wide = {name: str(value.dtype) for name, value in zip(TYPES, generated, strict=True) if name[-2:] in ("64", "28")}
    assert wide == {"s64": "int64", "u64": "uint64", "f64": "float64", "c64": "complex64", "c128": "complex128"}
    for again, first in zip(run_module(tmp_path, module, inputs=generated).outputs, generated, strict=True):
        assert np.array_equal(again, first)


def test_inputs_keep_64_bits_and_the_types_that_numpy_saves_as_raw_bytes(tmp_path):
    inputs = [np.array([2**53 + 1]), np.array([1 + 2**-40]), np.array([1.5], ml_dtypes.bfloat16)]
    outputs = run_module(tmp_path, identity(["s64[1]", "f64[1]", "bf16[1]"]), inputs=inputs).outputs
    assert [value.item() for value in outputs] == [2**53 + 1, 1 + 2**-40, 1.5]


NESTED = """HloModule nested, input_output_alias={ {1,0}: (0, {1}, must-alias) }, entry_computation_layout=\
{((f32[3]{0}, f32[2,3]{0,1}), token[], f32[3]{0})->(token[], (f32[2,3]{0,1}, f32[3]{0}))}

ENTRY main {
  pair = (f32[3], f32[2,3]{0,1}) parameter(0)
  order = token[] parameter(1)
  c = f32[3] parameter(2)
  a = f32[3] get-tuple-element(pair), index=0
  b = f32[2,3]{0,1} get-tuple-element(pair), index=1
  twice = f32[2,3]{0,1} add(b, b)
  less = f32[3] subtract(a, c)
  inner = (f32[2,3]{0,1}, f32[3]) tuple(twice, less)
  ROOT outer = (token[], (f32[2,3]{0,1}, f32[3])) tuple(order, inner)
}
"""


def test_tuples_tokens_layouts_and_donation_hold_together(tmp_path):
    a, b, c = normal(3), normal(2, 3), normal(1, 3)[0]
    ran = run_module(tmp_path, NESTED, inputs=[a, b, c])
    assert np.array_equal(ran.outputs[0], 2 * b) and np.array_equal(ran.outputs[1], a - c)
    header = ran.optimized.splitlines()[0]
    assert "{1}: (1, {}, may-alias)" in header and header.count("f32[2,3]{0,1}") == 2


def test_a_buffer_donor_is_still_donated(tmp_path):
    ran = run_module(tmp_path, ADD.replace("double", "double, buffer_donor={ (0, {}) }"))
    assert ran.metrics["planned_memory"] == 24


def test_a_donated_argument_starts_each_run_from_the_same_value(tmp_path):
    # The loop counts its donated bound up to itself; a bound left over from the last run would be used up.
    module = counting_loop("parameter(1)").replace("counting", "counting, input_output_alias={ {1}: (1, {}) }")
    module = module.replace("tuple(j, n, next)", "tuple(i, m, next)").replace(
        "j = s32[] add(i,", "m = s32[] subtract(n,"
    )
    ran = run_module(tmp_path, module, OPEN_LOOPS, inputs=[normal(4096), np.int32(9)], profile=True)
    sine = next(op for op in ran.benchmark["ops"] if "sine" in op["name"])
    assert sine["count"] == 9 * ran.benchmark["profiled_runs"]


def test_a_module_without_outputs_runs(tmp_path):
    assert run_module(tmp_path, "ENTRY main {\n  ROOT none = () tuple()\n}\n").metrics["wall_time"] > 0


def test_a_dynamic_argument_is_filled_to_its_bound_and_a_dynamic_result_has_its_size(tmp_path):
    module = """ENTRY main {
      x = f32[<=8] parameter(0)
      n = s32[] parameter(1)
      size = s32[] get-dimension-size(x), dimensions={0}
      y = f32[<=8] negate(x)
      cut = f32[<=8] set-dimension-size(y, n), dimensions={0}
      ROOT both = (s32[], f32[<=8]) tuple(size, cut)
    }"""
    ran = run_module(tmp_path, module, inputs=[np.arange(8.0), np.int32(3)], status=int(IS_OLDEST_JAX))
    if IS_OLDEST_JAX:
        assert "lacks dynamic shapes" in ran.benchmark["error"]
        return
    assert ran.outputs[0] == 8 and ran.outputs[1].tolist() == [0, -1, -2]
    assert "dynamic_shapes" in ran.codes


def test_the_work_between_infeed_and_outfeed_is_kept(tmp_path):
    module = """ENTRY main {
      start = token[] after-all()
      fed = ((f32[256,256], s32[]), token[]) infeed(start)
      data = (f32[256,256], s32[]) get-tuple-element(fed), index=0
      order = token[] get-tuple-element(fed), index=1
      x = f32[256,256] get-tuple-element(data), index=0
      y = f32[256,256] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      ROOT sent = token[] outfeed(y, order), outfeed_shape=f32[256,256]
    }"""
    ran = run_module(tmp_path, module, profile=True)
    assert "feeds_replaced" in ran.codes
    assert "matmul" in {op["category"] for op in ran.benchmark["ops"]}


def test_a_products_algorithm_reaches_the_compiler(tmp_path):
    module = """ENTRY main {
      x = f32[64,64] parameter(0)
      ROOT y = f32[64,64] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}, algorithm=dot_bf16_bf16_f32
    }"""
    ran = run_module(tmp_path, module, f"--xla_dump_to={tmp_path}/dump", inputs=[normal(64, 64)])
    assert "algorithm=dot_bf16_bf16_f32" in next(tmp_path.glob("dump/*before_optimizations.txt")).read_text()
    assert np.allclose(ran.outputs[0], normal(64, 64) @ normal(64, 64), atol=0.5)
