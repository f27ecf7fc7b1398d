"""The runner's file formats, against what the real XLA inside jaxlib writes."""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from google.protobuf import text_format
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays

from tests.engines.hlo_runner.stand_in.literals import literal_text
from xla_bench.engines.hlo_runner.snapshot import write_plain, write_streamed
from xla_bench.hlo.messages import HLO
from xla_bench.hlo.packing import pack
from xla_bench.hlo.shapes import leaves_of
from xla_bench.programs import protos
from xla_bench.worker import xla
from xla_bench.worker.exchange import read_literals
from xla_bench.worker.failure import Failure

pytestmark = pytest.mark.jaxlib

ARGUMENTS = {
    "f32[2,3]": "np.arange(6, dtype='f4').reshape(2, 3)",
    "pred[11]": "np.arange(11) % 3 == 0",
    "s4[3]": "np.array([1, -2, 3], ml_dtypes.int4)",
    "bf16[]": "np.array(1.5, ml_dtypes.bfloat16)",
    "s32[2]": "np.array([-1, 7], 'i4')",
    "s16[1]": "np.array([-3], 'i2')",
    "c64[1]": "np.array([1 + 2j], 'c8')",
}


def test_both_kinds_of_snapshot_are_what_xla_writes(tmp_path):
    script = f"import jax, ml_dtypes, numpy as np; jax.jit(lambda *a: a[::-1])({', '.join(ARGUMENTS.values())})"
    for form in ("proto", "text"):
        flags = f"--xla_dump_to=. --xla_dump_hlo_unoptimized_snapshots=true --xla_dump_hlo_as_{form}"
        environment = {**os.environ, "XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"}
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    [theirs] = [path.read_bytes() for path in tmp_path.glob("*lambda*unoptimized_snapshot.pb")]
    leaves = [leaves_of(shape)[0] for shape in ARGUMENTS]
    values = [eval(text, {"np": np, "ml_dtypes": ml_dtypes}) for text in ARGUMENTS.values()]
    (tmp_path / "elements").write_bytes(b"".join(map(pack, values, [leaf.element for leaf in leaves])))
    module = protos.from_binary(theirs, "snapshot").module
    dims = [list(leaf.dims) for leaf in leaves]
    write_plain(tmp_path / "plain", module, dims, tmp_path / "elements")
    write_streamed(tmp_path / "streamed", module, dims, [tmp_path / "elements"])
    assert (tmp_path / "streamed").read_bytes() == theirs
    [as_text] = tmp_path.glob("*lambda*unoptimized_snapshot.txt")
    [their_device] = text_format.Parse(as_text.read_text(), HLO.message_type("HloUnoptimizedSnapshot")()).partitions
    plain = HLO.message_type("HloSnapshot").FromString((tmp_path / "plain").read_bytes())
    assert list(plain.arguments) == list(their_device.arguments)


def test_a_dynamic_argument_has_the_sizes_that_the_runner_requires(tmp_path):
    module = xla.hlo_to_proto(xla.hlo_from_text("ENTRY e { ROOT x = f32[<=4,2] parameter(0) }"))
    (tmp_path / "elements").write_bytes(bytes(32))
    write_plain(tmp_path / "plain", module, [[4, 2]], tmp_path / "elements")
    [argument] = HLO.message_type("HloSnapshot").FromString((tmp_path / "plain").read_bytes()).arguments
    assert argument.dynamic_sizes == [4, 2]


@pytest.mark.parametrize(
    ("shape", "values", "expected"),
    [
        ("f32[2,1,1,2]", "{{{{0.1, -inf}}}, {{{nan(0x123), 1e-45}}}}", [[[[0.1, -np.inf]]], [[[np.nan, 1e-45]]]]),
        ("f64[]", "0.30000000000000004", 0.1 + 0.2),
        ("bf16[2]", "{3.14, -nan}", [3.140625, np.nan]),
        ("f8e4m3fn[2]", "{448, 0.015625}", [448, 0.015625]),
        ("s64[2]", "{-9223372036854775808, 9223372036854775807}", [-(2**63), 2**63 - 1]),
        ("s4[2]", "{-8, 7}", [-8, 7]),
        ("pred[]", "true", True),
        ("pred[2]", "{false, true}", [False, True]),
        ("c64[2]", "{(1, -2), (0.5, 3)}", [1 - 2j, 0.5 + 3j]),
        ("f32[0]", "{}", []),
    ],
)
def test_values_are_read_as_xla_prints_them(shape, values, expected):
    module = xla.hlo_from_text(f"ENTRY e {{ ROOT c = {shape} constant({values}) }}")
    printed = xla.print_hlo(module, large_constants=True).partition(" constant(")[2].rpartition(")")[0]
    [array] = read_literals(f"{shape} {printed}".encode())
    wide = np.complex128
    np.testing.assert_array_equal(array.astype(wide), np.array(expected, array.dtype).astype(wide))


def test_tuples_tokens_and_dynamic_sizes_are_read():
    first, second = read_literals(b"(\ns32[<=4](2) {1, 2},\ntoken,\n(\nf32[] 5\n)\n)")
    assert first.tolist() == [1, 2] and second.tolist() == 5


@pytest.mark.parametrize("text", [b"f32[3] {1, 2", b"f32[2] {1, x}", b"f32[2"])
def test_a_damaged_output_is_never_taken_for_values(text):
    with pytest.raises(Failure):
        list(read_literals(text))


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(arrays(np.float32, array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=3)))
def test_any_array_survives_being_printed(array):
    [found] = read_literals(literal_text(array).encode())
    np.testing.assert_array_equal(found, array, strict=True)
