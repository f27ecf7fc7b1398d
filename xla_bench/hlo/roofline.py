"""The roofline model: work takes at least as long as its arithmetic, and as its memory traffic, at the peak rates."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Roofline:
    """Each time is None if its amount of work or its peak is not known."""

    compute_time: float | None
    memory_time: float | None

    @property
    def least_time(self) -> float | None:
        """A lower bound, even if only one of the two is known."""
        return max((time for time in (self.compute_time, self.memory_time) if time is not None), default=None)

    @property
    def bound_by(self) -> str | None:
        if self.compute_time is None or self.memory_time is None:
            return None
        return "compute" if self.compute_time > self.memory_time else "memory"


def roofline(
    flops: float | None, bytes_accessed: float | None, peak_flops: float | None, peak_bandwidth: float | None
) -> Roofline:
    return Roofline(_time(flops, peak_flops), _time(bytes_accessed, peak_bandwidth))


def _time(work: float | None, peak: float | None) -> float | None:
    if work == 0:
        return 0.0
    return work / peak if work and peak else None
