"""The ops of one benchmark that a click can open, and the links to them."""

import collections
import dataclasses
import html
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import markupsafe

from xla_bench.hlo.stack_frames import is_user_frame
from xla_bench.reports.result import op_table
from xla_bench.results.comparison import OpChange
from xla_bench.results.model import Benchmark, Cell, Column, Op
from xla_bench.system.text import printable
from xla_bench.system.units import format_seconds
from xla_bench.trace.model import Activity

Row = Mapping[str, Cell]

_WORD = re.compile(r"&#?\w+;|[\w-]+(?:\.[\w-]+)*")  # an HTML entity is one word, so that no link splits it
_OP_COLUMNS = ("op", "kernel", "after", "before")  # by label
_WHY_LONGER = Column(key="why_longer", label="longer than the run")
_ROOFLINE_FIGURES = (
    Column(key="time", label="one execution", unit="s"),
    Column(key="flops", label="FLOPs", unit="FLOP"),
    Column(key="bytes_accessed", label="bytes accessed", unit="B"),
    Column(key="intensity", label="FLOP/B", unit="count"),
    Column(key="flops_per_second", label="compute", unit="FLOP/s"),
    Column(key="bytes_per_second", label="memory", unit="B/s"),
    Column(key="bound", label="bound by"),
    Column(key="of_limit", label="of that limit", unit="fraction"),
)


@dataclasses.dataclass(frozen=True)
class ListedOp:
    op: Op | OpChange  # the change alone, if the comparison came without its results
    change: OpChange | None = None

    @property
    def vanished(self) -> bool:
        return self.change is not None and self.change.change == "vanished"

    def is_in_module_of(self, row: Row) -> bool:
        own = (self.op.program or None, self.op.module) if isinstance(self.op, Op) else (None, None)
        return own == (row.get("program") or None, row.get("module"))


class OpIndex:
    """A link holds an op's position here. The slowest ops are listed, and every op that changed."""

    def __init__(
        self,
        anchor: str,
        head: Benchmark | None,
        base: Benchmark | None,
        changes: Sequence[OpChange],
        max_ops: int | None,
    ) -> None:
        self.anchor, self.head, self.base = anchor, head, base
        head_ops = sorted(head.ops, key=lambda op: -(op.median_time or op.self_time)) if head else []
        self.listed = [ListedOp(op) for op in head_ops[:max_ops]]
        self._by_name: dict[Cell, list[int]] = collections.defaultdict(list)
        for index, listed in enumerate(self.listed):
            self._by_name[listed.op.name].append(index)
        self._changed: dict[tuple[Cell, Cell], int] = {}
        for change in changes:
            self._add_change(change, (base.ops if base else []) if change.change == "vanished" else head_ops)

    def _add_change(self, change: OpChange, side: Sequence[Op]) -> None:
        op = next((op for op in side if op.name == change.name and op.shape == change.shape), change)
        index = next((index for index in self._by_name[op.name] if self.listed[index].op is op), len(self.listed))
        if index == len(self.listed) and change.change != "vanished":
            self._by_name[op.name].append(index)
        self.listed[index : index + 1] = [ListedOp(op, change)]
        self._changed[change.name, change.change] = index

    def of_activity(self, activity: Activity) -> int | None:
        found = self.find({"name": activity.name, "program": activity.program, "module": activity.module})
        return found[0] if len(found) == 1 else None

    def add_kernels(self, activities: Sequence[Activity]) -> dict[int, Activity]:
        """Lets a kernel's name lead to its op. Returns an activity of each op."""
        pairs = [(index, activity) for activity in activities if (index := self.of_activity(activity)) is not None]
        op_names = {listed.op.name for listed in self.listed}
        for index, activity in pairs:
            if activity.kernel not in op_names and index not in self._by_name[activity.kernel]:
                self._by_name[activity.kernel].append(index)
        return dict(pairs)

    def find(self, row: Row) -> list[int]:
        """Several ops if several modules use the name, and the row does not say which it means."""
        if "change" in row:
            changed = self._changed.get((re.sub(r" and \d+ like it$", "", str(row["name"])), row["change"]))
            return [] if changed is None else [changed]
        namesakes = self._by_name.get(row.get("name"), [])
        return [index for index in namesakes if self.listed[index].is_in_module_of(row)] or (
            [] if row.get("program") else namesakes
        )

    def cell_link(self, row: Row, column: Column) -> str | None:
        if column.key == "start" and isinstance(start := row.get("start"), float):
            length = row.get("duration") or row.get("span")
            if isinstance(length, float):
                return f"#{self.anchor}&from={start - length / 10!r}&to={start + length * 1.1!r}"
        if column.label not in _OP_COLUMNS:
            return None
        return self._link(self.find(row if column.key == "name" else {"name": row.get(column.key)}))

    def with_links(self, text: str) -> markupsafe.Markup:
        def linked(word: re.Match[str]) -> str:
            link = None if word[0].startswith("&") else self._link(self._mentioned(word[0]))
            return f'<a href="{html.escape(link)}">{word[0]}</a>' if link else word[0]

        return markupsafe.Markup(_WORD.sub(linked, html.escape(printable(text))))

    def mentioned_in(self, texts: Iterable[str]) -> list[int]:
        """With the slowest op, which is always of interest."""
        found = [index for text in texts for word in _WORD.findall(text) for index in self._mentioned(word)]
        return list(dict.fromkeys([0, *found])) if self.listed else []

    def _mentioned(self, word: str) -> list[int]:
        if changed := [index for (name, _), index in self._changed.items() if name == word]:
            return changed
        namesakes = self._by_name.get(word, [])
        # An op may be called "copy" or "call", which a sentence also uses as a plain word.
        return [0] if 0 in namesakes else [] if word.isalpha() else namesakes

    def _link(self, indexes: list[int]) -> str | None:
        return f"#{self.anchor}&op={','.join(map(str, indexes))}" if indexes else None

    def by_op(self, rows: Iterable[Row]) -> dict[int, Row]:
        """The row of each op, of those rows that name exactly one."""
        return {found[0]: row for row in rows if len(found := self.find(row)) == 1}

    def details(self, roofline: Mapping[int, Row], activities: Mapping[int, Activity]) -> list[dict[str, Any]]:
        """An op's times are its own row of the op table, so that the two cannot disagree."""
        table = (self.head.tables.get("ops") or op_table(self.head)) if self.head else None
        rows = self.by_op(table.rows if table else [])
        columns = [column for column in table.columns if column.unit] if table else []
        return [
            {
                "name": printable(listed.op.name),
                "summary": _summary(listed.op),
                "timeTitle": "Time" + (table.title.removeprefix("Ops") if table and "," in table.title else ""),
                "time": _figures(rows.get(index, {}), [*columns, _WHY_LONGER]) + _change_figures(listed.change),
                "facts": _facts(listed.op),
                "stack": _stack(listed.op, activities.get(index)),
                "roofline": [figure for figure in _figures(roofline.get(index, {}), _ROOFLINE_FIGURES) if figure[1]],
            }
            for index, listed in enumerate(self.listed)
        ]


def _figures(row: Row, columns: Sequence[Column]) -> list[tuple[str, Cell, str]]:
    cells = ((column.label, row.get(column.key), column.unit) for column in columns)
    return [
        (label, float(f"{value:.7g}") if isinstance(value, float) else value, unit)
        for label, value, unit in cells
        if value is not None
    ]


def _change_figures(change: OpChange | None) -> list[tuple[str, Cell, str]]:
    if change is None:
        return []
    sides = " → ".join(
        "none" if time is None else format_seconds(time) for time in (change.base_time, change.head_time)
    )
    return [(change.change, sides + (f", with {change.alike - 1} like it" if change.alike else ""), "")]


def _facts(op: Op | OpChange) -> list[tuple[str, str]]:
    facts = {"kind": op.category, "shape": op.shape, "source": op.source}
    if isinstance(op, Op):
        facts |= {"scope": op.scope, "module": op.module, "program": op.program}
    return [(label, printable(value)) for label, value in facts.items() if value]


def _stack(op: Op | OpChange, activity: Activity | None) -> list[tuple[str, bool]]:
    """Each frame, and whether it is the user's. A result stores only its slowest ops' stacks; a trace has all."""
    stored = op.stack if isinstance(op, Op) else None
    frames = stored or (activity and activity.facts.stack) or ([op.source] if op.source else [])
    return [(printable(frame), is_user_frame(frame)) for frame in frames]


def _summary(op: Op | OpChange) -> str:
    module = f"{op.module or ''} ({op.program})" if isinstance(op, Op) and op.program else None
    return printable(", ".join(filter(None, [op.category, op.shape, module])))
