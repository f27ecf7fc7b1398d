"""Reading takes work and memory in proportion to the file, however it is encoded."""

import random
import sys
import tracemalloc
from typing import NamedTuple

import pytest

from tests.trace.test_reader import DECOY, LABELS, NUMBERS, by_columns, by_protobuf, random_event, space_of
from tests.trace.xspaces import field, varint
from xla_bench.trace import boundaries
from xla_bench.trace.xspace import parse_xspace


def head(rng, tags=(0x08, 0x10, 0x18)):
    bits = {0x08: 12, 0x10: 44, 0x18: 22}
    return b"".join(bytes([tag]) + varint(rng.getrandbits(bits[tag])) for tag in tags)


def stat(key, value):
    return field(4, b"\x08" + varint(key) + value)


def event(*parts):
    return field(4, b"".join(parts))


# Each makes some fields of a line. Walkers and whole columns deal with the first kinds, and Python with the others.
COLUMNAR = {
    "the Python tracer's": lambda rng: event(head(rng)),
    "fields absent": lambda rng: event(head(rng, [tag for tag in (0x08, 0x10, 0x18) if rng.random() < 0.6])),
    "a kernel's": lambda rng: event(head(rng), stat(3, b"\x18" + varint(rng.getrandbits(20))), stat(1, b"\x38\x02")),
}
ENCODINGS = COLUMNAR | {
    "empty events": lambda rng: event() * 9,
    "another order": lambda rng: event(stat(1, b"\x38\x02"), head(rng, (0x18, 0x10, 0x08))),
    "other fields between events": lambda rng: event(head(rng)) + b"\x48\x22",
    "padded lengths": lambda rng: b"\x22\x84\x80\x00\x08\x01\x10\x01" * 3,
    "long stats": lambda rng: event(head(rng), stat(1, field(5, rng.randbytes(rng.choice([9, 99, 999, 17_000]))))),
    "many stats": lambda rng: event(head(rng), stat(3, b"\x20\x01") * rng.randrange(100)),
    "texts that look like events": lambda rng: event(head(rng), stat(2, field(5, DECOY * rng.randrange(200)))),
    "nothing but tags": lambda rng: event(head(rng), stat(34, field(6, b"\x22" * rng.randrange(2000)))),
    "every kind of value": lambda rng: field(4, random_event(rng)),
}


def filled(make, size, rng):
    data = bytearray()
    while len(data) < size:
        data += make(rng)
    return bytes(data)


def metadata(rng):
    return field(4, b"\x08" + varint(rng.getrandbits(40)) + field(2, field(2, DECOY * rng.randrange(20))))


def one_line(make):
    return lambda size, rng: space_of([filled(make, size, rng)])


SPACES = {name: one_line(make) for name, make in ENCODINGS.items()} | {
    "many short lines": lambda size, rng: space_of([event(head(rng)) * 3 for _ in range(size // 50)]),
    "many planes": lambda size, rng: filled(lambda rng: space_of([event(head(rng)) * 60]), size, rng),
    "huge metadata": lambda size, rng: field(1, filled(metadata, size, rng) + field(3, event(head(rng)) * 900)),
}


class Work(NamedTuple):
    """For each byte of the file."""

    calls: float
    allocated: float  # which stands for numpy's work, since nearly every operation makes an array
    peak: float


def work_of(data):
    calls = allocated = peak = held = 0

    def count(_frame, event, _argument):
        nonlocal calls, allocated, peak, held
        now, most = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        calls, allocated, peak, held = calls + event.endswith("call"), allocated + most - held, max(peak, most), now

    tracemalloc.start()
    sys.setprofile(count)
    try:
        for plane in parse_xspace(data).planes:
            plane.events(plane.lines, LABELS, NUMBERS)
    finally:
        sys.setprofile(None)
        tracemalloc.stop()
    return Work(calls / len(data), allocated / len(data), peak / len(data))


@pytest.mark.parametrize("kind", SPACES)
def test_work_and_memory_grow_no_faster_than_the_file(kind):
    by_columns(space_of([event()]))  # builds the schema
    small, large = (work_of(SPACES[kind](size, random.Random(0))) for size in (10_000, 60_000))
    assert all(more <= 1.25 * less for less, more in zip(small, large, strict=True)), (small, large)
    # A scan that advances only a little is linear too, with a huge factor.
    assert large.calls < 4 and large.allocated < 1000 and large.peak < 100, large


@pytest.mark.parametrize("kind", COLUMNAR)
def test_the_profilers_events_take_no_step_of_python_each(kind):
    rng = random.Random(0)
    # With few distinct names, as in a real trace.
    events = b"".join(COLUMNAR[kind](rng) for _ in range(200))
    small, large = (work_of(space_of([events * repeats])) for repeats in (20, 150))
    assert large.calls * len(events) / 200 < 0.3
    assert large.allocated <= 1.1 * small.allocated


@pytest.mark.parametrize("seed", range(4))
def test_any_mixture_reads_as_protobuf_reads_it_across_blocks(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(boundaries, "_BLOCK_BYTES", rng.randrange(9000, 40_000))
    monkeypatch.setattr(boundaries, "_FEWEST_WALKERS", rng.choice([1, 32]))
    makers = list(ENCODINGS.values())
    stretches = [filled(make, rng.randrange(6000), rng) for make in rng.sample(makers * 2, 2 * len(makers))]
    data = space_of([b"".join(stretches[start::3]) for start in range(3)])
    assert by_columns(data) == by_protobuf(data)
