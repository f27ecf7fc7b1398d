"""The user's line, an op's stack, the phases of a training step, and kernels' names."""

import pytest

from tests.trace.reading import only_benchmark, rows
from tests.trace.xspaces import Space, module_proto, of_op
from xla_bench.hlo.stack_frames import MAX_FRAMES, bounded, stack_from_stats, user_source

FLAX = "/env/lib/python3.12/site-packages/flax/linen/linear.py"
TRAINING_HLO = f"""
HloModule step

FileNames
1 "/home/me/model.py"
2 "{FLAX}"

FunctionNames
1 "Block.__call__"
2 "Dense.__call__"

FileLocations
1 {{file_name_id=1 function_name_id=1 line=14 end_line=14 column=0 end_column=1}}
2 {{file_name_id=1 function_name_id=1 line=15 end_line=15 column=0 end_column=1}}
3 {{file_name_id=2 function_name_id=2 line=287 end_line=287 column=0 end_column=1}}

StackFrames
1 {{file_location_id=1 parent_frame_id=1}}
2 {{file_location_id=2 parent_frame_id=1}}
3 {{file_location_id=3 parent_frame_id=2}}
4 {{file_location_id=3 parent_frame_id=3}}

ENTRY main {{
  x = f32[4] parameter(0)
  a = f32[4] negate(x), metadata={{op_name="jit(step)/jvp(Model)/transpose" stack_frame_id=3}}
  b = f32[4] negate(a), metadata={{op_name="jit(step)/transpose(jvp(Model))/neg" stack_frame_id=4}}
  ROOT c = f32[4] negate(b), metadata={{op_name="jit(step)/jit(transpose)/neg" stack_frame_id=99}}
}}
"""


def test_layers_that_share_a_librarys_line_are_told_apart_and_split_into_phases(tmp_path):
    space = Space()
    space.add_module("step", 1, module_proto(TRAINING_HLO))
    gpu = space.gpu()
    for op, start, duration in (("a", 0, 30), ("b", 30, 60), ("c", 90, 10)):
        gpu.event("Stream #1", "k", start, duration, **of_op(op, module="step"))
    path = space.write(tmp_path / "host.xplane.pb")
    ops = {op.name: op for op in only_benchmark(path).ops}
    assert [ops[name].source for name in "abc"] == ["/home/me/model.py:14", "/home/me/model.py:15", None]
    assert ops["a"].stack == [
        "site-packages/flax/linen/linear.py:287 Dense.__call__",
        "/home/me/model.py:14 Block.__call__",
    ]
    shares = {name: row["share"] for name, row in rows(path, "phases").items()}
    assert shares == pytest.approx({"forward": 0.3, "backward": 0.6, "rest": 0.1})


@pytest.mark.parametrize(
    "outer", ["/usr/lib/python3.11/contextlib.py:1 inner", "/env/bin/train:8 <module>", "<frozen runpy>:88 _run_code"]
)
def test_with_no_frame_of_the_users_the_source_is_the_innermost(outer):
    assert user_source((f"{FLAX}:287 f", outer)) == f"{FLAX}:287"
    assert user_source((f"{FLAX}:287 f", outer, "/my files/bin/a.py:3 g")) == "/my files/bin/a.py:3"


def test_a_deep_stack_keeps_its_innermost_frame_and_the_users():
    stack = bounded([*(f"{FLAX}:{line} f" for line in range(500)), "model.py:3 g"])
    assert (len(stack), stack[0], stack[-1]) == (MAX_FRAMES, f"{FLAX}:0 f", "model.py:3 g")


@pytest.mark.parametrize("step", [1, -1])
def test_a_tpus_stack_is_read_in_either_order(step):
    lines = [f"{FLAX}:287:4", "model.py:14:8", "train.py:3:0"][::step]
    assert user_source(stack_from_stats(f"{FLAX}:287", "\n".join(lines) + "\n")) == "model.py:14"


def test_kernel_names_are_demangled(tmp_path):
    space = Space()
    gpu = space.gpu()
    for name in ("_ZN7cutlass6KernelIfEEvPT_", "_Z5scalePfi.kd", "_Zebra", "fusion_2"):
        gpu.event("Stream #1", name, 0, 1)
    found = rows(space.write(tmp_path / "host.xplane.pb"), "kernels", group_by="kernel")
    assert set(found) == {"cutlass::Kernel<float>(float*)", "scale(float*, int)", "_Zebra", "fusion_2"}
