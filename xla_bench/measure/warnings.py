"""Warnings about how far samples can be trusted."""

import contextlib
import dataclasses
import statistics
import time
from collections.abc import Sequence
from typing import Self

import psutil

from xla_bench.measure.sampling import median_interval, precision
from xla_bench.results.model import Notice
from xla_bench.system.units import format_seconds

_NOISY_PRECISION = 0.03
_FEW_SAMPLES = 5
_DRIFT = 0.05
_LEAST_DRIFT_SECONDS = 2e-6
_LEAST_SAMPLES_FOR_DRIFT = 18
_BUSY_SHARE = 0.2
_LEAST_WATCHED_SECONDS = 0.1  # the system counts CPU time in ticks of 10 ms


def sample_warnings(samples: Sequence[float]) -> list[Notice]:
    """For one process's samples, in the order taken."""
    if len(samples) < _FEW_SAMPLES:
        message = f"{len(samples)} sample{'s' * (len(samples) > 1)} cannot show the noise. Take more: --num_repeats=10"
        return [Notice(code="few_samples", message=message)]
    warnings = []
    if (relative := precision(samples)) > _NOISY_PRECISION:
        message = (
            f"the median is known only to within {relative:.0%}. "
            "Close other programs, or sample for longer with --time_budget or --num_repeats."
        )
        warnings.append(Notice(code="noisy", message=message))
    if len(samples) >= _LEAST_SAMPLES_FOR_DRIFT:
        warnings += _drift(samples[: len(samples) // 3], samples[-(len(samples) // 3) :])
    return warnings


@dataclasses.dataclass(frozen=True)
class LoadMark:
    """The CPU time used so far on the cores that we may run on."""

    at: float
    busy_seconds: float
    own_seconds: float | None  # ours and our children's, if that can be told
    cores: int

    @classmethod
    def now(cls, child_seconds: Sequence[float | None]) -> Self:
        cores = psutil.cpu_times(percpu=True)
        with contextlib.suppress(AttributeError, IndexError):  # macOS has no affinity
            cores = [cores[index] for index in psutil.Process().cpu_affinity() or ()] or cores
        busy = sum(core.user + core.nice + core.system + getattr(core, "steal", 0.0) for core in cores)
        own = None if None in child_seconds else time.process_time() + sum(filter(None, child_seconds))
        return cls(time.monotonic(), busy, own, len(cores))


def load_warnings(before: LoadMark, after: LoadMark) -> list[Notice]:
    elapsed = after.at - before.at
    if elapsed < _LEAST_WATCHED_SECONDS or before.own_seconds is None or after.own_seconds is None:
        return []
    ours = after.own_seconds - before.own_seconds
    others = (after.busy_seconds - before.busy_seconds - ours) / elapsed
    if others < _BUSY_SHARE * after.cores:
        return []
    message = (
        f"other programs used {others:.1f} of the {after.cores} cores during the timing. "
        "Stop them, or compare with xla-bench ab, which cancels such load."
    )
    return [Notice(code="busy_machine", message=message)]


def _drift(early: Sequence[float], late: Sequence[float]) -> list[Notice]:
    before, after = statistics.median(early), statistics.median(late)
    (early_low, early_high), (late_low, late_high) = median_interval(early), median_interval(late)
    apart = early_high < late_low or late_high < early_low
    if not apart or abs(after - before) < max(_DRIFT * before, _LEAST_DRIFT_SECONDS):
        return []
    message = (
        f"the time drifted from {format_seconds(before)} to {format_seconds(after)} while sampling. "
        "Look for heat, a changing clock speed or other load: xla-bench doctor"
    )
    return [Notice(code="drift", message=message)]
