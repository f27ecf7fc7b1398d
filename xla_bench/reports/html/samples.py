"""The data of a metric's chart: its samples in the order taken, and their histogram."""

from typing import Any

import numpy as np

from xla_bench.results.figures import ComparedMetric
from xla_bench.results.model import Metric

_MIN_BINS, _MAX_BINS = 8, 40
_MIN_SAMPLES = 2
# Beyond this many interquartile ranges, a few samples would flatten all the others.
_FENCE = 6


def has_samples(metric: Metric) -> bool:
    return sum(map(len, metric.samples)) >= _MIN_SAMPLES


def sample_chart(name: str, sides: dict[str, Metric], max_points: int) -> dict[str, Any]:
    """The histogram counts every sample; the dots are evenly subsampled. Samples off the scale sit on its edge."""
    pooled = {side: np.concatenate([np.array(part, float) for part in sides[side].samples]) for side in sides}
    limits = [_limits(samples) for samples in pooled.values()]
    low, high = min(low for low, _ in limits), max(high for _, high in limits)
    margin = 1e-3 * abs(high) or 1.0 if high - low <= 1e-4 * abs(high) else 0.0
    bins = round(len(pooled) * 2 * len(pooled["head"]) ** 0.5)
    edges = np.linspace(low - margin, high + margin, min(max(bins, _MIN_BINS), _MAX_BINS) + 1)
    drawn = []
    for side, samples in pooled.items():
        shown = np.unique(np.linspace(0, len(samples) - 1, min(len(samples), max_points)).round().astype(int))
        counts, _ = np.histogram(np.clip(samples, edges[0], edges[-1]), edges)
        drawn.append(
            {
                "name": side,
                "value": sides[side].value,
                "statistic": "as compared" if isinstance(sides[side], ComparedMetric) else "median",
                "total": len(samples),
                "places": (shown + 1).tolist(),
                "samples": _rounded(samples[shown]),
                "processEnds": np.cumsum([len(part) for part in sides[side].samples if part]).tolist(),
                "counts": counts.tolist(),
                "beyond": int(np.count_nonzero((samples < edges[0]) | (samples > edges[-1]))),
            }
        )
    unit = next(iter(sides.values())).unit
    span = _rounded(edges[[0, -1]])
    return {"type": "samples", "label": name.replace("_", " "), "unit": unit, "span": span, "sides": drawn}


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.6g}") for value in values]


def _limits(samples: np.ndarray) -> tuple[float, float]:
    least, low, first, third, high, most = np.percentile(samples, [0, 2, 25, 75, 98, 100])
    reach = _FENCE * (third - first)
    return float(max(least, min(first - reach, low))), float(min(most, max(third + reach, high)))
