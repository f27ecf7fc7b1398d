"""A document on a terminal, or as plain text in a pipe."""

from typing import TextIO

from rich.console import Console
from rich.text import Text

from xla_bench.reports.columns import lay_out
from xla_bench.reports.document import Document, Facts, Heading, Paragraph, Verbatim
from xla_bench.results.model import Table
from xla_bench.system.text import printable

_STYLES = {"plain": "", "quiet": "dim", "good": "green", "warning": "yellow", "error": "bold red"}
_PIPE_WIDTH = 200


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which says that a benchmark failed


def print_document(document: Document, stream: TextIO) -> None:
    console = _Console(file=stream, highlight=False, markup=False, emoji=False)
    if not stream.isatty():
        console.width = _PIPE_WIDTH
    for position, block in enumerate(document):
        previous = document[position - 1]
        if position and (isinstance(block, Heading | Table) or isinstance(previous, Table)):
            console.print()
        match block:
            case Heading():
                console.print(Text(printable(block.text), style="bold"), soft_wrap=True)
            case Paragraph():
                console.print(Text(printable(block.text), style=_STYLES[block.tone]), soft_wrap=True)
            case Verbatim():
                console.print(Text(printable(block.text)), soft_wrap=True)
            case Facts():
                width = max((len(label) for label, _ in block.pairs), default=0)
                for label, value in block.pairs:
                    line = Text.assemble((f"  {printable(label):<{width}}  ", "dim"), printable(value))
                    console.print(line, soft_wrap=True)
            case Table():
                _print_table(block, console)


def _print_table(table: Table, console: Console) -> None:
    header, lines, left_out = lay_out(table, console.width)
    console.print(Text(printable(table.title), style="bold"), soft_wrap=True)
    console.print(Text(header, style="dim"), soft_wrap=True)
    console.print(Text("\n".join(lines)), soft_wrap=True)
    notes = [table.note, left_out and f"A wider terminal also shows: {', '.join(left_out)}."]
    if note := " ".join(each for each in notes if each):
        console.print(Text(f"  {printable(note)}", style="dim"), soft_wrap=True)
