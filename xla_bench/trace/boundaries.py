"""Finds where a line's events begin, in time that is linear in the line whatever it holds.

Only an event's length says where the next begins, and a step of Python for each is slow. So many walkers, spread over
a block of the line, follow the lengths side by side, each up to where the next one set out. A walker may have set out
from something that only looks like an event, so its trail counts only if the proven chain arrives at its first
position. What no such trail covers is stepped through in Python. No byte is walked twice in either way.
"""

import math

import numpy as np

from xla_bench.trace.arrays import Ints, Mask
from xla_bench.trace.wire import LOOKAHEAD, Wire

_EVENT_TAG = 0x22
_BLOCK_BYTES = 1 << 23
_LEAST_BYTES_FOR_WALKERS = 1 << 15
_SETTLING_HOPS = 32


def split_line(wire: Wire, at: int, end: int) -> tuple[Ints, bytes]:
    """The position of each event's length, and the line without its events."""
    blocks = [np.zeros(0, np.uint32)]
    rest = bytearray()
    while at < end:
        stop = min(at + _BLOCK_BYTES, end)
        stepped: list[int] = []
        walked = blocks[0]
        if stop - at >= _LEAST_BYTES_FOR_WALKERS:
            trails = _walk(wire, at, min(stop, len(wire.data) - LOOKAHEAD))
            proven = []
            for first, last in zip(trails[0].tolist(), trails[-1].tolist(), strict=True):
                if at < first:
                    at = _step(wire, at, first, end, stepped, rest)
                proven.append(at == first and last <= end)
                at = last if proven[-1] else at
            walked = trails[:-1].T[((trails[1:] != trails[:-1]) & proven).T] + 1
        at = _step(wire, at, stop, end, stepped, rest)
        if stepped:
            walked = np.insert(walked, walked.searchsorted(np.array(stepped, walked.dtype)), stepped)
        blocks.append(walked)
    return np.concatenate(blocks, dtype=np.uint32, casting="unsafe"), bytes(rest)


def _step(wire: Wire, at: int, stop: int, end: int, events: list[int], rest: bytearray) -> int:
    """Reads fields until one begins at `stop` or later, and returns where."""
    data = wire.data
    while at < stop:
        if data[at] == _EVENT_TAG and at + 1 < end and (length := data[at + 1]) < 0x80 and at + 2 + length <= end:
            events.append(at + 1)
            at += 2 + length
            continue
        tag, _, after = wire.field(at, end)
        if tag == _EVENT_TAG:
            events.append(wire.varint(at, end)[1])
        else:
            rest += data[at:after]
        at = after
    return at


def _walk(wire: Wire, start: int, stop: int) -> Ints:
    """A column of positions for each walker. One that has arrived, or has met another field, stays where it is."""
    # This spacing balances the cost of a walker against that of a hop.
    at: Ints = np.arange(start, stop, math.isqrt(2 * (stop - start)) | 1)
    # Stats have the same tag as events and end where their event does, so a walker soon falls in with the events.
    for _ in range(_SETTLING_HOPS):
        is_event, size = _hop(wire, at)
        at = np.minimum(at + np.where(is_event, size, 1), stop)
    at = np.sort(np.append(at[wire.octets.take(at) == _EVENT_TAG], start))
    goals = np.append(at[1:], stop)
    trails = [at]
    while True:
        is_event, size = _hop(wire, at)
        is_event &= at < goals
        if not is_event.any():
            return np.array(trails)
        trails.append(at := at + size * is_event)


def _hop(wire: Wire, at: Ints) -> tuple[Mask, Ints]:
    """Whether each position has an event's tag and a length of one or two bytes, and the size of that field."""
    is_event = wire.octets.take(at, mode="clip") == _EVENT_TAG
    length = wire.octets[1:].take(at, mode="clip")
    if length.max() < 0x80:
        return is_event, length + 2
    continues = length >> 7
    upper = wire.octets[2:].take(at, mode="clip") * continues
    return is_event & (upper < 0x80), (upper.astype(np.int16) << 7) + ((length & 0x7F) + continues + 2)
