"""JUnit XML: a test case for each benchmark. A regression is a failure, and a benchmark that did not run an error."""

import re
from xml.etree import ElementTree

from xla_bench.results.comparison import Comparison
from xla_bench.results.enums import Status, Verdict
from xla_bench.results.metrics import MAIN_TIMES
from xla_bench.results.model import Benchmark
from xla_bench.system.text import printable
from xla_bench.system.units import format_quantity
from xla_bench.verdicts.outcome import Problem, by_benchmark, describe_with_cause, outcome_of
from xla_bench.verdicts.subject import Subject

_SUITE = "xla-bench"
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(subject: Subject, _top: int | None = None) -> str:
    outcome = outcome_of(subject)
    benchmarks = {benchmark.id: benchmark for benchmark in subject.benchmarks}
    verdicts = by_benchmark(subject.comparisons.comparisons if subject.comparisons else ())

    root = ElementTree.Element("testsuites")
    suite = _add(root, "testsuite", name=_SUITE)
    if subject.result:
        suite.set("timestamp", _legal(subject.result.created.removesuffix("Z")))
    for id in dict.fromkeys([*benchmarks, *verdicts]):
        problems = [problem for problem in outcome.problems if problem.id == id]
        _add_case(suite, id, benchmarks.get(id), verdicts.get(id, []), problems)
    interrupted = subject.result is not None and not subject.result.complete
    compared_nothing = subject.comparisons is not None and not subject.comparisons.comparisons
    if interrupted or compared_nothing or (outcome.tone == "error" and not outcome.problems):
        _add(_add(suite, "testcase", classname=_SUITE, name="the whole run"), "error", message=outcome.headline)
    if outcome.notes:
        _add(suite, "system-out").text = _legal("\n".join(outcome.notes))
    totals = {name: str(len(suite.findall(f"testcase/{tag}"))) for name, tag in _COUNTED.items()}
    time = f"{sum(float(case.get('time', 0)) for case in suite):.9f}"
    suite.attrib |= {"tests": str(len(suite.findall("testcase"))), **totals, "time": time}
    root.attrib = {name: suite.attrib[name] for name in ("name", "tests", "failures", "errors", "time")}
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _add_case(
    suite: ElementTree.Element, id: str, benchmark: Benchmark | None, rows: list[Comparison], problems: list[Problem]
) -> None:
    metrics = benchmark.metrics if benchmark else {}
    times = {row.metric: row.head for row in rows} | {name: metric.value for name, metric in metrics.items()}
    time = next((value for name in MAIN_TIMES if (value := times.get(name)) is not None), None)
    case = _add(suite, "testcase", classname=_SUITE, name=id, **({} if time is None else {"time": f"{time:.9f}"}))
    if metrics:
        properties = _add(case, "properties")
        for name, metric in metrics.items():
            _add(properties, "property", name=name, value=repr(metric.value))
    if problems:
        worst = problems[0]
        text = (benchmark and benchmark.error) or "\n".join(problem.detail for problem in problems)
        tag = "error" if worst.kind in (Verdict.FAILED, Verdict.MISSING) else "failure"
        _add(case, tag, type=worst.kind, message=worst.detail).text = _legal(text)
    elif benchmark and benchmark.status == Status.SKIPPED:
        _add(case, "skipped", message=benchmark.error or "")
    lines = [
        *(f"{row.verdict}: {describe_with_cause(row)}" for row in rows),
        *(f"{name}: {format_quantity(metric.value, metric.unit)}" for name, metric in metrics.items()),
        *(f"warning: {warning.message}" for warning in (benchmark.warnings if benchmark else ())),
    ]
    if lines:
        _add(case, "system-out").text = _legal("\n".join(lines))


def _add(parent: ElementTree.Element, tag: str, /, **attributes: str) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {name: _legal(value) for name, value in attributes.items()})


def _legal(text: str) -> str:
    """XML has no way to write some characters."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))
