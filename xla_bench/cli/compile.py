"""Compiles each module for a device that need not be here, and shows its kernels, memory and compile time.

Nothing is run and no argument is allocated. Without --target, it compiles for this machine's own backend.

Examples:
  xla-bench compile step.hlo --target=h100
  xla-bench compile step.hlo --target=a100,b200 --num_partitions=8
"""

import argparse

from xla_bench.cli import job_flags
from xla_bench.cli.output import add_result_flags, measure_and_print
from xla_bench.cli.parser import Parser, integer_from
from xla_bench.cli.target_flags import add_target_flag, for_target, targets_from
from xla_bench.system.errors import ExitStatus, InputError


def add_flags(parser: Parser) -> None:
    parser.add_argument("modules", nargs="+", metavar="MODULE", help="what to compile, in any form that run takes")
    add_target_flag(parser)
    job_flags.add_runtime_flags(parser)
    job_flags.add_module_flags(parser)
    parser.add_argument(
        "--processes", type=integer_from(1), default=1, metavar="N", help="fresh processes to time the compiler in"
    )
    add_result_flags(parser)


def main(args: argparse.Namespace) -> ExitStatus:
    from xla_bench.jobs.job import Job, Sampling
    from xla_bench.programs.loading import load_programs

    targets, programs = targets_from(args), load_programs(args.modules)
    if args.jax and targets and args.backend == "auto":
        # That release's environment needs the plugin too.
        args.backend = max(target.backend for target in targets)
    runtime = job_flags.runtime_from(args)
    if runtime.engine != "embedded":
        raise InputError("compile works with the embedded engine only.", "For a runner: xla-bench run --compile_only")
    jobs = [
        Job(
            program,
            runtime,
            sampling=Sampling(processes=args.processes),
            timeout=args.timeout,
            compile_only=True,
            num_replicas=args.num_replicas,
            num_partitions=args.num_partitions,
            backend_only=args.run_xla_backend_only,
        )
        for program in programs
    ]
    if targets:
        jobs = [for_target(job, target) for job in jobs for target in targets]
    return measure_and_print(jobs, args).exit_status()
