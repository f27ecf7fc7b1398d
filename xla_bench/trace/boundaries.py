"""Finds where a line's events begin, in time that is linear in the file whatever it holds.

Only an event's length says where the next begins, and a step of Python for each is slow. So many walkers, spread over
a block of the file, follow the lengths side by side, each up to where the next one set out. A walker may have set out
from something that only looks like an event, so its trail counts only if the line's own chain of fields arrives at its
first position. What no such trail covers is stepped through in Python. No byte is walked twice in either way.
"""

import array
import bisect
import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xla_bench.trace.arrays import Ints, Mask
from xla_bench.trace.wire import Wire

EVENT_TAG = 0x22
_BLOCK_BYTES = 1 << 24
_LEAST_LINE_BYTES = 1 << 13
_SEARCHING_HOPS, _SETTLING_HOPS = 22, 10
_FEWEST_WALKERS = 32


@dataclasses.dataclass(frozen=True)
class _Trails:
    firsts: list[int]  # where each walker set out, ascending
    lasts: list[int]
    events: NDArray[np.uint32]  # the position of each length that they passed, ascending
    bounds: list[int]  # where each walker's part of `events` begins, and the last one's ends


class EventFinder:
    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self._blocks: dict[int, _Trails] = {}

    def split_line(self, start: int, end: int) -> tuple[Ints, bytes]:
        """The position of each event's length, and the line without its events."""
        chain = _Chain(self.wire, start, end)
        for block in range(start // _BLOCK_BYTES, end // _BLOCK_BYTES + 1) if end - start >= _LEAST_LINE_BYTES else ():
            if block not in self._blocks:
                self._blocks[block] = _walk(self.wire, block * _BLOCK_BYTES)
            chain.follow(self._blocks[block])
        chain.step_to(end)
        return np.asarray(chain.events), bytes(chain.rest)


class _Chain:
    """A line's fields, from its start up to `at`."""

    def __init__(self, wire: Wire, at: int, end: int) -> None:
        self.wire, self.at, self.end = wire, at, end
        self.events = array.array("I")
        self.rest = bytearray()

    def follow(self, trails: _Trails) -> None:
        events = trails.events.data
        for index in range(bisect.bisect_left(trails.firsts, self.at), bisect.bisect_left(trails.firsts, self.end)):
            if self.at < (first := trails.firsts[index]):
                self.step_to(first)
            if self.at == first and trails.lasts[index] <= self.end:
                self.events.frombytes(events[trails.bounds[index] : trails.bounds[index + 1]].cast("B"))
                self.at = trails.lasts[index]

    def step_to(self, stop: int) -> None:
        at = self.at
        for tag, start, after in self.wire.fields(at, stop, self.end):
            if tag == EVENT_TAG:
                self.events.append(at + 1 if start == at + 2 else self.wire.varint(at, self.end)[1])
            else:
                self.rest += self.wire.data[at:after]
            at = after
        self.at = at


def _walk(wire: Wire, start: int) -> _Trails:
    stop = min(start + _BLOCK_BYTES, len(wire.data))
    at = _starting_points(wire, start, stop)
    firsts, lasts, goals = at.copy(), at.copy(), np.append(at, stop)[1:]
    walkers, passed = np.arange(len(at)), [np.zeros(0, np.uint32)]
    while len(walkers) >= _FEWEST_WALKERS:
        moves, size = _hop(wire, at)
        moves &= at < goals
        if not moves.all():
            lasts[walkers] = at
            walkers, at, goals, size = walkers[moves], at[moves], goals[moves], size[moves]
        passed.append(at.astype(np.uint32))
        at += size
    lasts[walkers] = at
    events = np.concatenate(passed)
    events.sort()
    bounds = [*events.searchsorted(firsts.astype(np.uint32)).tolist(), len(events)]
    return _Trails(firsts.tolist(), lasts.tolist(), events + 1, bounds)


def _starting_points(wire: Wire, start: int, stop: int) -> Ints:
    """Positions that are probably those of events. Their spacing balances the cost of a walker against a hop's."""
    at: Ints = np.arange(start, stop, math.isqrt((stop - start) // 2) | 1)
    for _ in range(_SEARCHING_HOPS):
        is_event, size = _hop(wire, at)
        at += np.where(is_event, size, 1)
    # Stats have the same tag as events and end where their event does, so a walker among them comes to an event.
    for _ in range(_SETTLING_HOPS):
        is_event, size = _hop(wire, at)
        at = (at + size)[is_event]
    return np.sort(at[at < stop])


def _hop(wire: Wire, at: Ints) -> tuple[Mask, NDArray[Any]]:
    """Whether each position has an event's tag and a length of one or two bytes, and the size of that field."""
    is_event = wire.octets.take(at, mode="clip") == EVENT_TAG
    length = wire.octets[1:].take(at, mode="clip")
    if length.max(initial=0) < 0x80:
        return is_event, length + 2
    continues = length >> 7
    upper = wire.octets[2:].take(at, mode="clip") * continues
    return is_event & (upper < 0x80), (upper.astype(np.int16) << 7) + ((length & 0x7F) + continues + 2)
