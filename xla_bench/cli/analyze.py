"""Turns xspace traces from CPU, CUDA, ROCm or TPU into timing tables. It needs no accelerator.

A trace is a .xplane.pb file, gzipped or not, or a log folder. The hosts of one profile are taken together.
A saved log of hlo_runner_main gives its timings.

Examples:
  xla-bench analyze /tmp/jax-trace
  xla-bench analyze host.xplane.pb --group_by=scope,kernel --filter=attention --start=1.5s --end=2s
"""

import argparse
import gc
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from xla_bench.cli.analyze_logs import analyze_runner_logs
from xla_bench.cli.output import DEFAULT_TOP, add_format_flag, print_result
from xla_bench.cli.parser import Parser, integer_from, positive_number
from xla_bench.cli.progress import showing_progress
from xla_bench.system.errors import ExitStatus, InputError
from xla_bench.system.patterns import FILTER_HELP, name_pattern
from xla_bench.system.text import printable

if TYPE_CHECKING:
    from xla_bench.results.model import Result
    from xla_bench.trace.discovery import Profile
    from xla_bench.trace.selection import Selection

_SECONDS = {"": 1.0, "s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}


def add_flags(parser: Parser) -> None:
    parser.add_argument("traces", nargs="+", type=Path, metavar="TRACE", help="a .xplane.pb file or a log folder")
    parser.add_argument(
        "--group_by",
        action="append",
        default=[],
        metavar="KEYS",
        help="op, kernel, category, module, scope, source, phase, device, run, step, host or all;"
        " default: op,category, and phase for a training step",
    )
    parser.add_argument(
        "--top",
        type=integer_from(0),
        metavar="N",
        help=f"rows of each table, or 0 for all; default: {DEFAULT_TOP}, but all in JSON and CSV",
    )
    parser.add_argument(
        "--filter", metavar="PATTERN", help=f"only events whose op, kernel or scope holds this: {FILTER_HELP}"
    )
    parser.add_argument("--start", type=_moment, metavar="TIME", help="from the profile's start: 1.5, 1.5s, 20ms")
    parser.add_argument("--end", type=_moment, metavar="TIME", help="where that time window ends")
    parser.add_argument("--peak_flops", type=positive_number, metavar="FLOP/S", help="the roofline's compute limit")
    parser.add_argument("--peak_bandwidth", type=positive_number, metavar="B/S", help="the roofline's memory limit")
    parser.add_argument("--output_dir", type=Path, metavar="DIR", help="also keep the result and its traces here")
    add_format_flag(parser, "xla_stats", "perfetto")


def main(args: argparse.Namespace) -> ExitStatus:
    if (status := analyze_runner_logs(args)) is not None:
        return status
    # Neither BLAS's threads nor the cycle collector has work here, and together they take a tenth of the time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        return _analyze(args)
    finally:
        gc.freeze()
        gc.enable()


def _analyze(args: argparse.Namespace) -> ExitStatus:
    from xla_bench.devices.description import Machine
    from xla_bench.results.model import Result
    from xla_bench.trace.analysis import Query, analyze_trace, groupings, select_profiles
    from xla_bench.trace.discovery import find_profiles
    from xla_bench.trace.log_folder import refuse_pipes

    _refuse_idle_flags(args)
    for_people = args.format in ("table", "markdown")
    query = Query(
        group_by=groupings(args.group_by),
        top=0 if for_people else args.top or 0,
        pattern=name_pattern(args.filter) if args.filter else None,
        window=(args.start, args.end),
        peak_flops=args.peak_flops,
        peak_bandwidth=args.peak_bandwidth,
    )
    benchmarks, selections = [], {}
    with showing_progress(first_line_after=1.0) as progress:
        progress("looking for traces")
        profiles = find_profiles(args.traces)
        if args.output_dir:
            refuse_pipes(profiles)
        for name, selection in select_profiles(profiles, query, progress):
            if args.format in ("xla_stats", "perfetto"):
                selections[name] = selection
            else:
                progress(f"making the tables of {name}")
                benchmarks.append(analyze_trace(name, selection, query))
    if selections:
        return (_print_xla_stats if args.format == "xla_stats" else _print_perfetto)(selections)
    result = Result.new(Machine(), benchmarks, args.command_line)
    if args.output_dir:
        result = _save(result, profiles, args.output_dir)
    if for_people:
        from xla_bench.reports.trace import for_reading

        result = for_reading(result)
    print_result(result, args.format, DEFAULT_TOP if args.top is None else args.top)
    return ExitStatus.DONE


def _moment(text: str) -> float:
    match = re.fullmatch(r"\s*(-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-zµ]*)\s*", text.lower())
    if not match or match[2] not in _SECONDS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 1.5, 1.5s, 20ms or 300us")
    return float(match[1]) * _SECONDS[match[2]]


def _refuse_idle_flags(args: argparse.Namespace) -> None:
    of_tables = ("group_by", "top", "peak_flops", "peak_bandwidth", "output_dir")
    idle = {"perfetto": of_tables, "xla_stats": (*of_tables, "filter", "start", "end")}.get(args.format, ())
    if given := [name for name in idle if getattr(args, name) not in (None, [])]:
        raise InputError(f"--{given[0]} has no effect with --format={args.format}.", "Leave one of them out.")


def _print_xla_stats(selections: dict[str, "Selection"]) -> ExitStatus:
    from xla_bench.trace.tables.xla_stats import unrecorded_note, xla_stats, xla_stats_text

    for name, selection in selections.items():
        totals = xla_stats(selection.full)
        _warn([*(warning.message for warning in selection.full.warnings), *filter(None, [unrecorded_note(totals)])])
        sys.stdout.write((f"# {printable(name)}\n" if len(selections) > 1 else "") + xla_stats_text(totals))
    return ExitStatus.DONE


def _print_perfetto(selections: dict[str, "Selection"]) -> ExitStatus:
    from xla_bench.reports.perfetto import write_perfetto

    _warn(warning.message for selection in selections.values() for warning in selection.full.warnings)
    write_perfetto(selections, sys.stdout)
    return ExitStatus.DONE


def _save(result: "Result", profiles: list["Profile"], requested: Path) -> "Result":
    from msgspec.structs import replace

    from xla_bench.reports.markdown import render_markdown
    from xla_bench.reports.result import result_document
    from xla_bench.reports.trace import for_reading
    from xla_bench.results.folder import claim_folder
    from xla_bench.results.store import save_result
    from xla_bench.system.files import write_whole
    from xla_bench.trace.log_folder import lay_out

    folder = claim_folder(requested)
    placed = zip(result.benchmarks, lay_out(profiles, folder, link=False), strict=True)
    result = replace(result, benchmarks=[replace(own, artifacts={"xspace": str(files[0])}) for own, files in placed])
    write_whole(folder / "result.md", render_markdown(result_document(for_reading(result), DEFAULT_TOP)))
    save_result(result, folder)
    print(f"Saved in {printable(str(folder))}", file=sys.stderr)
    return result


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        print(f"warning: {printable(message)}", file=sys.stderr)
