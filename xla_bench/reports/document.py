"""What a report shows, apart from its format. All strings in it are plain text, which each format escapes."""

import dataclasses

from xla_bench.results.model import Cell, Column, Notice, Table
from xla_bench.system.text import printable
from xla_bench.system.units import format_quantity


@dataclasses.dataclass(frozen=True)
class Heading:
    text: str


@dataclasses.dataclass(frozen=True)
class Paragraph:
    text: str
    tone: str = "plain"  # plain, quiet, good, warning or error


@dataclasses.dataclass(frozen=True)
class Facts:
    """Labelled values, one on each line."""

    pairs: list[tuple[str, str]]


@dataclasses.dataclass(frozen=True)
class Verbatim:
    """Text whose layout matters: a diff, a command, an error with a caret."""

    text: str
    language: str = ""


Block = Heading | Paragraph | Facts | Verbatim | Table
Document = list[Block]


def cell_text(value: Cell, column: Column) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str) or not column.unit:
        return printable(str(value)).replace("\n", " ").replace("\t", " ")
    return format_quantity(value, column.unit)


def filled_columns(table: Table) -> list[Column]:
    return [column for column in table.columns if any(row.get(column.key) not in (None, "") for row in table.rows)]


def raw_table(title: str, rows: list[dict[str, Cell]], *keys: str) -> Table:
    """For formats that scripts read. Its columns are `keys`, or else those that the rows have."""
    columns = keys or dict.fromkeys(key for row in rows for key in row)
    return Table(title=title, columns=[Column(key=key, label=key) for key in columns], rows=rows)


def notice_table(notices: list[Notice]) -> Table:
    return raw_table("Notices", [{"name": each.code, "message": each.message} for each in notices], "name", "message")
