"""A report's subject in each format that is not a terminal's."""

from collections.abc import Callable

from xla_bench.reports.action_benchmark import render_action_benchmark
from xla_bench.reports.comparison import comparison_document, comparison_tables
from xla_bench.reports.csv import render_csv
from xla_bench.reports.document import Document
from xla_bench.reports.junit import render_junit
from xla_bench.reports.markdown import render_markdown
from xla_bench.reports.result import for_people, result_document, result_tables
from xla_bench.reports.xla_ci import render_xla_ci
from xla_bench.results.model import Result, Table
from xla_bench.results.store import to_json
from xla_bench.system.errors import InputError
from xla_bench.verdicts.subject import Subject


def render(subject: Subject, format: str, top: int) -> str:
    renderers: dict[str, Callable[[], str]] = {
        "json": lambda: to_json(subject.comparisons or subject.result),
        "csv": lambda: render_csv(_tables(subject)),
        "markdown": lambda: render_markdown(subject_document(subject, top)),
        "junit": lambda: render_junit(subject),
        "github_action_benchmark": lambda: render_action_benchmark(_result(subject), "lower"),
        "github_action_benchmark_bigger": lambda: render_action_benchmark(_result(subject), "higher"),
        "xla_ci": lambda: render_xla_ci(_result(subject)),
    }
    return renderers[format]()


def subject_document(subject: Subject, top: int) -> Document:
    subject = for_people(subject)
    return [
        *(comparison_document(subject.comparisons) if subject.comparisons else []),
        *(result_document(subject.result, top) if subject.result else []),
    ]


def _tables(subject: Subject) -> dict[str, Table]:
    verdicts = comparison_tables(subject.comparisons) if subject.comparisons else {}
    figures = result_tables(subject.result) if subject.result else {}
    return verdicts | {f"head_{name}" if verdicts else name: table for name, table in figures.items()}


def _result(subject: Subject) -> Result:
    if subject.result is None:
        raise InputError("this format holds a run's figures, and a comparison has only verdicts.", "Name the result.")
    return subject.result
