"""One module on several hosts. Rank 0 decides how often all of them run it, and gets all that they measured."""

import dataclasses
import socket
import statistics
from collections.abc import Iterator, Sequence

import msgspec

from xla_bench.engines.embedded.session import EmbeddedSession
from xla_bench.engines.protocol import Session
from xla_bench.measure.measurement import Measurement, OpProfile
from xla_bench.measure.sampling import Samples, StoppingRule
from xla_bench.results.model import Cell, Metric, Table, metrics_of
from xla_bench.results.store import to_json
from xla_bench.results.tables import columns
from xla_bench.system.files import write_whole
from xla_bench.system.groups import grouped

_COLUMNS = columns("rank:count", "host", "wall_time:s", "device_time:s", "compile_time:s", "peak_memory:B")


class _Report(msgspec.Struct, frozen=True):
    host: str
    measurement: Measurement
    xspace: bytes | None


def in_lockstep(session: Session, rule: StoppingRule) -> StoppingRule:
    """Makes every rank follow rank 0's decisions."""
    ranks = session.job.runtime.ranks
    if not (ranks and isinstance(session, EmbeddedSession)):
        return rule

    def agreed(samples: Samples) -> Iterator[Sequence[int]]:
        own = rule(samples) if ranks.task_id == 0 else iter(())
        while count := session.from_first_rank(next(own, [0])[0]):
            yield [count]

    return agreed


def gathered(own: Measurement, session: Session) -> Measurement:
    """On rank 0, the measurement of the whole job. The other ranks, and hlo_runner_main's, keep their own."""
    if not (session.job.runtime.ranks and isinstance(session, EmbeddedSession)):
        return own
    files = session.files
    session.watchdog.announce("gathering the ranks' results")
    report = _Report(socket.gethostname(), own, files.xspace.read_bytes() if own.profile else None)
    reports = [
        msgspec.msgpack.decode(data, type=_Report) for data in session.to_first_rank(msgspec.msgpack.encode(report))
    ]
    if not reports:
        return own
    ranks = [each.measurement for each in reports]
    paths = {"ranks": files.folder / "ranks.json"}
    write_whole(paths["ranks"], to_json([{"host": each.host, "metrics": each.measurement.metrics} for each in reports]))
    for rank, each in enumerate(reports):
        if rank and each.xspace:
            paths[f"xspace_rank{rank}"] = files.xspace.with_name(f"rank{rank}.xplane.pb")
            write_whole(paths[f"xspace_rank{rank}"], each.xspace)
    return dataclasses.replace(
        own,
        metrics={name: _across(name, ranks) for name in own.metrics if all(name in each.metrics for each in ranks)},
        profile=_profile(ranks),
        tables={**own.tables, "ranks": _table(reports)},
        warnings=[notice for each in reversed(ranks) for notice in each.warnings],
        artifacts=own.artifacts | files.artifacts(**paths),
    )


def _across(name: str, ranks: list[Measurement]) -> Metric:
    """A run lasts until its slowest rank is done. Device time is an average over devices, here as everywhere."""
    first = ranks[0].metrics[name]
    if first.exact:
        return first
    runs = zip(*(each.metrics[name].samples[0] for each in ranks), strict=True)
    return metrics_of(**{name: [statistics.fmean(run) if name == "device_time" else max(run) for run in runs]})[name]


def _profile(ranks: list[Measurement]) -> OpProfile | None:
    profiles = [each.profile for each in ranks if each.profile]
    if len(profiles) < len(ranks):
        return None
    is_whole = all(profile.runs for profile in profiles)
    by_name = grouped((op for profile in profiles for op in profile.ops), lambda op: op.name)
    ops = [
        msgspec.structs.replace(
            same[0],
            count=sum(op.count for op in same),
            total_time=sum(op.total_time for op in same),
            self_time=sum(op.self_time for op in same),
            median_time=sum(op.median_time or 0.0 for op in same) / len(profiles) if is_whole else None,
        )
        for same in by_name.values()
    ]
    outside = [profile.time_outside_ops for profile in profiles if profile.time_outside_ops is not None]
    return OpProfile(
        sorted(ops, key=lambda op: -op.self_time),
        profiles[0].runs if is_whole else None,
        statistics.fmean(outside) if len(outside) == len(profiles) else None,
        statistics.fmean(profile.overlap_time or 0.0 for profile in profiles) if is_whole else None,
    )


def _table(reports: list[_Report]) -> Table:
    rows = []
    for rank, report in enumerate(reports):
        metrics = report.measurement.metrics
        row: dict[str, Cell] = {column.key: metrics[column.key].value for column in _COLUMNS if column.key in metrics}
        rows.append({"rank": rank, "host": report.host, **row})
    return Table(title="Ranks", columns=_COLUMNS, rows=rows)
