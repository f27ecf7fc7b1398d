import random

import numpy as np
import pytest

from tools.update_schema import SCHEMA_FILE, updated_schema
from xla_bench import InputError
from xla_bench.hlo.messages import HLO
from xla_bench.hlo.packing import pack, unpack
from xla_bench.programs import literals, protos
from xla_bench.worker.wire import read_varint, varint


def test_the_schema_has_every_field_of_the_locked_jaxlib():
    assert SCHEMA_FILE.read_text() == updated_schema(), "run python -m tools.update_schema"


def test_a_text_proto_with_a_field_of_a_newer_xla_names_it_and_the_way_out():
    with pytest.raises(InputError, match=r"(?s)m.pbtxt:2:.*later_field.*binary proto"):
        protos.from_text('name: "m"\nlater_field: 1', "m.pbtxt")


def test_a_binary_proto_keeps_the_fields_that_we_do_not_know():
    module = {"name": b"m", "computations": [{"instructions": [{}]}], "host_program_shape": {}}
    data = HLO.message_type("HloModuleProto")(**module).SerializeToString() + varint(999 << 3) + varint(7)
    assert protos.from_binary(data, "m.pb").module == data


def test_varints_are_read_as_they_are_written():
    rng = random.Random(0)
    for number in (rng.getrandbits(bits) for bits in range(65)):
        assert read_varint(varint(number) + b"\xff") == (number, len(varint(number)))


@pytest.mark.parametrize(("element", "bits"), [("pred", 1), ("u1", 1), ("s2", 2), ("s4", 4), ("u8", 8)])
def test_narrow_elements_share_bytes(element, bits):
    for count in range(20):
        values = np.random.default_rng(count).integers(0, 1 << bits, count, dtype=np.uint8)
        packed = pack(values, element).tobytes()
        assert int.from_bytes(packed, "little") == sum(int(value) << bits * at for at, value in enumerate(values))
        assert unpack(packed + b"\xff", element, count).tolist() == values.tolist()


def test_an_empty_tuple_in_a_recorded_argument_is_no_array():
    parts = [{"element_type": "TUPLE"}, {"element_type": "U8", "dimensions": [2]}]
    head = HLO.message_type("ShapeProto")(element_type="TUPLE", tuple_shapes=parts).SerializeToString()
    (array,) = literals.from_stream(memoryview(len(head).to_bytes(8, "little") + head + b"\x01\x02"))
    assert array.tolist() == [1, 2]
