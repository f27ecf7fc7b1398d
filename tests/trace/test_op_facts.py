import random

import pytest

from tests.trace.xspaces import module_proto
from xla_bench.devices.device_specs import SPECS, find_spec
from xla_bench.hlo.graph import read_graph
from xla_bench.hlo.kernels import list_kernels
from xla_bench.hlo.op_facts import Describer
from xla_bench.hlo.roofline import roofline

ADD = "add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"


def facts(text, name="op"):
    return Describer(read_graph(module_proto(text))).facts(name)


def fused(body, size=64, name="op", before=""):
    return facts(
        f"""HloModule m
        {before}
        body_{name} {{ p = f32[{size}] parameter(0)  {body} }}
        ENTRY main {{ x = f32[{size}] parameter(0)
                      ROOT {name} = f32[64] fusion(x), kind=kLoop, calls=body_{name} }}""",
        name,
    )


@pytest.mark.jaxlib
def test_a_fingerprint_follows_what_an_op_computes_and_not_its_numbering():
    scaled = "k = f32[] constant(2)  w = f32[64] broadcast(k), dimensions={}  ROOT r = f32[64] multiply(p, w)"
    renamed = scaled.replace("k", "k.7").replace("ROOT r", "ROOT r.9")
    assert fused(scaled).fingerprint == fused(renamed, name="fusion.31", before=ADD).fingerprint
    variants = [scaled, scaled.replace("(2)", "(3)"), scaled.replace("multiply", "divide")]
    slices = [
        fused(f"ROOT r = f32[64] slice(p), slice={{[{at}:{at + 64}]}}", size)
        for at, size in ((0, 99), (1, 99), (0, 98))
    ]
    assert len({op.fingerprint for op in [*map(fused, variants), *slices]}) == 6


def test_a_fusion_reads_only_the_slice_that_it_takes():
    assert fused("ROOT r = f32[64] slice(p), slice={[0:64]}", size=10_000).bytes_accessed == 2 * 64 * 4


def test_an_update_in_place_moves_only_the_update():
    text = """HloModule m
    body { a = f32[9000] parameter(0)  u = f32[10] parameter(1)  i = s32[] parameter(2)
           ROOT r = f32[9000] dynamic-update-slice(a, u, i) }
    ENTRY main { x = f32[9000] parameter(0)  y = f32[10] parameter(1)  n = s32[] parameter(2)
                 ROOT op = f32[9000] fusion(x, y, n), kind=kLoop, calls=body }"""
    assert facts(text).bytes_accessed == 40 + 4 + 40


def test_a_fused_collective_is_one_in_a_trace_as_in_a_compile():
    text = f"""HloModule m\n{ADD}
    body {{ p = f32[16] parameter(0)  s = f32[8] slice(p), slice={{[0:8]}}
            ROOT r = f32[2] reduce-scatter(s), dimensions={{0}}, replica_groups={{{{0,1,2,3}}}}, to_apply=add }}
    ENTRY main {{ x = f32[16] parameter(0)  ROOT op = f32[2] fusion(x), kind=kCustom, calls=body }}"""
    (kernel,) = list_kernels(read_graph(module_proto(text)))
    assert (kernel.kind, kernel.facts.category) == ("collective", "reduce-scatter")
    assert (kernel.facts.payload_bytes, kernel.facts.group_size) == (32, 4)


def test_an_op_that_launches_nothing_moves_no_bytes():
    assert facts("ENTRY main { x = f32[8] parameter(0)  ROOT op = f32[8] opt-barrier(x) }").bytes_accessed == 0


@pytest.mark.parametrize(
    ("flops", "peak", "least_time", "bound_by"),
    [(8, 2, 4, "compute"), (2, 2, 3, "memory"), (0, None, 3, "memory"), (None, 2, 3, None), (8, None, 3, None)],
)
def test_the_roofline_names_a_bound_only_if_it_knows_both_times(flops, peak, least_time, bound_by):
    model = roofline(flops, 30, peak, 10)
    assert (model.least_time, model.bound_by) == (least_time, bound_by)


def test_an_unknown_custom_call_has_unknown_flops():
    text = (
        'HloModule m\nENTRY main { x = f32[8] parameter(0)  ROOT op = f32[8] custom-call(x), custom_call_target="f" }'
    )
    assert (facts(text).flops, facts(text).bytes_accessed) == (None, 64)


@pytest.mark.jaxlib
def test_flops_equal_those_of_xlas_cost_analysis():
    import jax
    import jax.numpy as jnp

    def convolution(rng):
        stride, holes, dilation, *padding = (rng.randint(1, 4) for _ in range(5))
        groups = rng.choice([1, 2])
        shapes = [(2, 4, rng.randint(12, 20)), (6, 4 // groups, rng.randint(1, 3))]
        options = {"lhs_dilation": [holes], "rhs_dilation": [dilation], "feature_group_count": groups}
        edges = [(padding[0] - 2, padding[1])]
        return lambda x, k: jax.lax.conv_general_dilated(x, k, [stride], edges, **options), shapes

    rng = random.Random(0)
    cases = [(lambda x, y: jnp.einsum("bij,bjk->bik", x, y), [(2, 3, 5), (2, 5, 7)]), (lambda x: x.sum(0), [(9, 4)])]
    for function, shapes in [*cases, *(convolution(rng) for _ in range(25))]:
        lowered = jax.jit(function).lower(*(jax.ShapeDtypeStruct(shape, "float32") for shape in shapes))
        graph = read_graph(lowered.compiler_ir("hlo").as_serialized_hlo_module_proto())
        ours = max(Describer(graph).facts(name).flops or 0 for name in graph.places)
        assert ours == lowered.cost_analysis().get("flops", 0)


@pytest.mark.parametrize(
    ("instruction", "payload", "size"),
    [
        ("f32[64] all-gather(x), dimensions={0}, replica_groups=[2,4]<=[8]", 256, 4),
        ("(f32[16], f32[32]) all-gather-start(x), dimensions={0}, replica_groups={{0,1}}", 128, 2),
        ("f32[2] reduce-scatter(x), dimensions={0}, replica_groups=[1,8]<=[8], to_apply=add", 64, 8),
        ("f32[16] collective-permute(x), source_target_pairs={{0,1}}", 64, None),
    ],
)
def test_a_collectives_size_is_the_larger_of_its_input_and_output(instruction, payload, size):
    op = facts(f"HloModule m\n{ADD}\nENTRY main {{ x = f32[16] parameter(0)  ROOT op = {instruction} }}")
    assert (op.payload_bytes, op.group_size) == (payload, size)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("NVIDIA H100 80GB HBM3", "h100"),
        ("NVIDIA H100 PCIe", "h100_pcie"),
        ("NVIDIA A100-SXM4-40GB", "a100_40gb"),
        ("NVIDIA A100 80GB PCIe", "a100_pcie"),
        ("a100_sxm_80", "a100"),
        ("AMD Instinct MI300X OAM", "mi300x"),
        ("TPU v5 lite", "tpu_v5e"),
        ("TPU v5", "tpu_v5p"),
        ("TPU v6 Lite", "tpu_v6e"),
        ("NVIDIA A100-SXM4-80GB MIG 1g.10gb", None),
        ("NVIDIA RTX A1000", None),
        ("Intel Xeon CPU E5-2690 v4", None),
    ],
)
def test_a_device_is_found_by_its_drivers_name(name, key):
    assert find_spec(name) is SPECS.get(key)


def test_every_device_is_found_by_its_own_names():
    assert all(find_spec(spec.key) is spec and find_spec(spec.name) is spec for spec in SPECS.values())


def test_a_peak_depends_on_the_type_and_the_unit():
    h100 = SPECS["h100"]
    peaks = [h100.peak_flops("f32"), h100.peak_flops("f8e4m3fn"), h100.peak_flops("bf16", matrix=False)]
    assert peaks == pytest.approx([494.7e12, 1978.9e12, 67e12])
    assert SPECS["a100"].peak_flops("f8e5m2") is None
