"""Tables as CSV, with raw seconds and bytes."""

import csv
import io
from collections.abc import Mapping

from xla_bench.results.model import Cell, Table
from xla_bench.system.text import spreadsheet_text


def render_csv(tables: Mapping[str, Table]) -> str:
    """One rectangle for all the tables, so that any CSV reader takes it. The first column names the row's table."""
    keys = dict.fromkeys(column.key for table in tables.values() for column in table.columns)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["table", *map(_inert, keys)])
    for name, table in tables.items():
        writer.writerows([_inert(name), *(_inert(row.get(key)) for key in keys)] for row in table.rows)
    return text.getvalue()


def _inert(value: Cell) -> Cell:
    return spreadsheet_text(value) if isinstance(value, str) else value
