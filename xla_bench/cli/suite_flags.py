"""The flags that choose a suite's jobs, and those that override its settings."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xla_bench.cli import job_flags
from xla_bench.cli.parser import Parser
from xla_bench.jobs.schema import SUITE_DEFAULTS, SUITE_SCOPES, TYPES
from xla_bench.system.patterns import FILTER_HELP

if TYPE_CHECKING:
    from xla_bench.suites.plan import JobSelection

_MOST_SHARDS = 10_000


def add_selection_flags(parser: Parser) -> None:
    parser.add_argument(
        "--filter",
        action="append",
        default=[],
        metavar="PATTERN",
        help=f"only jobs whose id holds this: {FILTER_HELP}",
    )
    parser.add_argument(
        "--tags",
        type=lambda text: [tag.strip() for tag in text.split(",") if tag.strip()],
        action="extend",
        default=[],
        metavar="TAG,-TAG",
        help="only jobs with one of these tags, and with none of those after a minus",
    )
    parser.add_argument("--shard", type=_shard, metavar="I/N", help="only the Ith of N equal shares, counted from 1")
    parser.add_argument("--cell", metavar="CELL", help="only this cell, as --format=github_matrix names it")


def add_setting_flags(parser: Parser) -> None:
    changed = {name: {"default": value} for name, value in SUITE_DEFAULTS.items()}
    job_flags.add_option_flags(parser, SUITE_SCOPES, changed, many_targets=False)


def selection_from(args: argparse.Namespace) -> "JobSelection":
    from xla_bench.suites.plan import JobSelection

    return JobSelection(args.filter, args.tags, args.cell, args.shard)


def settings_from(args: argparse.Namespace) -> dict[str, Any]:
    """Paths become absolute, as a suite file's are."""
    options = job_flags.options_from(args).items()
    return {name: TYPES[name].read_in(Path(), value) for name, value in options if (name, value) != ("backend", "auto")}


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= _MOST_SHARDS:
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, and N up to {_MOST_SHARDS:,}")
    return int(match[1]), int(match[2])
