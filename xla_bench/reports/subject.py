"""A result with its verdicts, in the formats that every command has."""

import io

from xla_bench.reports.comparison import comparison_document, comparison_tables
from xla_bench.reports.csv import render_csv
from xla_bench.reports.document import Document
from xla_bench.reports.markdown import render_markdown
from xla_bench.reports.result import for_people, result_document, result_tables
from xla_bench.reports.terminal import print_document
from xla_bench.results.store import to_json
from xla_bench.verdicts.subject import Subject


def subject_document(subject: Subject, top: int | None) -> Document:
    subject = for_people(subject)
    return [
        *(comparison_document(subject.comparisons) if subject.comparisons else []),
        *(result_document(subject.result, top or 0) if subject.result else []),
    ]


def as_text(subject: Subject, top: int | None) -> str:
    print_document(subject_document(subject, top), text := io.StringIO())
    return text.getvalue()


def as_markdown(subject: Subject, top: int | None) -> str:
    return render_markdown(subject_document(subject, top))


def as_json(subject: Subject, _top: int | None) -> str:
    return to_json(subject.comparisons or subject.result)


def as_csv(subject: Subject, _top: int | None) -> str:
    verdicts = comparison_tables(subject.comparisons) if subject.comparisons else {}
    figures = result_tables(subject.result) if subject.result else {}
    return render_csv(verdicts | {f"head_{name}" if verdicts else name: table for name, table in figures.items()})
