"""A comparison's rows, each with the geometry of its interval's bar."""

import math

from xla_bench.results.comparison import Comparison
from xla_bench.results.metrics import MAIN_TIMES
from xla_bench.verdicts.outcome import worst_first

_MIN_SCALE = math.log(1.05)
_MAX_SCALE = math.log(4)


# A comparison and its bar: low, ratio and high, in percent of the width; 50 is no change.
VerdictRow = tuple[Comparison, list[float]]


def verdict_rows(comparisons: list[Comparison]) -> tuple[list[VerdictRow], list[VerdictRow]]:
    """The main times and whatever changed; then the other metrics, which are unchanged or inconclusive."""
    changed_or_main = [row for row in comparisons if _matters(row)] or comparisons
    ends = [abs(math.log(end)) for row in changed_or_main for end in row.interval or () if end > 0]
    scale = min(max(1.1 * max(ends, default=0.0), _MIN_SCALE), _MAX_SCALE)

    def place(ratio: float) -> float:
        return round(50 + 48 * min(max(math.log(ratio) / scale, -1), 1), 1) if ratio > 0 else 2.0

    def with_bar(row: Comparison) -> VerdictRow:
        ratios = () if row.ratio is None or row.interval is None else (row.interval[0], row.ratio, row.interval[1])
        return row, [place(ratio) for ratio in ratios]

    rest = [] if changed_or_main is comparisons else [row for row in comparisons if not _matters(row)]
    return [with_bar(row) for row in worst_first(changed_or_main)], [with_bar(row) for row in worst_first(rest)]


def _matters(row: Comparison) -> bool:
    return row.metric in MAIN_TIMES or row.verdict not in ("unchanged", "inconclusive")
