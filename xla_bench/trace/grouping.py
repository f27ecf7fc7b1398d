"""Counts and times of events, grouped by anything that their activities have in common."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

import numpy as np

from xla_bench.results.model import Op
from xla_bench.trace.arrays import Ints, joined, stable_order, sums
from xla_bench.trace.model import PS_PER_SECOND, Events, Trace

Key = TypeVar("Key", bound=Hashable)

# A stack is several times the size of the rest of an op's record.
_OPS_WITH_STACKS = 500


@dataclasses.dataclass(frozen=True)
class Timing:
    count: int
    total_time: float
    self_time: float
    median: float
    min: float
    max: float


@dataclasses.dataclass(frozen=True)
class TimedGroup(Generic[Key]):
    key: Key
    codes: list[int]  # its members, the one with the most self time first
    timing: Timing


class Tally:
    """Events sorted once by a code, from which any grouping of the codes is cheap."""

    def __init__(self, parts: Sequence[Events], codes: Sequence[Ints] | None = None, size: int = 0) -> None:
        code = joined(codes if codes is not None else [events.activity for events in parts])
        self.counts: list[int] = np.bincount(code, minlength=size).tolist()
        self.self_times: list[int] = sums(code, joined([own.self_time for own in parts]), len(self.counts)).tolist()
        self._durations = joined([events.end - events.start for events in parts]).take(stable_order(code))
        self._bounds: list[int] = [0, *np.cumsum(self.counts).tolist()]
        self.self_time = sum(self.self_times) / PS_PER_SECOND

    def by(self, key_of: Callable[[int], Key | None]) -> list[TimedGroup[Key]]:
        """The groups, with the most self time first. Codes whose key is None are left out."""
        members: dict[Key, list[int]] = {}
        for code in sorted(range(len(self.counts)), key=lambda code: -self.self_times[code]):
            if self.counts[code] and (key := key_of(code)) is not None:
                members.setdefault(key, []).append(code)
        found = [TimedGroup(key, codes, self._timing(codes)) for key, codes in members.items()]
        return sorted(found, key=lambda group: (-group.timing.self_time, str(group.key)))

    def _timing(self, codes: list[int]) -> Timing:
        durations = joined([self._durations[self._bounds[code] : self._bounds[code + 1]] for code in codes])
        count = len(durations)
        middle = count // 2
        durations.partition(middle)
        below = durations[middle] if count % 2 else durations[:middle].max()
        return Timing(
            count=count,
            total_time=float(durations.sum(dtype=float)) / PS_PER_SECOND,
            self_time=sum(self.self_times[code] for code in codes) / PS_PER_SECOND,
            median=(int(below) + int(durations[middle])) / 2 / PS_PER_SECOND,
            min=int(durations.min()) / PS_PER_SECOND,
            max=int(durations.max()) / PS_PER_SECOND,
        )


OpGroup = TimedGroup[tuple[str, str | None, str]]


def op_groups(trace: Trace, tally: Tally) -> list[OpGroup]:
    return tally.by(lambda code: trace.activities[code].op_key)


def op_records(trace: Trace, ops: Sequence[OpGroup]) -> list[Op]:
    return [_op_record(trace, group, rank < _OPS_WITH_STACKS) for rank, group in enumerate(ops)]


def _op_record(trace: Trace, group: OpGroup, with_stack: bool) -> Op:
    activity = trace.activities[group.codes[0]]
    facts = activity.facts
    # A kernel that belongs to no op may serve many scopes.
    shared_scope = all(trace.activities[code].facts.scope == facts.scope for code in group.codes)
    return Op(
        program=activity.program,
        name=activity.name,
        category=activity.category,
        count=group.timing.count,
        total_time=group.timing.total_time,
        self_time=group.timing.self_time,
        module=activity.module,
        shape=facts.shape,
        source=facts.source,
        stack=list(facts.stack) if with_stack else [],
        scope=facts.scope if activity.op or shared_scope else None,
        fingerprint=facts.fingerprint,
        flops=facts.flops,
        bytes_accessed=facts.bytes_accessed,
    )
