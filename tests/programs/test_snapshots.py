"""Protos and snapshots, with the literals that XLA's own parser makes of the same values."""

import numpy as np
import pytest
from google.protobuf import text_format

from tests.running import run_module, run_python
from xla_bench.hlo.messages import HLO

pytestmark = pytest.mark.jaxlib

MODULE = """ENTRY main {
  pair = (f32[2,3], bf16[2]) parameter(0)
  small = s4[3] parameter(1)
  ROOT all = ((f32[2,3], bf16[2]), s4[3]) tuple(pair, small)
}"""
VALUES = """ENTRY main {
  a = f32[2,3]{0,1} constant({{1, 2, 3}, {4, 5, 6}})
  b = bf16[2] constant({0.5, -3})
  ROOT c = s4[3] constant({-8, 7, -1})
}"""
EXPECTED = [[[1, 2, 3], [4, 5, 6]], [0.5, -3], [-8, 7, -1]]


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    code = f"""from jaxlib import _hlo
for text in {(MODULE, VALUES)!r}:
    print(_hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto().hex())"""
    lines = run_python(code, tmp_path_factory.mktemp("protos")).split()
    module, values = (HLO.message_type("HloModuleProto").FromString(bytes.fromhex(line)) for line in lines)
    a, b, c = (each.literal for each in values.computations[0].instructions)
    shape = HLO.message_type("ShapeProto")(element_type="TUPLE", tuple_shapes=[a.shape, b.shape])
    return module, [HLO.message_type("LiteralProto")(shape=shape, tuple_literals=[a, b]), c]


def snapshot(module, literals):
    return HLO.message_type("HloSnapshot")(hlo={"hlo_module": module}, arguments=literals).SerializeToString()


def text_snapshot(module, literals):
    message = HLO.message_type("HloUnoptimizedSnapshot")(hlo_module=module, partitions=[{"arguments": literals}])
    return ("# a comment\n" + text_format.MessageToString(message)).replace("\n", "\r\n").encode("utf-16")


def streamed_snapshot(module, literals):
    """As XLA's SerializeHloUnoptimizedSnapshot lays it out."""
    elements = [np.array([1, 4, 2, 5, 3, 6], "<f4").tobytes() + b"\x00\x3f\x40\xc0", b"\x78\x0f"]
    shapes = [literal.shape.SerializeToString() for literal in literals]
    blobs = [len(shape).to_bytes(8, "little") + shape + data for shape, data in zip(shapes, elements, strict=True)]
    partition = {"arguments_descriptors": [{"argument_size_bytes": len(blob)} for blob in blobs]}
    head = HLO.message_type("HloUnoptimizedSnapshot")(hlo_module=module, partitions=[partition]).SerializeToString()
    assert 128 <= len(head) < 128**2
    return bytes([len(head) % 128 + 128, len(head) // 128]) + head + b"".join(blobs)


@pytest.mark.parametrize("write", [snapshot, text_snapshot, streamed_snapshot])
def test_a_snapshot_runs_on_its_recorded_arguments(tmp_path, parts, write):
    ran = run_module(tmp_path, write(*parts))
    assert [value.tolist() for value in ran.outputs] == EXPECTED
    assert ran.benchmark["setup"]["arguments"] == "recorded"


def test_a_bare_module_proto_runs(tmp_path, parts):
    assert [value.shape for value in run_module(tmp_path, parts[0].SerializeToString()).outputs] == [(2, 3), (2,), (3,)]


@pytest.mark.parametrize(("write", "words"), [(snapshot, "truncated"), (streamed_snapshot, "damaged arguments")])
def test_a_cut_snapshot_is_refused(xla_bench, tmp_path, parts, write, words):
    (tmp_path / "cut.pb").write_bytes(write(*parts)[:-1])
    assert words in xla_bench("run", "cut.pb", status=2).stderr
