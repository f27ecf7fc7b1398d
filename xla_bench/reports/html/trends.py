"""The history's page, and the file of data that it loads for each benchmark."""

import dataclasses
import hashlib
import itertools
import math
import urllib.parse
from typing import Any

import msgspec
import numpy as np

from xla_bench.history.entry import Entry, Track
from xla_bench.history.series import BenchmarkHistory, Change, Series, by_benchmark, by_track
from xla_bench.reports.html.page import SharedAssets, render_page, short_time, web_link
from xla_bench.results.metrics import MAIN_TIMES
from xla_bench.system.units import format_change, format_quantity
from xla_bench.verdicts.outcome import Outcome

DATA_FOLDER = "data"
RECENT_RUNS = 10
MIN_RUNS_TO_JUDGE = 10

_SPARK_POINTS, _SPARK_WIDTH, _SPARK_HEIGHT = 40, 64, 20
_SPARK_LEAST_SPAN = 0.2  # of the value, so that quiet noise looks flat
_CHANGES_LISTED = 100
_FIRST_METRICS = (*MAIN_TIMES, "tokens_per_second", "planned_memory")


class ChangeNote(msgspec.Struct, frozen=True, rename="camel"):
    """A change point in words."""

    place: int  # among the metric's points, as are the ends of its range
    earliest: int
    latest: int
    run: str
    time: str
    worse: bool
    size: str
    figures: str
    commits: str | None
    commits_url: str | None
    suspects: list[str]


@dataclasses.dataclass(frozen=True)
class Row:
    """A benchmark in the page's list."""

    key: str
    id: str
    target: str | None  # only where the id alone does not tell
    status: str  # in the track's newest run; "gone" if it has not run lately
    latest: str
    sparkline: str
    recent: ChangeNote | None  # the newest change of its first metric, if that was lately
    stray: str | None  # how far the newest run is on the bad side of the noise, if it is
    worsened: bool  # lately, in any metric
    changes: list[tuple[str, ChangeNote]]  # with the metric


@dataclasses.dataclass(frozen=True)
class Listing:
    """A track in the page's list."""

    label: str
    stamp: str  # tells a data file that belongs to this page from a newer one
    runs: list[Entry]
    rows: list[Row]
    is_side_branch: bool


def render_trends(entries: list[Entry], assets: SharedAssets) -> tuple[str, dict[str, bytes]]:
    """The page, and the data files by their path in the site."""
    files: dict[str, bytes] = {}
    tracks = []
    # The main branch's tracks first, and of those the one that ran last.
    ordered = sorted(by_track(entries).items(), key=lambda item: (not item[0].side_branch, item[1][-1].id))
    for track, runs in reversed(ordered):
        stamp = _digest(*(run.id for run in runs))
        benchmarks = by_benchmark(runs)
        ids = [id for id, _ in benchmarks]
        ambiguous = len(set(ids)) < len(ids)
        rows = []
        for _, benchmark in sorted(benchmarks.items()):
            row, data = _benchmark(track, benchmark, ambiguous)
            files[f"{DATA_FOLDER}/{row.key}.js"] = b"loaded(%b);\n" % msgspec.json.encode({**data, "stamp": stamp})
            rows.append(row)
        tracks.append(Listing(track.label(), stamp, runs, rows, bool(track.side_branch)))
    watched = [track for track in tracks if not track.is_side_branch] or tracks
    changes = [(track, row, name, note) for track in tracks for row in track.rows for name, note in row.changes]
    page = render_page(
        "trends.html",
        assets,
        outcome=_outcome([row for track in watched for row in track.rows]),
        tracks=tracks,
        entries=entries,
        changes=sorted(changes, key=lambda change: change[3].run, reverse=True)[:_CHANGES_LISTED],
        runs_data=[{"stamp": track.stamp, "runs": list(map(_run_data, track.runs))} for track in tracks],
    )
    return page, files


def _benchmark(track: Track, benchmark: BenchmarkHistory, show_target: bool) -> tuple[Row, dict[str, Any]]:
    measured = benchmark.series()
    names = sorted(measured, key=lambda name: (*_FIRST_METRICS, name).index(name))
    notes = {name: _notes(benchmark, measured[name]) for name in names}
    lately = len(benchmark.entries) - RECENT_RUNS
    recent = {name: notes[name][-1] for name in names if notes[name]}
    recent = {name: note for name, note in recent.items() if measured[name].runs[note.place] >= lately}
    first = measured[names[0]] if names else None
    newest = max(benchmark.figures)
    row = Row(
        key=_digest(track.machine, track.job, track.side_branch, benchmark.id, benchmark.target),
        id=benchmark.id,
        target=benchmark.target if show_target else None,
        status=benchmark.figures[newest].status if newest >= lately else "gone",
        latest=format_quantity(float(first.values[-1]), first.scale.unit) if first else "",
        sparkline=_sparkline(first) if first else "",
        recent=recent.get(names[0]) if names else None,
        stray=_stray(first) if first and first.runs[-1] == newest >= lately else None,
        worsened=any(note.worse for note in recent.values()),
        changes=[(name, note) for name in names for note in notes[name]],
    )
    failures = [run for run, figures in benchmark.figures.items() if figures.status not in ("ok", "skipped")]
    return row, {
        "key": row.key,
        "id": benchmark.id,
        "target": benchmark.target,
        "failures": failures,
        "versions": _versions(benchmark),
        "metrics": [_metric_data(name, measured[name], notes[name]) for name in names],
    }


def _metric_data(name: str, series: Series, notes: list[ChangeNote]) -> dict[str, Any]:
    """Values are whole multiples of `step`, which keeps five digits. An exact metric's levels are its values."""
    sizes = np.abs(series.values[series.values != 0])
    step = 10.0 ** (math.floor(math.log10(max(sizes.min(), sizes.max() / 1e9))) - 4) if len(sizes) else 1.0
    return {
        "name": name,
        **msgspec.structs.asdict(series.scale),
        "stretches": _stretches(series.runs),
        "step": step,
        "values": None if series.scale.exact else np.rint(series.values / step).astype(np.int64).tolist(),
        "levels": [(level.start, level.stop, level.value) for level in series.trend.levels],
        "noise": series.trend.noise and round(series.trend.noise, 5),
        "changes": notes,
    }


def _stretches(runs: list[int]) -> list[tuple[int, int]]:
    """The first run and the length of each stretch without a gap."""
    if runs[-1] - runs[0] + 1 == len(runs):
        return [(runs[0], len(runs))]
    return [(int(part[0]), len(part)) for part in np.split(np.array(runs), np.flatnonzero(np.diff(runs) > 1) + 1)]


def _notes(benchmark: BenchmarkHistory, series: Series) -> list[ChangeNote]:
    levels = range(1, len(series.trend.levels))[-_CHANGES_LISTED:]
    return [_note(benchmark, series, benchmark.change(series, level)) for level in levels]


def _note(benchmark: BenchmarkHistory, series: Series, change: Change) -> ChangeNote:
    before, after = change.before, change.after
    entry = benchmark.entries[series.runs[after.start]]
    old, new = change.last_before.entry.origin, change.first_after.entry.origin
    commits = url = None
    if old.commit and new.commit and old.commit != new.commit:
        commits = f"{old.commit[:8]}..{new.commit[:8]}"
        ends = urllib.parse.quote(f"{old.commit}...{new.commit}", safe="")
        url = f"{new.repository_url}/compare/{ends}" if web_link(new.repository_url) else None
    same_commit = ["the same commit"] if old.commit and old.commit == new.commit else []
    return ChangeNote(
        place=after.start,
        earliest=after.earliest,
        latest=after.latest,
        run=entry.id,
        time=short_time(entry.created),
        worse=change.worse,
        size=format_change(after.value / before.value) if before.value else "from 0",
        figures=" → ".join(format_quantity(level.value, series.scale.unit) for level in (before, after)),
        commits=commits,
        commits_url=url,
        suspects=[*change.suspects(), *same_commit],
    )


def _versions(benchmark: BenchmarkHistory) -> list[tuple[int, str]]:
    """From which run on each set of versions held."""

    def versions(run: int) -> dict[str, str]:
        return benchmark.entries[run].groups[benchmark.figures[run].group].versions

    return [
        (next(runs), ", ".join(f"{name} {version}" for name, version in held.items()))
        for held, runs in itertools.groupby(benchmark.figures, key=versions)
    ]


def _stray(series: Series) -> str | None:
    """A change point needs three runs, and a reader should not have to wait for them."""
    level = series.trend.levels[-1].value
    if not series.trend.noise or len(series.values) < MIN_RUNS_TO_JUDGE or not series.is_stray(level):
        return None
    ratio = float(series.values[-1]) / level
    return format_change(ratio) if (ratio > 1) != (series.scale.better == "higher") else None


def _sparkline(series: Series) -> str:
    values = series.values[-_SPARK_POINTS:]
    middle = (values.max() + values.min()) / 2
    span = max(np.ptp(values), _SPARK_LEAST_SPAN * abs(middle)) or 1.0
    heights = _SPARK_HEIGHT / 2 - (values - middle) / span * (_SPARK_HEIGHT - 3)
    places = np.linspace(0, _SPARK_WIDTH, len(values))
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(places, heights, strict=True))


def _run_data(entry: Entry) -> tuple[str | None, ...]:
    origin = entry.origin
    return entry.id, short_time(entry.created), origin.commit, web_link(origin.repository_url), web_link(origin.run_url)


def _outcome(rows: list[Row]) -> Outcome:
    worse = sum(row.worsened for row in rows)
    failing = sum(row.status not in ("ok", "skipped", "gone") for row in rows)
    if not worse and not failing:
        if strays := sum(bool(row.stray) for row in rows):
            return Outcome("warning", f"The last run is far off in {strays:,} benchmark{'' if strays == 1 else 's'}")
        return Outcome("good", f"No lasting change for the worse in the last {RECENT_RUNS} runs")
    parts = [
        f"{worse:,} benchmark{'' if worse == 1 else 's'} got worse in the last {RECENT_RUNS} runs" if worse else "",
        f"{failing:,} {'benchmark is' if failing == 1 else 'benchmarks are'} failing" if failing else "",
    ]
    return Outcome("error", ", and ".join(filter(None, parts)))


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]
