"""The column decoder, held against a plain protobuf parse."""

import io
import random

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.trace.examples import training_trace
from tests.trace.xspaces import XEvent, XSpace, field, varint
from xla_bench.reports.perfetto import write_perfetto
from xla_bench.system.errors import InputError
from xla_bench.trace import decode
from xla_bench.trace.analysis import Query, analyze_trace, groupings
from xla_bench.trace.arrays import ABSENT, factorize, nesting_order
from xla_bench.trace.load import load_trace
from xla_bench.trace.selection import select
from xla_bench.trace.wire import DamagedError
from xla_bench.trace.xspace import parse_xspace

STAT_NAMES = {
    0: "zero",
    1: "label",
    2: "other label",
    3: "number",
    34: "ignored",
    300: "far label",
    2**40: "far number",
}
LABELS, NUMBERS = ["zero", "label", "other label", "far label"], ["number", "far number"]
SEEDED = settings(max_examples=120, derandomize=True, deadline=None, database=None)
# Looks like the start of an event, to mislead the search for them.
DECOY = b"\x22\x04\x08\x01\x10\x01"


def signed(number):
    return (number + 2**63) % 2**64 - 2**63


def by_protobuf(data):
    found = []
    for plane in XSpace.FromString(data).planes:
        names = {entry.key: entry.value.name.decode(errors="replace") for entry in plane.stat_metadata}
        for line in plane.lines:
            events = [plain_event(event, names) for event in line.events]
            found.append((plane.name.decode(errors="replace"), line.timestamp_ns, events))
    return found


def plain_event(event, names):
    labels, numbers = {}, {}
    for stat in event.stats:
        name, kind = names.get(stat.metadata_id), stat.WhichOneof("value")
        value = getattr(stat, kind) if kind else None
        if kind and name in LABELS:
            value = value.decode(errors="replace") if kind == "str_value" else value
            labels[name] = repr(names.get(signed(value), "") if kind == "ref_value" else value)
        elif kind and name in NUMBERS:
            numbers[name] = signed(value) if kind in ("int64_value", "uint64_value") else ABSENT
    offset = ABSENT if event.HasField("num_occurrences") else event.offset_ps
    return event.metadata_id, offset, event.duration_ps, labels, [numbers.get(name, ABSENT) for name in NUMBERS]


def by_columns(data):
    found = []
    for plane in parse_xspace(data).planes:
        columns = plane.events(plane.lines, LABELS, NUMBERS)
        events = iter(
            (
                columns.signatures[code].metadata_id,
                columns.offset_ps[row],
                columns.duration_ps[row],
                {name: repr(value) for name, value in columns.signatures[code].labels.items()},
                [columns.numbers[name][row] if name in columns.numbers else ABSENT for name in NUMBERS],
            )
            for row, code in enumerate(columns.signature)
        )
        found += [(plane.name, line.timestamp_ns, [next(events) for _ in line.starts]) for line in plane.lines]
    return found


def space_of(lines):
    """From each line's serialized fields."""
    names = b"".join(
        field(5, b"\x08" + varint(key) + field(2, field(2, name.encode()))) for key, name in STAT_NAMES.items()
    )
    return field(1, field(2, b"plane") + b"".join(field(3, line) for line in lines) + names)


def random_event(rng):
    def number():
        return signed(rng.getrandbits(rng.choice([0, 3, 7, 8, 14, 15, 28, 29, 49, 56, 57, 63, 64])))

    def text():
        return rng.choice([b"", b"fusion", b"12345678", b"123456789", b"a\0", b"a", b"\xff", DECOY * 3, b"long" * 40])

    values = {"double_value": rng.random, "int64_value": number, "uint64_value": lambda: number() % 2**64}
    values |= {"str_value": text, "bytes_value": text, "ref_value": lambda: rng.choice([*STAT_NAMES, 99])}
    event = XEvent(
        metadata_id=rng.choice([0, 1, 0x22, 200, 70_000, number()]), offset_ps=number(), duration_ps=number()
    )
    for kind in rng.choices(list(values), k=rng.randrange(6)):
        event.stats.add(metadata_id=rng.choice(list(STAT_NAMES)), **{kind: values[kind]()})
    return event.SerializeToString()


integers = st.one_of(st.integers(0, 300), st.integers(-(2**63), 2**63 - 1))
varint_field = st.builds(
    lambda tag, value: varint(tag << 3) + varint(value), st.sampled_from([1, 2, 3, 5, 99]), integers
)
stat_value = st.one_of(
    st.just(b""),
    st.builds(lambda tag, value: varint(tag << 3) + varint(value), st.sampled_from([3, 4, 7, 12]), integers),
    st.binary(min_size=8, max_size=8).map(b"\x11".__add__),
    st.builds(field, st.sampled_from([5, 6, 13]), st.one_of(st.binary(max_size=20), st.just(DECOY * 400))),
)
stat_field = st.builds(
    lambda key, values: field(4, b"\x08" + varint(key) + b"".join(values)),
    st.sampled_from(list(STAT_NAMES)),
    st.lists(stat_value, min_size=1, max_size=2),
)
event_field = st.lists(st.one_of(varint_field, stat_field), max_size=6).map(lambda fields: field(4, b"".join(fields)))
line_fields = st.lists(st.one_of(event_field, event_field, varint_field, st.just(field(77, DECOY))), max_size=8)


@SEEDED
@given(st.lists(line_fields.map(b"".join), max_size=3))
def test_fields_in_any_order_and_unknown_ones_read_as_protobuf_reads_them(lines):
    data = space_of(lines)
    assert by_columns(data) == by_protobuf(data)


@pytest.mark.parametrize("seed", range(3))
def test_long_lines_of_every_kind_of_value_read_as_protobuf_reads_them(seed, monkeypatch):
    monkeypatch.setattr(decode, "_CHUNK_EVENTS", 1000)
    rng = random.Random(seed)
    data = space_of([b"".join(field(4, random_event(rng)) for _ in range(count)) for count in (5000, 0, 1, 300)])
    assert by_columns(data) == by_protobuf(data)


def test_an_event_with_thousands_of_stats_is_read():
    event = XEvent(metadata_id=1, offset_ps=5, stats=[{"metadata_id": 3, "int64_value": n} for n in range(5000)])
    data = space_of([field(4, event.SerializeToString())])
    assert by_columns(data) == by_protobuf(data)


def test_the_profilers_own_events_never_take_the_slow_road(corpus, monkeypatch):
    monkeypatch.setattr(decode._Chunk, "_read_with_protobuf", lambda *_: pytest.fail("an event went to protobuf"))
    for path in (corpus / "traces").glob("*.xplane.pb"):
        assert load_trace([path]).hosts


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 3])):
        at = rng.randrange(len(data))
        harm = rng.choice([bytes([data[at] ^ 1 << rng.randrange(8)])] * 6 + [rng.randbytes(1), b"\xff", b"", b"\0\0"])
        data[at : at + 1] = harm
    return bytes(data)


def test_a_damaged_trace_is_refused_or_reads_as_protobuf_reads_it():
    rng, agreed, refused = random.Random(0), 0, 0
    for _ in range(500):
        data = damaged(space_of([b"".join(field(4, random_event(rng)) for _ in range(8))]), rng)
        try:
            ours = by_columns(data)
        except (DamagedError, DecodeError):
            refused += 1
            with pytest.raises(DecodeError):
                XSpace.FromString(data)
            continue
        try:
            theirs = by_protobuf(data)
        except DecodeError:  # the damage is in a part that we pass over
            continue
        assert ours == theirs
        agreed += 1
    assert min(agreed, refused) > 50


def test_a_damaged_trace_gives_tables_or_an_error_that_names_it(tmp_path):
    rng, path, outcomes = random.Random(0), tmp_path / "t.xplane.pb", set()
    whole = training_trace().proto.SerializeToString()
    for _ in range(200):
        path.write_bytes(damaged(whole, rng))
        try:
            selection = select(load_trace([path]), (None, None), None)
        except InputError as error:
            outcomes.add(str(error).startswith(str(path)))
        else:
            write_perfetto({"t": selection}, io.StringIO())
            outcomes.add(analyze_trace("t", selection, Query(groupings(["all"]))).status)
    assert outcomes == {True, "ok"}


@SEEDED
@given(st.lists(st.tuples(st.integers(0, 40), st.sampled_from([0, 1, -(2**63), 2**62]))))
def test_rows_share_a_code_exactly_when_they_are_equal(pairs):
    codes, examples = factorize([np.array([pair[part] for pair in pairs], np.int64) for part in (0, 1)])
    assert [pairs[examples[code]] for code in codes] == pairs
    assert len(examples) == len(set(pairs))


def test_events_that_start_together_are_ordered_longest_first():
    start, end = np.random.default_rng(0).integers(0, [[300], [5]], (2, 400))
    assert nesting_order(start, end).tolist() == np.lexsort((-end, start)).tolist()


def test_lines_derived_from_a_gpus_streams_are_not_decoded(tmp_path):
    space = training_trace()
    derived = field(3, field(2, b"TensorFlow Ops") + field(4, b"") + b"\x22\xff damaged")
    stream = field(3, field(2, b"Stream #1") + field(4, XEvent(offset_ps=1, duration_ps=5).SerializeToString()))
    path = tmp_path / "t.xplane.pb"
    path.write_bytes(space.proto.SerializeToString() + field(1, field(2, b"/device:GPU:7") + derived + stream))
    assert [len(device.events) for device in load_trace([path]).devices] == [10, 10, 1]


def test_a_large_file_is_read_and_refused_as_a_small_one_is(tmp_path):
    path, space = tmp_path / "t.xplane.pb", training_trace()
    space.plane("padding", filler=bytes(3_000_000))
    assert [len(device.events) for device in load_trace([space.write(path)]).devices] == [10, 10]
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="truncated trace"):
        load_trace([path])
