"""Times each module, writes its profile, and shows where the time goes.

A MODULE is HLO text, an HLO proto or snapshot, StableHLO, a folder that --xla_dump_to filled, or - for standard input.

Examples:
  xla-bench run hlo/sqrt_transpose.hlo
  xla-bench run step.hlo --inputs=batch.npz --xla_cpu_enable_fast_math=true
  xla-bench run step.hlo --extract=fusion.12 > fusion.hlo
"""

import argparse
import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from xla_bench.cli import device_flags, job_flags, runner_flags
from xla_bench.cli.output import add_result_flags, measure_and_print
from xla_bench.cli.parser import Parser
from xla_bench.cli.progress import say, showing_progress
from xla_bench.system.errors import ExitStatus, InputError

if TYPE_CHECKING:
    from xla_bench.jobs.job import Job


def add_flags(parser: Parser) -> None:
    parser.add_argument("modules", nargs="*", metavar="MODULE", help="what to run")
    job_flags.add_runtime_flags(parser)
    job_flags.add_module_flags(parser)
    job_flags.add_argument_flags(parser)
    job_flags.add_sampling_flags(parser)
    device_flags.add_device_flags(parser)
    device_flags.add_rank_flags(parser)
    parser.add_argument("--dump_outputs", type=Path, metavar="F.npz", help="save the outputs: arr_0, arr_1, ...")
    parser.add_argument("--extract", metavar="OP", help="print this op or fusion as a module of its own; run nothing")
    add_result_flags(parser)
    parser.add_boolean("--build", help="first build the configured XLA, and run its hlo_runner_main")
    runner_flags.add_runner_flags(parser)


def main(args: argparse.Namespace) -> ExitStatus:
    jobs = _jobs_from(args)
    if args.extract:
        from xla_bench.engines.embedded.session import extract_op

        with showing_progress() as progress:
            module = extract_op(jobs[0], args.extract, progress)
        sys.stdout.write(module)
        return ExitStatus.DONE
    result = measure_and_print(jobs, args)
    for benchmark in result.benchmarks:
        if args.log_output and "values" in benchmark.artifacts:
            say(f"The values of {benchmark.id} are in that folder's {benchmark.artifacts['values']}")
    if args.append_profile_to_csv_file:
        from xla_bench.engines.hlo_runner.profile_csv import append_row

        ranks = jobs[0].runtime.ranks
        rank = f"_{ranks.task_id}" if ranks and ranks.num_nodes > 1 else ""
        append_row(Path(f"{args.append_profile_to_csv_file}{rank}.csv"), result.benchmarks)
    return result.exit_status()


def _jobs_from(args: argparse.Namespace) -> list["Job"]:
    from xla_bench.programs.loading import STANDARD_INPUT, load_programs

    if not args.modules and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("no module was named.", "For example: xla-bench run module.hlo")
    programs = load_programs(args.modules or [STANDARD_INPUT])
    for flag in ("dump_outputs", "extract"):
        if getattr(args, flag) and len(programs) > 1:
            raise InputError(f"--{flag} is for one module, but there are {len(programs)}.", "Name only one.")
    if args.extract and (args.build or args.hlo_runner or args.engine == "hlo_runner"):
        raise InputError("the hlo_runner engine cannot honour --extract.", "Use --engine=embedded.")
    if args.build:
        _build_first(args)
    runtime = job_flags.runtime_from(runner_flags.with_device_type(args), prefer_built_runner=not args.extract)
    sampling = job_flags.sampling_from(args)
    jobs = [
        dataclasses.replace(
            job_flags.job_from(args, program, runtime),
            sampling=sampling,
            profile=args.profile,
            dump_outputs=args.dump_outputs,
        )
        for program in programs
    ]
    with_ranks = runner_flags.with_mock_ranks if args.enable_mock_nccl else device_flags.with_ranks
    jobs = [with_ranks(device_flags.with_device_options(job, args), args) for job in jobs]
    return [runner_flags.with_runner_flags(job, args, len(jobs)) for job in jobs]


def _build_first(args: argparse.Namespace) -> None:
    from xla_bench.cli.build import warn
    from xla_bench.toolchain.building import rebuild_current
    from xla_bench.toolchain.configuration import require_configuration

    if args.hlo_runner or args.python or args.jax or args.imports or args.engine == "embedded":
        raise InputError("--build runs the configured XLA, but another flag chooses what runs.", "Give one of them.")
    with showing_progress() as progress:
        rebuild_current(require_configuration(), progress, warn)
    args.engine = "hlo_runner"
