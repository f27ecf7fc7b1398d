"""Ops that only HLO has give the same values after they were rewritten for StableHLO."""

import jax
import numpy as np
import pytest

from xla_bench.hlo.text import read_module
from xla_bench.worker import stablehlo, xla
from xla_bench.worker.equivalents import needs_equivalents, with_equivalents

pytestmark = pytest.mark.jaxlib

X = np.arange(24, dtype="f4").reshape(2, 3, 4) / 4 - 3
PAIR = """pair {
  p = f32[2,3,4] parameter(0)
  n = f32[2,3,4] negate(p)
  ROOT t = (f32[2,3,4], f32[2,3,4]) tuple(p, n)
}
"""


def computed(body, *arguments, rewrite=True):
    parsed = xla.hlo_from_text(f"HloModule m\n{PAIR}ENTRY main {{\nx = f32[2,3,4] parameter(0)\n{body}\n}}")
    module = read_module(xla.print_hlo(parsed))
    assert needs_equivalents(module, "cuda")
    if rewrite:
        parsed = xla.hlo_from_text(str(with_equivalents(module)))
    mlir = stablehlo.to_bytes(stablehlo.from_hlo(parsed, module))
    if rewrite:
        xla.portable_mlir(mlir, "1.8.0")  # as for a plugin, which fails on any op that StableHLO lacks
    device = jax.devices("cpu")[0]
    with jax.enable_x64():
        executable = xla.compile_mlir(device.client, [device], mlir, xla.CompileOptions())
    return np.asarray(executable.execute([jax.device_put(each, device) for each in (X, *arguments)])[-1])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("c = f32[2,3,4]{0,1,2} copy(x)\nROOT n = f32[2,3,4] negate(c)", -X),
        ("s = (f32[2,3,4], f32[2,3,4], u32[]) copy-start(x)\nROOT d = f32[2,3,4] copy-done(s)", X),
        ("t = token[] after-all()\nROOT d = f32[2,3,4] add-dependency(x, t)", X),
        ("ROOT f = (f32[2,3,4], f32[2,3,4]) fusion(x), kind=kLoop, calls=pair", -X),
        ("ROOT b = f32[6,4] bitcast(x)", X.reshape(6, 4)),
        ("ROOT b = f32[3,4,2]{1,0,2} bitcast(x)", X.transpose(1, 2, 0)),
        ("c = f32[2,3,4]{0,2,1} copy(x)\nROOT b = f32[24] bitcast(c)", X.transpose(1, 2, 0).ravel()),
        ("ROOT b = s32[24] bitcast(x)", X.view("i4").ravel()),
        ("ROOT b = u16[6,8] bitcast(x)", X.view("u2").reshape(6, 8)),
    ],
)
def test_the_values_stay(body, expected):
    np.testing.assert_array_equal(computed(body), expected, strict=True)


def test_stochastic_rounding_agrees_with_xlas_own():
    body = "r = u32[2,3,4] parameter(1)\nROOT s = s8[2,3,4] stochastic-convert(x, r)"
    bits = np.random.default_rng(0).integers(0, 2**32, X.shape, dtype="u4")
    np.testing.assert_array_equal(computed(body, bits), computed(body, bits, rewrite=False))
