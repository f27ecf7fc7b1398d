"""The text parser, against the proto that XLA makes of the same module."""

import itertools
import random

import pytest
from jaxlib import _hlo

from xla_bench.hlo.graph import read_graph
from xla_bench.hlo.proto_shapes import byte_size, shape_text
from xla_bench.hlo.shapes import leaves_of, without_layouts
from xla_bench.hlo.text import read_instruction, read_module
from xla_bench.programs.loading import load_programs
from xla_bench.verdicts.hlo_diff import diff_hlo

ELEMENTS = ("pred", "s4", "u8", "s32", "bf16", "f8e4m3fn", "f4e2m1fn", "f32", "f64", "c64")
ATTRIBUTES = (
    "",
    r', metadata={op_name="jit(f)/a, b) \"{\" %c = f32[] add("}',
    ', backend_config={"a":{"b":["}", "calls=x"]},\n  "c":{\n"d":1\n}\n}',
    ', frontend_attributes={key="(,"}, sharding={replicated}',
)
CONSTANTS = ("c64[2] constant({(1, 2), (3, nan)})", "(f32[], s32[1]) constant((1.5, {2}))", "f32[] constant(-inf)")


def random_shape(rng, depth=0):
    if depth < 2 and rng.random() < 0.3:
        return f"({', '.join(random_shape(rng, depth + 1) for _ in range(rng.choice([0, 1, 2, 7])))})"
    if rng.random() < 0.1:
        return "token[]"
    dims = [rng.randint(0, 9) for _ in range(rng.randint(0, 3))]
    order = ",".join(map(str, rng.sample(range(len(dims)), len(dims))))
    details = rng.choice(["", ":T(8,128)(2,1)", ":S(5)"]) if dims else ""
    return f"{rng.choice(ELEMENTS)}[{','.join(map(str, dims))}]{{{order}{details}}}".removesuffix("{}")


def random_module(seed):
    rng, bodies = random.Random(seed), []
    for number in range(3):
        names, lines = [f"p.{number}"], [f"p.{number} = {random_shape(rng)} parameter(0)"]
        for at in range(rng.randint(0, 6)):
            call = f"{random_shape(rng)} custom-call({', '.join(rng.choices(names, k=rng.randint(0, 7)))})"
            call += ', custom_call_target="a(b"' + rng.choice(ATTRIBUTES)
            if number and rng.random() < 0.5:
                call += f", called_computations={{{', '.join(f'body-{each}' for each in range(number))}}}"
            names.append(f"{rng.choice(['add', 'ROOT_x', 'all-reduce', 'f32_'])}.{number}.{at}")
            lines.append(f"{names[-1]} = {rng.choice([call, call, rng.choice(CONSTANTS)])}")
        root = rng.randrange(len(lines))
        lines[root] = f"ROOT {lines[root]}"
        bodies.append(f"{'ENTRY ' * (number == 2)}body-{number} {{\n" + "\n".join(lines) + "\n}")
    return "\n".join(["HloModule m", *bodies])


def printed(parsed, percent=True, operand_shapes=False):
    options = _hlo.HloPrintOptions()
    options.print_percent, options.print_operand_shape, options.print_large_constants = percent, operand_shapes, True
    return parsed.to_string(options)


def structure_of_text(module):
    def fields(each):
        shape = without_layouts(each.shape).replace("<=", "")
        return shape, sum(leaf.bytes for leaf in each.leaves), each.operands, sorted(each.called)

    return {
        (body.name, body.root_name, body is module.entry): {
            name: fields(each) for name, each in body.instructions.items()
        }
        for body in module.computations.values()
    }


def structure_of_proto(graph):
    def fields(node, body):
        operands = [operand.name.decode() for operand in body.operands(node)]
        called = sorted(each.proto.name.decode() for each in graph.called(node))
        return shape_text(node.shape), byte_size(node.shape), operands, called

    return {
        (body.proto.name.decode(), body.root.name.decode(), body is graph.entry): {
            node.name.decode(): fields(node, body) for node in body.nodes.values()
        }
        for body in graph.computations.values()
    }


def check_against_xla(parsed, print_options):
    expected = structure_of_proto(read_graph(parsed.as_serialized_hlo_module_proto()))
    texts = [printed(parsed, *options) for options in print_options]
    for text in texts:
        assert structure_of_text(read_module(text)) == expected
    assert diff_hlo(texts[0], texts[-1]) == ""


@pytest.mark.jaxlib
def test_any_module_reads_as_its_proto_under_any_print_options_and_prints_back():
    for seed in range(60):
        parsed = _hlo.hlo_module_from_text(random_module(seed))
        check_against_xla(parsed, list(itertools.product([True, False], repeat=2)))
        again = _hlo.hlo_module_from_text(str(read_module(printed(parsed))))
        assert diff_hlo(printed(parsed), printed(again)) == "", seed


@pytest.mark.jaxlib
def test_the_corpus_reads_as_its_protos(corpus):
    files = {*corpus.glob("hlo/*.hlo"), *corpus.glob("large/hlo_llama3_8b*")}
    programs = load_programs(sorted(files - {*corpus.glob("hlo/topk*")}))  # jax 0.10.2 cannot read that one
    assert len(programs) > 30
    for program in programs:
        check_against_xla(_hlo.hlo_module_from_text(program.data.decode()), [(True, False), (False, True)])


def test_damaged_text_is_read_and_compared_without_an_error():
    for seed in range(300):
        rng, text = random.Random(seed), random_module(seed % 20)
        damaged = list(text[: rng.randrange(len(text) // 2, len(text))])
        for _ in range(rng.randint(0, 30)):
            damaged[rng.randrange(len(damaged))] = rng.choice(["", *'(){}[]",%=\n /*'])
        module = read_module("".join(damaged))
        assert all(leaf.bytes >= 0 for each in module.instructions() for leaf in each.leaves)
        assert diff_hlo("".join(damaged), "".join(damaged)) == ""


def test_a_tpu_event_keeps_its_operands_whose_layouts_have_parentheses():
    line = "%f.1 = bf16[8]{0:T(256)S(1)} fusion(f32[8]{0:T(256)} %a, (s32[], u8[2]{0}) %b.2), kind=kLoop, calls=%c"
    whole, cut = read_instruction(line), read_instruction(line[: line.index(", (s32")])
    assert (whole.operands, whole.called, cut.operands) == (["a", "b.2"], ["c"], ["a"])


@pytest.mark.parametrize(
    ("shape", "size"),
    [("pred[9]", 9), ("s4[3]", 2), ("f8e4m3b11fnuz[3]", 3), ("c128[1]", 16), ("token[]", 0), ("opaque[]", 0)],
)
def test_an_array_has_its_size_in_memory(shape, size):
    assert leaves_of(shape)[0].bytes == size
