"""Op times from several short profiles of one side, steady enough to show a change of a few percent."""

import collections
import dataclasses
import statistics
from collections.abc import Sequence

import msgspec

from xla_bench.measure.measurement import OpProfile


def steady_profile(profiles: Sequence[OpProfile]) -> OpProfile:
    """The last profile, whose trace is kept, with each op at its median share of all of them.

    A machine's speed drifts between profiles, but an op's share does not.
    """
    totals = [sum(op.median_time or 0.0 for op in profile.ops) or 1.0 for profile in profiles]
    shares = collections.defaultdict(list)
    for profile, total in zip(profiles, totals, strict=True):
        for op in profile.ops:
            shares[op.program, op.name].append((op.median_time or 0.0) / total)

    def steady(times: list[float | None]) -> float:
        return totals[-1] * statistics.median((time or 0.0) / total for time, total in zip(times, totals, strict=True))

    last = profiles[-1]
    return dataclasses.replace(
        last,
        ops=[
            msgspec.structs.replace(op, median_time=totals[-1] * statistics.median(shares[op.program, op.name]))
            for op in last.ops
        ],
        overlap_time=steady([profile.overlap_time for profile in profiles]),
        time_outside_ops=steady([profile.time_outside_ops for profile in profiles]),
    )
