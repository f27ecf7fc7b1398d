"""The flags that `ab`, `bisect` and `tune` share."""

import argparse
import dataclasses
from typing import TYPE_CHECKING

from xla_bench.cli import job_flags
from xla_bench.cli.device_flags import add_device_flags, with_device_options
from xla_bench.cli.output import add_format_flag, add_output_dir_flag
from xla_bench.cli.parser import Parser, integer_from, positive_number
from xla_bench.cli.target_flags import add_target_flag, for_target, targets_from
from xla_bench.system.errors import InputError

if TYPE_CHECKING:
    from xla_bench.experiments.ab import AbOptions
    from xla_bench.jobs.job import Job, Runtime
    from xla_bench.programs.program import Program
    from xla_bench.verdicts.thresholds import Thresholds


def add_experiment_flags(parser: Parser) -> None:
    parser.add_argument(
        "--max_time",
        type=positive_number,
        default=60.0,
        metavar="SECONDS",
        help="for one comparison, which still takes five pairs of processes (default %(default)g)",
    )
    parser.add_argument(
        "--processes", type=integer_from(1), metavar="N", help="take N pairs of processes, not as many as it needs"
    )
    parser.add_argument("--num_repeats", type=integer_from(1), metavar="N", help="take N samples in each process")
    parser.add_argument(
        "--tolerance", type=_tolerance, metavar="X", help="the relative error allowed in outputs (default: by type)"
    )
    parser.add_boolean("--profile", default=True, help="skip the profile, and so the ops that changed")
    job_flags.add_runtime_flags(parser)
    job_flags.add_module_flags(parser)
    job_flags.add_argument_flags(parser)
    add_device_flags(parser)
    add_target_flag(parser)
    add_output_dir_flag(parser)
    add_format_flag(parser)


def plan_from(args: argparse.Namespace, thresholds: "Thresholds", check_outputs: bool = True) -> "AbOptions":
    from xla_bench.experiments.ab import AbOptions

    return AbOptions(thresholds, args.max_time, args.processes, check_outputs, args.tolerance)


def experiment_jobs(args: argparse.Namespace, program: "Program", runtime: "Runtime") -> list["Job"]:
    """One, or one for each target."""
    from xla_bench.jobs.job import Sampling

    if args.targets and runtime.engine != "embedded":
        raise InputError("--target compiles with jaxlib, not with a runner.", "Leave one of them out.")
    job = with_device_options(job_flags.job_from(args, program, runtime), args)
    job = dataclasses.replace(job, sampling=Sampling(args.num_repeats), profile=args.profile)
    return [for_target(job, target) for target in targets_from(args)] or [job]


def only_job(args: argparse.Namespace, command: str) -> "Job":
    from xla_bench.programs.loading import load_programs

    programs = load_programs([path := args.module])
    if len(programs) != 1:
        raise InputError(
            f"{path} holds {len(programs)} modules, and {command} takes one.", "Name a file with only one."
        )
    job, *more = experiment_jobs(args, programs[0], job_flags.runtime_from(args))
    if more:
        raise InputError(f"{command} takes one target.", "Run it once for each.")
    return job


def _tolerance(text: str) -> float:
    return 0.0 if text.strip() in ("0", "0.0") else positive_number(text)
