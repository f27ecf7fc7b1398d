"""Times each module, writes its profile, and shows where the time goes.

A MODULE is HLO text, an HLO proto or snapshot, StableHLO, a folder that --xla_dump_to filled, or - for standard input.

Examples:
  xla-bench run hlo/sqrt_transpose.hlo
  xla-bench run step.hlo --inputs=batch.npz --xla_cpu_enable_fast_math=true
  xla-bench run dump --filter=train_step
  xla-bench run step.hlo --extract=fusion.12 --anonymize > fusion.hlo
"""

import argparse
import dataclasses
import os
import sys
from pathlib import Path

from xla_bench.cli import job_flags, runner_flags
from xla_bench.cli.output import add_result_flags, measure_and_print
from xla_bench.cli.parser import Parser
from xla_bench.cli.progress import showing_progress, warn
from xla_bench.engines.embedded.starting import starting_worker_for
from xla_bench.jobs.job import Job
from xla_bench.jobs.option import Scope
from xla_bench.jobs.schema import OptionValues, conflict, uses_runner
from xla_bench.system.errors import ExitStatus, InputError
from xla_bench.system.patterns import FILTER_HELP
from xla_bench.system.text import say


def add_flags(parser: Parser) -> None:
    parser.add_argument("modules", nargs="*", metavar="MODULE", help="what to run")
    parser.add_argument(
        "--filter",
        action="append",
        default=[],
        metavar="PATTERN",
        help=f"only modules whose name matches: {FILTER_HELP}",
    )
    parser.add_boolean("--all_modules", help="sample and show a dump's trivial modules like the others")
    job_flags.add_option_flags(parser, Scope.ALL)
    runner_flags.add_rank_flags(parser)
    parser.add_argument("--extract", metavar="OP", help="print this op or fusion as a module of its own; run nothing")
    parser.add_boolean("--anonymize", help="leave your paths and names out of the module that --extract prints")
    add_result_flags(parser)
    parser.add_boolean("--build", help="first build the configured XLA, and run its hlo_runner_main")
    runner_flags.add_runner_flags(parser)


def main(args: argparse.Namespace) -> ExitStatus:
    # A folder's modules get their workers from a fork server.
    has_own_worker = not (args.build or args.targets or any(map(os.path.isdir, args.modules[:1])))
    with starting_worker_for(job_flags.options_from(args), has_own_worker):
        return _run(args)


def _run(args: argparse.Namespace) -> ExitStatus:
    jobs = _jobs_from(args)
    if args.extract:
        _print_extracted(jobs[0], args)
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


def _print_extracted(job: Job, args: argparse.Namespace) -> None:
    from xla_bench.engines.embedded.session import extract_op
    from xla_bench.hlo.anonymous import anonymous
    from xla_bench.hlo.text import read_module

    with showing_progress() as progress:
        text = extract_op(job, args.extract, progress)
    if not args.anonymize:
        sys.stdout.write(text)
        say("The module can hold your file paths and function names. For a public report, add: --anonymize")
        return
    module = anonymous(read_module(text))
    sys.stdout.write(str(module))
    say("Paths and names were left out. Shapes and the values of constants stay.")
    if targets := sorted({each.target for each in module.instructions("custom-call")}):
        warn(f"custom calls keep their targets and backend configs, which they need to run: {', '.join(targets)}")


def _jobs_from(args: argparse.Namespace) -> list[Job]:
    from xla_bench.programs.loading import STANDARD_INPUT
    from xla_bench.programs.selection import select_programs

    if args.anonymize and not args.extract:
        raise InputError("--anonymize changes only what --extract prints.", "Add --extract=OP, or leave it out.")
    if not args.modules and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("no module was named.", "For example: xla-bench run module.hlo")
    programs = select_programs(args.modules or [STANDARD_INPUT], args.filter, args.all_modules)
    options, ranks = job_flags.options_from(args), runner_flags.ranks_from(args)
    for flag, value in (("dump_outputs", options.get("dump_outputs")), ("extract", args.extract)):
        if value and len(programs) > 1:
            raise InputError(
                f"--{flag} is for one module, but there are {len(programs)}.", "Name only one, or use --filter."
            )
    if args.extract and (args.build or uses_runner(options)):
        raise InputError("the hlo_runner engine cannot honour --extract.", "Use --engine=embedded.")
    if ranks and "dump_outputs" in options and not args.enable_mock_nccl:
        raise InputError("--dump_outputs needs all the outputs on one host.", "Run the module on one host for that.")
    if args.build:
        _build_first(job_flags.for_each_target(options, args)[0])
        options["engine"] = "hlo_runner"
    jobs = job_flags.jobs_from(
        args, programs, runner_flags.with_runner_options(options, args), prefer_built_runner=not args.extract
    )
    jobs = [dataclasses.replace(job, runtime=dataclasses.replace(job.runtime, ranks=ranks)) for job in jobs]
    return [runner_flags.with_runner_outputs(job, args, len(jobs)) for job in jobs]


def _build_first(options: OptionValues) -> None:
    from xla_bench.toolchain.build import rebuild_current
    from xla_bench.toolchain.configuration import require_configuration

    if "hlo_runner" in options or options.get("engine") == "embedded":
        raise InputError("--build runs the configured XLA, but another flag chooses what runs.", "Give one of them.")
    if problem := conflict({**options, "engine": "hlo_runner"}, "--"):  # now, and not after an hour's build
        raise InputError(*problem)
    with showing_progress() as progress:
        rebuild_current(require_configuration(), progress, warn)
