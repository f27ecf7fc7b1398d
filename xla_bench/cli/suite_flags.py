"""The flags that choose a suite's jobs, and those that go before its settings."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xla_bench.cli import job_flags
from xla_bench.cli.parser import Parser
from xla_bench.system.errors import InputError
from xla_bench.system.patterns import FILTER_HELP

if TYPE_CHECKING:
    from xla_bench.suites.plan import Selection

_MOST_SHARDS = 10_000
_SETTINGS = (
    *("backend", "engine", "hlo_runner", "python", "jax", "launcher"),
    *("timeout", "num_repeats", "time_budget", "processes", "profile"),
)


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
    job_flags.add_runtime_flags(parser)
    job_flags.add_sampling_flags(parser, processes=5)


def selection_from(args: argparse.Namespace) -> "Selection":
    from xla_bench.suites.plan import Selection

    return Selection(args.filter, args.tags, args.cell, args.shard)


def settings_from(args: argparse.Namespace) -> dict[str, Any]:
    """Only those that were typed, since a flag's default must not go before the suite's setting."""
    from xla_bench.suites.settings import read_setting

    typed = {word.partition("=")[0].replace("-", "_").removeprefix("__") for word in args.command_line}
    typed |= set() if args.profile else {"profile"}
    values = {key: getattr(args, key) for key in _SETTINGS if key in typed}
    if values.get("backend") == "auto":
        del values["backend"]
    if args.imports:
        values["imports"] = args.imports
    settings = {}
    for key, value in values.items():
        try:
            settings[key] = read_setting(key, str(value) if isinstance(value, Path) else value, Path())
        except ValueError as error:
            raise InputError(f"--{key}: {error}") from None
    # The interpreter and the runner are left out, so that nothing is installed or looked for before the plan.
    flags_alone = argparse.Namespace(**vars(args) | dict.fromkeys(("python", "jax", "engine", "hlo_runner")))
    if flags := job_flags.runtime_from(flags_alone).xla_flags:
        settings["xla_flags"] = flags
    return settings


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= _MOST_SHARDS:
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, and N up to {_MOST_SHARDS:,}")
    return int(match[1]), int(match[2])
