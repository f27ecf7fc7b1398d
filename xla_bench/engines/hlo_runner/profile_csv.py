"""The file that the runner's --append_profile_to_csv_file keeps: a row for each command, a column for each module."""

import csv
import datetime
import os
import statistics
from collections.abc import Sequence
from pathlib import Path

from xla_bench.results.model import Benchmark
from xla_bench.system.files import writing
from xla_bench.system.text import spreadsheet_text


def append_row(path: Path, benchmarks: Sequence[Benchmark]) -> None:
    """The mean of each module's `runner_time`, as the runner writes it. A module that has none gets an empty cell."""
    by_file = sorted(((each.module and each.module.origin) or each.name, _mean(each)) for each in benchmarks)
    shared = os.path.commonprefix([file for file, _ in by_file]).rfind("/") + 1  # noqa: RUF071 (cut at a slash)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", newline="") as file:
            rows = csv.writer(file, lineterminator="\n")
            if not file.tell():
                rows.writerow(["Datetime", *(spreadsheet_text(name[shared:]) for name, _ in by_file)])
            rows.writerow([f"{datetime.datetime.now():%Y-%m-%d %H:%M:%S}", *(mean for _, mean in by_file)])


def _mean(benchmark: Benchmark) -> str:
    metric = benchmark.metrics.get("runner_time")
    return f" {1e3 * statistics.fmean(time for own in metric.samples for time in own):.4g}ms" if metric else ""
