"""What to show of a bisection and of a search for flags."""

import shlex

import msgspec

from xla_bench.experiments.bisect_record import Bisection
from xla_bench.experiments.tune import Tuning
from xla_bench.reports.comparison import (
    comparison_tables,
    difference_table,
    explanation,
    notice_paragraph,
    verdict_table,
)
from xla_bench.reports.document import Document, Facts, Heading, Paragraph, Verbatim, raw_table
from xla_bench.results.comparison import Comparisons
from xla_bench.results.model import Cell, Table
from xla_bench.results.tables import columns

_COMPLAINTS = {"crash": "fails", "outputs": "gives other outputs", "time": "is slower"}


def bisection_document(found: Bisection) -> Document:
    """As Markdown, this is the text of a bug report."""
    document: Document = [Heading(_headline(found))]
    facts = [
        ("first bad", " ".join(filter(None, [found.first_bad, found.subject]))),
        ("last good", found.last_good or ""),
        ("could not be tried, and may be the first bad", ", ".join(found.skipped)),
        ("machine", found.machine.one_line()),
    ]
    document.append(Facts([(label, value) for label, value in facts if value]))
    if found.message and found.look_for == "crash" and found.first_bad:
        document.append(Verbatim(found.message))
    elif found.message:
        document.append(Paragraph(found.message, "plain" if found.status == "found" else "error"))
    if found.reproduce:
        document += [Paragraph("To reproduce it:"), Verbatim(found.reproduce, "sh")]
    if found.comparison:
        document += _evidence(found.comparison, with_verdicts=found.look_for != "outputs")
    heads = columns(f"name::{found.project}", "verdict", "ratio:ratio:over the good end", "message::note")
    return [*document, Table(title="Steps", columns=heads, rows=_step_rows(found))]


def bisection_tables(found: Bisection) -> dict[str, Table]:
    keys = ("id", "status", "first_bad", "last_good", "message", "reproduce")
    return {
        "bisection": raw_table("Bisection", [{key: getattr(found, key) for key in keys}]),
        "steps": raw_table("Steps", _step_rows(found)),
        **(comparison_tables(found.comparison) if found.comparison else {}),
    }


def tuning_document(found: Tuning) -> Document:
    heads = columns("xla_flags::flags", "ratio:ratio:over the default", "pairs:count", "outcome", "message::note")
    note = "These ratios only chose the winner. The best of many noisy ratios is biased low."
    document: Document = [Heading(found.id), Table(title="The race", columns=heads, rows=_trial_rows(found), note=note)]
    if found.comparison:
        document += [Heading("The winner against the default, on fresh samples"), *_evidence(found.comparison)]
        document += [Paragraph("To measure that again:"), Verbatim(found.reproduce or "", "sh")]
    document += map(notice_paragraph, found.warnings)
    if not found.best_flags:
        return [*document, Paragraph("Nothing beats the default.", "good")]
    flags = shlex.quote(" ".join(found.best_flags))
    return [*document, Paragraph("These flags beat the default:", "good"), Verbatim(f"XLA_FLAGS={flags}", "sh")]


def tuning_tables(found: Tuning) -> dict[str, Table]:
    return {
        "trials": raw_table("Trials", _trial_rows(found)),
        **(comparison_tables(found.comparison) if found.comparison else {}),
    }


def _headline(found: Bisection) -> str:
    if found.status != "found":
        return f"{found.id}: no first bad {'release' if found.project == 'jax' else 'commit'} was established"
    complaint = _COMPLAINTS.get(found.look_for, f"has a higher {found.look_for.replace('_', ' ')}")
    ratio = found.comparison.comparisons[0].ratio if found.comparison and found.look_for != "outputs" else None
    size = "" if not ratio else f" (by {ratio - 1:.1%})" if ratio < 2 else f" ({ratio:,.1f} times)"
    since = f"{found.project} {(found.first_bad or '')[: 12 if found.project == 'XLA' else None]}"
    return f"{found.id} {complaint}{size} since {since}" + (" or a little earlier" if found.skipped else "")


def _evidence(comparison: Comparisons, with_verdicts: bool = True) -> Document:
    return [
        *([difference_table(comparison.differences)] if comparison.differences else []),
        *([verdict_table(comparison)] if with_verdicts else []),
        *explanation(comparison.comparisons),
        *map(notice_paragraph, comparison.warnings),
    ]


def _step_rows(found: Bisection) -> list[dict[str, Cell]]:
    return [msgspec.structs.asdict(step) for step in found.steps]


def _trial_rows(found: Tuning) -> list[dict[str, Cell]]:
    return [{**msgspec.structs.asdict(trial), "xla_flags": " ".join(trial.xla_flags)} for trial in found.trials]
