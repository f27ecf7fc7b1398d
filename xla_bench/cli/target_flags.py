"""`--target`: compile for a device in place of running."""

import argparse
import dataclasses
from typing import TYPE_CHECKING

from xla_bench.cli.parser import Parser
from xla_bench.system.errors import InputError

if TYPE_CHECKING:
    from xla_bench.devices.targets import Target
    from xla_bench.jobs.job import Job


def add_target_flag(parser: Parser) -> None:
    parser.add_argument(
        "--target",
        dest="targets",
        action="append",
        default=[],
        metavar="NAME,...",
        help="compile for a100, h100, h200, b200, mi250, mi300x, cpu or the GPU that a file describes; run nothing",
    )


def targets_from(args: argparse.Namespace) -> list["Target"]:
    from xla_bench.devices.targets import find_target

    targets = list(dict.fromkeys(find_target(name) for names in args.targets for name in names.split(",")))
    if len({target.name for target in targets}) < len(targets):
        raise InputError("two of the targets have the same name.", "Rename one of the files.")
    if foreign := [
        target.name for target in targets if getattr(args, "backend", "auto") not in ("auto", target.backend)
    ]:
        raise InputError(f"{foreign[0]} is no {args.backend} target.", "Leave out --backend: the target decides it.")
    return targets


def for_target(job: "Job", target: "Target") -> "Job":
    return dataclasses.replace(job, compile_only=True, target=target, params={**job.params, "target": target.name})
