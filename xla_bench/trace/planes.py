"""A plane's events, placed on the trace's clock."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from xla_bench.trace.arrays import ABSENT, Ints, Mask
from xla_bench.trace.decode import Signature
from xla_bench.trace.model import Spans
from xla_bench.trace.xspace import EventMetadata, Line, Plane

# 26 days. Sums of a few such times still fit in 64 bits.
LONGEST_PS = 2**61


@dataclasses.dataclass(frozen=True)
class LineTotals:
    """As the file has them: of all the events, and from the line's own timestamp."""

    duration_ps: int
    first_ps: int
    last_ps: int


@dataclasses.dataclass(frozen=True)
class TimedEvents:
    """In the file's order."""

    start: Ints
    end: Ints
    lane: Ints
    signature: Ints
    signatures: list[Signature]
    metadata: list[EventMetadata]  # for each signature
    numbers: dict[str, Ints]
    line_totals: list[LineTotals]
    unplaced: int  # events left out, for having no time or an impossible one

    def where(self, chosen_signatures: Sequence[bool]) -> Ints:
        if not any(chosen_signatures):
            return np.zeros(0, np.int64)
        return np.flatnonzero(np.array(chosen_signatures)[self.signature])

    def without(self, rows: Ints) -> "TimedEvents":
        if not len(rows):
            return self
        start, end, lane, signature = (
            np.delete(each, rows) for each in (self.start, self.end, self.lane, self.signature)
        )
        numbers = {name: np.delete(column, rows) for name, column in self.numbers.items()}
        return dataclasses.replace(self, start=start, end=end, lane=lane, signature=signature, numbers=numbers)

    def having(self, number: str) -> Mask:
        return self.numbers[number] != ABSENT if number in self.numbers else np.zeros(len(self.start), bool)

    def by_start(self, rows: Ints) -> Ints:
        return rows[np.argsort(self.start[rows], kind="stable")]

    def spans(self, rows: Ints, names: Sequence[str] | None = None) -> Spans | None:
        if not len(rows):
            return None
        if names is None:
            names = [self.metadata[code].name for code in self.signature[rows].tolist()]
        order = np.argsort(self.start[rows], kind="stable")
        return Spans(self.start[rows[order]], self.end[rows[order]], [names[index] for index in order.tolist()])


def timed_events(
    plane: Plane, lines: Sequence[Line], origin_ns: int, labels: Sequence[str] = (), numbers: Sequence[str] = ()
) -> TimedEvents:
    columns = plane.events(lines, labels, numbers)
    start, end, signature, stats = columns.offset_ps, columns.duration_ps, columns.signature, columns.numbers
    placed = (start > -LONGEST_PS) & (start < LONGEST_PS) & (end >= 0) & (end < LONGEST_PS)
    lane = np.empty(len(start), np.int32)
    first = 0
    totals = []
    for index, line in enumerate(lines):
        rows = slice(first, first := first + len(line.starts))
        lane[rows] = index
        if len(offsets := np.where(start[rows] == ABSENT, 0, start[rows])):
            totals.append(LineTotals(int(end[rows].sum()), int(offsets.min()), int((offsets + end[rows]).max())))
        if abs(shift := (line.timestamp_ns - origin_ns) * 1000) < LONGEST_PS:
            start[rows] += shift
        else:
            placed[rows] = False
    end += start
    lost = np.flatnonzero(~placed)
    metadata = {key: plane.metadata(key) for key in {signature.metadata_id for signature in columns.signatures}}
    each = [metadata[signature.metadata_id] for signature in columns.signatures]
    return TimedEvents(start, end, lane, signature, columns.signatures, each, stats, totals, len(lost)).without(lost)
