"""Says whether one stored result is slower than another, and why.

Each side is a result's folder or JSON file, or a trace; BASE may also be a history site. The exit status is 3
on a regression, and 1 if a benchmark is missing or fails. Runs with --processes=5 give the closest intervals.

Example:
  xla-bench compare before/ after/ --threshold=2%
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from xla_bench.cli.output import add_format_flag, print_record
from xla_bench.cli.parser import Parser
from xla_bench.cli.verdict_flags import add_verdict_flags, thresholds_from
from xla_bench.system.errors import ExitStatus

if TYPE_CHECKING:
    from xla_bench.results.model import Result


def add_flags(parser: Parser) -> None:
    parser.add_argument("base", type=Path, metavar="BASE", help="the result to compare with")
    parser.add_argument("head", type=Path, metavar="HEAD", help="the result to judge")
    add_verdict_flags(parser)
    parser.add_boolean("--by_order", help="pair the benchmarks by position, not by id")
    add_format_flag(parser)


def main(args: argparse.Namespace) -> ExitStatus:
    from xla_bench.history.baseline import Baseline, load_baseline
    from xla_bench.history.store import is_history
    from xla_bench.reports.comparison import comparison_document, comparison_tables
    from xla_bench.results.store import result_file
    from xla_bench.verdicts.compare import compare_results

    head = _load(args.head, args.base)
    if is_history(args.base):
        base = load_baseline(args.base, head)
    else:
        base = Baseline(_load(args.base, args.head), result_file(args.base).parent, noise={}, notices=[])
    found = compare_results(
        base.result,
        head,
        thresholds_from(args),
        noise=base.noise,
        base_folder=base.folder,
        head_folder=result_file(args.head).parent,
        by_order=args.by_order,
        command=args.command_line,
    )
    found.warnings.extend(base.notices)
    print_record(found, args.format, lambda: comparison_document(found), lambda: comparison_tables(found))
    return found.exit_status(args.fail_on)


def _load(path: Path, other: Path) -> "Result":
    """A result's folder is a log folder too, and is taken as one if the other side is only a trace."""
    from xla_bench.reports.subject import is_trace, trace_result
    from xla_bench.results.store import load_result

    is_traced = is_trace(path) or (path.is_dir() and is_trace(other))
    return trace_result(path) if is_traced else load_result(path)
