"""Declares tables."""

from collections.abc import Iterable, Mapping

from xla_bench.results.model import Cell, Column, Table


def columns(*specs: str) -> list[Column]:
    """Each is "key", "key:unit" or "key:unit:label". Text has no unit, and the label is the key's words by default."""
    parts = ([*spec.split(":"), "", ""] for spec in specs)
    return [Column(key=key, unit=unit, label=label or key.replace("_", " ")) for key, unit, label, *_ in parts]


def table(title: str, heads: list[Column], rows: Iterable[Mapping[str, Cell]], note: str | None = None) -> Table:
    """Leaves the empty cells out."""
    kept: list[dict[str, Cell]] = [{key: cell for key, cell in row.items() if cell not in (None, "")} for row in rows]
    return Table(title=title, columns=heads, rows=kept, note=note)


def ratio(amount: float | None, whole: float | None) -> float | None:
    return amount / whole if amount is not None and whole else None
