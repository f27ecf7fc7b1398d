"""A document as GitHub's Markdown."""

import re

from xla_bench.reports.document import (
    Block,
    Document,
    Facts,
    Heading,
    Paragraph,
    Verbatim,
    cell_text,
    filled_columns,
)
from xla_bench.results.model import Table
from xla_bench.system.text import printable

# An underscore between letters is no emphasis, and op names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<= )#+$")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
# GitHub finds mentions, issue numbers, emoji and links after it has undone escapes; a word joiner stops that.
_AUTOLINK = re.compile(r"@(?=\w)|#(?=\d)|:(?=//)|:(?=[a-z_+-]+:)|\bwww(?=\.)")


def render_markdown(document: Document) -> str:
    return "\n\n".join(map(_render_block, document)) + "\n"


def escape(text: str) -> str:
    """Users' text, on one line, with no effect on the Markdown around it."""
    text = _MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split()))
    text = _LIST_NUMBER.sub(r"\1\\\2", text)
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _AUTOLINK.sub(r"\g<0>&NoBreak;", text)


def _render_block(block: Block) -> str:
    match block:
        case Heading():
            return f"### {escape(block.text)}"
        case Paragraph():
            return f"{'> ' if block.tone in ('warning', 'error') else ''}{escape(block.text)}"
        case Facts():
            return "\n".join(f"- **{escape(label)}:** {escape(value)}" for label, value in block.pairs)
        case Verbatim():
            fence = "`" * max([2, *map(len, re.findall("`+", block.text))]) + "`"
            return f"{fence}{block.language}\n{printable(block.text).rstrip()}\n{fence}"
        case Table():
            return _render_table(block)


def _render_table(table: Table) -> str:
    columns = filled_columns(table)
    rows = [
        [escape(column.label) for column in columns],
        ["---:" if column.unit else "---" for column in columns],
        *([escape(cell_text(row.get(column.key), column)) for column in columns] for row in table.rows),
    ]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows) if columns else ""
    return "\n\n".join(part for part in (f"**{escape(table.title)}**", grid, escape(table.note or "")) if part)
