"""Which ops grew, shrank, appeared or vanished. XLA renumbers ops, so their names are the last thing to match by."""

import dataclasses
import math
import statistics
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

import msgspec

from xla_bench.hlo.text import without_numbering
from xla_bench.results.comparison import OpChange
from xla_bench.results.enums import Kind
from xla_bench.results.figures import executions
from xla_bench.results.median_run import ops_of_median_runs
from xla_bench.results.model import Benchmark, Op
from xla_bench.system.groups import grouped

MAX_CHANGES = 10
_LEAST_SHARE_OF_NEW = 0.002
_LEAST_SHARE_OF_CHANGE = 0.01
_LEAST_OWN_CHANGE = 0.05
_NOISE_OF_AN_OP = 0.1

# From the surest to the loosest. An op for which a key is empty waits for a later one.
_KEYS: tuple[Callable[[Op], Hashable], ...] = (
    lambda op: op.fingerprint and (op.fingerprint, op.scope, op.source),
    lambda op: op.fingerprint and (op.fingerprint, op.scope),
    lambda op: op.fingerprint,
    lambda op: (op.scope or op.source) and (op.scope, op.source, op.category, op.shape),
    lambda op: op.shape and (without_numbering(op.name), op.category, op.shape),
    lambda op: (op.scope or op.source) and (op.scope, op.source, op.category),
    lambda op: not op.fingerprint and (without_numbering(op.name), op.category),
)


@dataclasses.dataclass(frozen=True)
class Match:
    """Ops that cannot be told apart go together, since pairing them off would be a guess. One side may be empty."""

    base: list[Op]
    head: list[Op]


def match_ops(base: Sequence[Op], head: Sequence[Op]) -> list[Match]:
    matches: list[Match] = []
    for key in _KEYS:
        base_groups, head_groups = grouped(base, key), grouped(head, key)
        shared = {name: None for name in base_groups if name and name in head_groups}
        matches += [Match(base_groups[name], head_groups[name]) for name in shared]
        base, head = ([op for op in ops if key(op) not in shared] for ops in (base, head))
    return [*matches, *(Match(ops, []) for ops in _alike(base)), *(Match([], ops) for ops in _alike(head))]


def op_changes(base: Benchmark, head: Benchmark, slower: bool = True) -> list[OpChange]:
    """The changes that matter, with those first that did the most to make head slower (or else faster)."""
    if not base.ops or not head.ops:
        return []
    base, head = (msgspec.structs.replace(side, ops=ops_of_median_runs(side)) for side in (base, head))
    base_executions, head_executions = executions(base), float(executions(head))
    if base.kind == head.kind == Kind.ANALYZE:
        head_executions = (base.profiled_runs or 1) * work_ratio(base, head) * (head.setup.device_count or 1)
    total = max(_self_time(base.ops) / base_executions, _self_time(head.ops) / head_executions)
    changes = list(_changes(match_ops(base.ops, head.ops), base_executions, head_executions, total))
    kept = sorted(changes, key=lambda change: -abs(growth(change)))[:MAX_CHANGES]
    return sorted(kept, key=growth, reverse=slower)


def kernel_changes(base: Benchmark, head: Benchmark) -> list[OpChange]:
    """For results that were only compiled: the kernels that one side has more of, those that appeared first."""
    if "kernels" not in base.tables or "kernels" not in head.tables:
        return []
    changes = []
    for match in match_ops(_kernels(base), _kernels(head)):
        if more := len(match.head) - len(match.base):
            op = (match.head if more > 0 else match.base)[0]
            changes.append(_change_of(op, "appeared" if more > 0 else "vanished", abs(more)))
    return sorted(changes, key=lambda change: change.change)[:MAX_CHANGES]


def growth(change: OpChange) -> float:
    return (change.head_time or 0.0) - (change.base_time or 0.0)


def work_ratio(base: Benchmark, head: Benchmark) -> float:
    """How many times more steps one trace holds than another: by how often most of the ops that they share ran."""
    ratios = [
        statistics.fmean(op.count for op in match.head) / base_count
        for match in match_ops(base.ops, head.ops)
        if match.base and match.head and (base_count := statistics.fmean(op.count for op in match.base))
    ]
    devices = (head.setup.device_count or 1) / (base.setup.device_count or 1)
    return (statistics.median_low(ratios) / devices if ratios else 1.0) or 1.0


def _changes(matches: list[Match], base_executions: float, head_executions: float, total: float) -> Iterator[OpChange]:
    for match in matches:
        before, after = _self_time(match.base) / base_executions, _self_time(match.head) / head_executions
        if match.base and match.head:
            least = max(_LEAST_SHARE_OF_CHANGE * total, _LEAST_OWN_CHANGE * before)
            # A count has no noise and a time has, so a change of count that can account for the time is believed.
            as_often = (_count(match.head) / head_executions) / (_count(match.base) / base_executions or math.inf)
            if abs(as_often - 1) > 1e-6 and math.isclose(after, before * as_often, rel_tol=_NOISE_OF_AN_OP):
                after, least = before * as_often, _LEAST_SHARE_OF_NEW * total
            change = "grew" if after > before else "shrank"
        else:
            change = "appeared" if match.head else "vanished"
            least = _LEAST_SHARE_OF_NEW * total
        if abs(after - before) <= least:
            continue
        op = _slowest(match.head or match.base)
        base_name = _slowest(match.base).name if match.base else op.name
        yield msgspec.structs.replace(
            _change_of(op, change, max(len(match.base), len(match.head))),
            base_name=base_name if base_name != op.name else None,
            base_time=before if match.base else None,
            head_time=after if match.head else None,
        )


def _change_of(op: Op, change: str, count: int) -> OpChange:
    source, alike = op.source or op.scope, count if count > 1 else None
    return OpChange(name=op.name, change=change, category=op.category, shape=op.shape, source=source, alike=alike)


def _kernels(benchmark: Benchmark) -> list[Op]:
    rows = ({key: str(cell) for key, cell in row.items() if cell} for row in benchmark.tables["kernels"].rows)
    return [
        Op(
            program="",
            name=row.get("name", ""),
            category=row.get("kind", ""),
            count=1,
            total_time=0.0,
            self_time=0.0,
            shape=row.get("shape"),
            source=row.get("source"),
            scope=row.get("scope"),
        )
        for row in rows
    ]


def _alike(ops: Iterable[Op]) -> Iterable[list[Op]]:
    return grouped(ops, lambda op: (op.fingerprint or without_numbering(op.name), op.shape, op.source)).values()


def _self_time(ops: Iterable[Op]) -> float:
    return sum(op.self_time for op in ops)


def _count(ops: Iterable[Op]) -> int:
    return sum(op.count for op in ops)


def _slowest(ops: Iterable[Op]) -> Op:
    return max(ops, key=lambda op: op.self_time)
