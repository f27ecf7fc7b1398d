"""What jax.export writes, and other StableHLO that XLA cannot take as it is."""

import dataclasses
import random
from pathlib import Path

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export
from jax._src import effects
from jax.interpreters import mlir

from tests.running import run_module
from xla_bench import InputError
from xla_bench.programs.loading import programs_in
from xla_bench.worker import stablehlo, xla
from xla_bench.worker.failure import Failure
from xla_bench.worker.portable import portable_form
from xla_bench.worker.reading import ProgramFile, for_backend, read_source
from xla_bench.worker.topology import Topology
from xla_bench.worker.warnings import module_warnings

pytestmark = pytest.mark.jaxlib

# jax 0.10.2 serialized this, with its vjp, for ("cuda", "cpu"), on f32[2,3], s32[5] and f32[3]:
#   lambda x, unused, w: platform_dependent(x @ w, cuda=lambda y: y + 100, cpu=lambda y: y + 1)
SERIALIZED = Path(__file__).with_name("step.jaxexport")
X, W = np.arange(6, dtype="f4").reshape(2, 3), np.ones(3, "f4")
SQUARE = np.eye(3, dtype="f4") * 4


@pytest.fixture
def read(tmp_path, monkeypatch):
    """As the worker does, up to the compiler. Returns the module and the warnings' codes."""
    monkeypatch.setattr(xla, "reserve_cpu_devices", lambda count: None)  # this process's backend may have started

    def read(data, backend="cpu", arrays=None, **said):
        (program,) = programs_in(data.encode() if isinstance(data, str) else bytes(data), "m", "m")
        (tmp_path / "m").write_bytes(program.data)
        source = ProgramFile(str(tmp_path / "m"), program.format, "m", **said)
        if arrays is not None:
            np.savez(tmp_path / "in.npz", *arrays)
            source = dataclasses.replace(source, inputs=str(tmp_path / "in.npz"), inputs_label="in.npz")
        module, warnings = for_backend(read_source(source), source, backend)
        return module, {each["code"] for each in warnings + module_warnings(module, Topology(1, 1))}

    return read


def exported(function, *args, platforms=("cpu",)):
    return export.export(jax.jit(function), platforms=platforms)(*args).mlir_module_serialized


def shaped(*specifications):
    scope = export.SymbolicScope()
    return [jax.ShapeDtypeStruct(export.symbolic_shape(each, scope=scope), "f4") for each in specifications]


def outputs_of(module, *arguments):
    (device, *_) = jax.devices("cpu")
    xla.load_builtin_custom_calls()
    executable = xla.compile_mlir(device.client, [device], stablehlo.to_bytes(module.mlir), xla.CompileOptions())
    return [np.asarray(each) for each in executable.execute([jax.device_put(each, device) for each in arguments])]


def targets_in(module):
    return " ".join(call.target for call in module.structure.instructions("custom-call"))


def marked(x):
    return jax.lax.platform_dependent(x, cpu=lambda x: x + 1, cuda=lambda x: x + 20, default=lambda x: x + 300)


@pytest.mark.parametrize("platforms", [("cpu", "cuda"), ("cuda", "cpu"), ("tpu", "cuda", "cpu")])
def test_each_backend_gets_its_own_branches_at_any_depth(read, platforms):
    inner = export.export(jax.jit(marked), platforms=platforms[::-1])(W)

    def nested(x):
        x = jax.lax.fori_loop(0, 2, lambda _, x: jax.jit(marked)(x), x)
        x = jax.lax.cond(x[0] > 0, marked, lambda x: x, x)
        return jax.lax.platform_dependent(x, cpu=marked, default=marked) + inner.call(0 * x)

    data = exported(nested, W, platforms=platforms)
    for backend in platforms:
        module, codes = read(data, backend, platforms=platforms)
        assert outputs_of(module, W)[0][0] == 1 + 5 * {"cpu": 1, "cuda": 20, "tpu": 300}[backend]
        assert not codes and len([*module.structure.instructions("conditional")]) == 1


@pytest.mark.parametrize("platforms", [("cpu", "cuda"), ("cuda", "cpu"), ("tpu", "rocm", "cpu", "cuda")])
def test_library_calls_show_which_platform_is_which_and_the_others_go(read, platforms):
    def factor(x):
        return jnp.linalg.cholesky(x), jnp.linalg.eigh(x)[0], jnp.linalg.qr(x)[1], marked(x)

    data = exported(factor, *shaped("n, 3, 3"), platforms=platforms)
    module, codes = read(data, arrays=[SQUARE[None]])
    assert not codes and "solver" not in targets_in(module)
    assert [abs(each.flat[0]) for each in outputs_of(module, SQUARE[None])] == [2, 4, 4, 5]
    module, codes = read(data, "cuda", dims={"n": 3})
    assert not codes and "cusolver" in targets_in(module) and "lapack" not in targets_in(module)


def test_the_random_generator_shows_which_platform_is_the_cpu(read):
    data = exported(lambda key: marked(jax.random.uniform(key)), jax.random.key(0), platforms=("cuda", "cpu"))
    module, codes = read(data)
    assert not codes and 1 <= outputs_of(module, np.zeros(2, "u4"))[0] < 2


def test_an_order_that_cannot_be_told_is_said_to_be_assumed_unless_it_does_not_matter(read):
    data = exported(marked, W, platforms=("cpu", "cuda"))
    for backend, value in (("cpu", 2), ("cuda", 21)):
        module, codes = read(data, backend)
        assert codes == {"platform_assumed"} and outputs_of(module, W)[0][0] == value
    module, codes = read(exported(jnp.sin, W, platforms=("cuda", "cpu")))
    assert not codes and len(module.structure.arguments) == 1
    with pytest.raises(Failure, match="exported for 2 platforms, not for cpu,cuda,tpu"):
        read(data, platforms=("cpu", "cuda", "tpu"))


def test_an_export_that_lacks_the_backend_is_refused(read):
    with pytest.raises(Failure, match="exported for cuda, cpu, and not for tpu"):
        read(SERIALIZED.read_bytes(), "tpu")
    with pytest.raises(Failure, match="exported for rocm, cuda, and not for cpu"):
        read(exported(jnp.linalg.qr, SQUARE, platforms=("rocm", "cuda")))


def test_a_function_that_calls_an_export_loses_its_other_platforms_and_open_shapes(read):
    inner = export.export(jax.jit(jnp.linalg.cholesky), platforms=("cuda", "cpu"))(*shaped("n, n"))
    module, codes = read(jax.jit(inner.call).trace(SQUARE).lower(lowering_platforms=("cpu",)).as_text())
    assert not codes and outputs_of(module, SQUARE)[0][0, 0] == 2


def test_a_token_may_follow_the_platform_index(read):
    class Ordered(effects.Effect):
        def __eq__(self, other):
            return isinstance(other, Ordered)

        def __hash__(self):
            return 0

    def lowering(context, x):
        context.set_tokens_out(context.tokens_in)
        return [x]

    effects.ordered_effects.add_type(Ordered)
    effects.lowerable_effects.add_type(Ordered)
    ordered = jax.extend.core.Primitive("ordered")
    ordered.def_effectful_abstract_eval(lambda x: (x, {Ordered()}))
    mlir.register_lowering(ordered, lowering)
    data = exported(lambda x: marked(ordered.bind(x)), *shaped("b"), platforms=("cuda", "cpu"))
    module, _ = read(data, arrays=[W], platforms=("cuda", "cpu"))
    assert "constant(1)" in xla.print_hlo(module.parsed) and not module.structure.has("conditional")
    assert [str(leaf) for leaf in module.structure.arguments] == ["token[]", "f32[3]"]


def test_the_portable_form_of_a_serialized_export_keeps_all_that_the_file_said(read):
    portable, _ = portable_form(read(SERIALIZED.read_bytes())[0], Topology(1, 1))
    for backend, value in (("cpu", 4), ("cuda", 103)):
        module, codes = read(portable, backend)
        assert not codes and outputs_of(module, X, W)[0][0] == value and module.kept_arguments == (True, False, True)


def test_a_damaged_serialized_export_gives_a_program_or_an_input_error():
    whole, chance = SERIALIZED.read_bytes(), random.Random(0)
    for _ in range(300):
        data = bytearray(whole[: chance.choice([len(whole), chance.randrange(1, len(whole))])])
        data[chance.randrange(min(len(data), 200))] = chance.randrange(256)
        try:
            assert programs_in(bytes(data), "file", "m")
        except InputError as error:
            assert "file" in str(error)


def test_a_serialized_export_runs_on_all_of_its_functions_arguments(tmp_path):
    ran = run_module(tmp_path, SERIALIZED, inputs=[X, np.zeros(5, "i4"), W])
    assert ran.outputs[0].tolist() == [4, 13] and "platform_assumed" not in ran.codes


def test_symbolic_shapes_come_from_names_or_from_the_inputs(read):
    def joined(x, fixed, y, z):
        return jnp.concatenate([x.ravel(), fixed, y.ravel(), z]), x

    data = exported(joined, *shaped("b, 4", "3", "2*b, c + 1", "floordiv(b*c, 2)"))
    arrays = [np.ones(shape, "f4") for shape in ((2, 4), 3, (4, 4), 3)]
    for said in ({"dims": {"b": 2, "c": 3}}, {"arrays": arrays}):
        module, codes = read(data, **said)
        assert not codes and [each.shape for each in outputs_of(module, *arrays)] == [(30,), (2, 4)]
    assert read(data, dims={"b": 1, "c": 2, "d": 1})[1] == {"dims_unused"}
    with pytest.raises(Failure, match=r"\[b, 4\], \[2\*b, c \+ 1\].* c has no size") as refused:
        read(data, dims={"b": 2})
    assert "--dims=b=2,c=8" in refused.value.remedy
    with pytest.raises(Failure, match=r"args\[2\].shape\[0\] \(= 5\) and the specification '2\*b' \(= 4\)\.$"):
        read(data, arrays=[*arrays[:2], np.ones((5, 4)), arrays[3]])
    with pytest.raises(Failure, match=r"shape \[2, 5\], but m takes tensor<\?x4xf32>"):
        read(data, arrays=[np.ones((2, 5)), *arrays[1:]])


def test_a_dimension_without_a_name_goes_by_its_place(read):
    text = "func.func @main(%x: tensor<2x?xf32>) -> tensor<2x?xf32> {\n  return %x : tensor<2x?xf32>\n}"
    assert str(read(text, dims={"arg0_1": 7})[0].structure.outputs[0]) == "f32[2,7]"


def test_the_sizes_are_a_flag_and_are_recorded(tmp_path):
    ran = run_module(tmp_path, exported(jnp.tanh, *shaped("2*b, 4")), "--dims=b=3")
    assert ran.outputs[0].shape == (6, 4) and ran.benchmark["setup"]["options"] == {"dims": "b=3"}


def with_resource(type, name, resources=""):
    return f"""module {{
  func.func @main() -> tensor<{type}> {{
    %w = stablehlo.constant dense_resource<{name}> : tensor<{type}>
    return %w : tensor<{type}>
  }}
}}
{resources and "{-# dialect_resources: { builtin: { " + resources + " } } #-}"}
"""


@pytest.mark.parametrize(
    ("type", "data", "values"),
    [("2xf32", "0000004000004040", [2, 3]), ("2xbf16", "00404040", [2, 3]), ("3xi1", "010001", [1, 0, 1])],
)
def test_a_resource_is_a_constant_with_its_data(read, type, data, values):
    text = with_resource(type, '"a.b/c"', f'"a.b/c": "0x04000000{data}"')
    for form in (text, text.replace("{ ", "{\n").replace(" #-}", "\n#-}"), stablehlo.to_bytes(xla.parse_mlir(text))):
        module, codes = read(form)
        assert not codes and outputs_of(module)[0].tolist() == values
    with pytest.raises(Failure, match="bytes for the"):
        read(text.replace(data, data * 2))


@pytest.mark.parametrize("element", ["f32", "bf16", "f8E4M3FN", "ui8", "i4", "i1", "complex<f32>"])
def test_an_elided_resource_gets_values_that_differ_and_a_warning(read, element):
    module, codes = read(with_resource(f"8x8x{element}", "__elided__"))
    assert not read(str(module.mlir))[1]
    assert codes == {"elided_constants"} and len(set(outputs_of(module)[0].ravel().tolist())) > 1
