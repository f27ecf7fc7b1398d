"""`xla_bench.analyze`."""

import functools
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from xla_bench.devices.description import Machine
from xla_bench.results.model import Cell, Result
from xla_bench.system.errors import InputError
from xla_bench.system.patterns import name_pattern
from xla_bench.trace.analysis import Query, analyze_trace, groupings, select_profiles
from xla_bench.trace.discovery import find_profiles
from xla_bench.trace.event_table import event_columns
from xla_bench.trace.selection import Selection


class Analysis:
    """What `analyze` found. `result` is what `xla-bench analyze --format=json` prints."""

    def __init__(self, result: Result, selections: Mapping[str, Selection]) -> None:
        self.result = result
        self._selections = selections

    @functools.cached_property
    def tables(self) -> dict[str, list[dict[str, Cell]]]:
        """The rows of each table, for `pandas.DataFrame`. A row's "trace" says which profile it is from."""
        tables: dict[str, list[dict[str, Cell]]] = {}
        for benchmark in self.result.benchmarks:
            for name, table in benchmark.tables.items():
                tables.setdefault(name, []).extend({"trace": benchmark.id, **row} for row in table.rows)
        return tables

    @functools.cached_property
    def events(self) -> dict[str, NDArray[Any]]:
        """The devices' events as numpy columns, for `pandas.DataFrame`. Times are in seconds."""
        return event_columns({name: selection.filtered for name, selection in self._selections.items()})


def analyze(
    *traces: str | os.PathLike[str],
    group_by: str | Sequence[str] = (),
    top: int = 0,
    filter: str | None = None,
    start: float | None = None,
    end: float | None = None,
    peak_flops: float | None = None,
    peak_bandwidth: float | None = None,
) -> Analysis:
    """Timing tables from `.xplane.pb` files or log folders. The arguments are the flags of `xla-bench analyze`.

    >>> analysis = xla_bench.analyze("logs", group_by="scope")
    >>> pandas.DataFrame(analysis.events).groupby("category").self_time.sum()
    """
    if not traces:
        raise InputError("no trace was named.", 'Name a file or a log folder: xla_bench.analyze("logs")')
    if top < 0 or any(peak is not None and not 0 < peak < math.inf for peak in (peak_flops, peak_bandwidth)):
        raise InputError("top is negative, or a peak is not above 0.", "Leave it out, or give a positive number.")
    names = groupings([group_by] if isinstance(group_by, str) else list(group_by))
    query = Query(names, top, name_pattern(filter) if filter else None, (start, end), peak_flops, peak_bandwidth)
    selections = dict(select_profiles(find_profiles([Path(trace) for trace in traces]), query))
    benchmarks = [analyze_trace(name, selection, query) for name, selection in selections.items()]
    return Analysis(Result.new(Machine(), benchmarks), selections)
