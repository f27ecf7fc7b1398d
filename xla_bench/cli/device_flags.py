"""The flags that choose and condition devices, on one host or on several."""

import argparse
import dataclasses
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from xla_bench.cli.parser import Parser, integer_from
from xla_bench.system.errors import InputError

if TYPE_CHECKING:
    from xla_bench.jobs.job import Job, Ranks

# The rank and the number of ranks. sbatch sets Slurm's other variables too, but only srun sets a step's.
_LAUNCHERS = (("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"))


def add_device_flags(parser: Parser) -> None:
    parser.add_argument(
        "--devices", type=_positions, metavar="I,J", help="which of the visible GPUs or TPU chips to use, from 0"
    )
    parser.add_boolean("--cold_cache", help="clear the device's last-level cache before each run")
    parser.add_argument(
        "--autotune_dir", type=Path, metavar="DIR", help="save the GPU autotuner's choices here, and keep to them"
    )


def add_rank_flags(parser: Parser) -> None:
    parser.add_argument("--task_id", type=integer_from(0), metavar="I", help="this host's rank; mpirun and srun set it")
    parser.add_argument("--num_nodes", type=integer_from(1), metavar="N", help="how many ranks run the module together")
    parser.add_argument("--address", metavar="HOST:PORT", help="where task 0 listens for the others")


def with_device_options(job: "Job", args: argparse.Namespace) -> "Job":
    from xla_bench.system.files import write_error

    flags = job.runtime.xla_flags
    if args.autotune_dir:
        try:
            args.autotune_dir.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise write_error(args.autotune_dir, error) from None
        flags = (*flags, f"--xla_gpu_per_fusion_autotune_cache_dir={args.autotune_dir.absolute()}")
    runtime = dataclasses.replace(job.runtime, xla_flags=flags, devices=args.devices)
    return dataclasses.replace(job, runtime=runtime, cold_cache=args.cold_cache)


def with_ranks(job: "Job", args: argparse.Namespace) -> "Job":
    ranks = _ranks_from(args)
    if ranks and job.dump_outputs:
        raise InputError("--dump_outputs needs all the outputs on one host.", "Run the module on one host for that.")
    return dataclasses.replace(job, runtime=dataclasses.replace(job.runtime, ranks=ranks))


def _ranks_from(args: argparse.Namespace) -> "Ranks | None":
    from xla_bench.jobs.job import Ranks

    launched = next(
        (
            (int(os.environ[rank]), int(os.environ[size]))
            for rank, size in _LAUNCHERS
            if {rank, size} <= set(os.environ)
        ),
        None,
    )
    task_id, num_nodes = launched or (0, 1)
    num_nodes = args.num_nodes or num_nodes
    if num_nodes == 1 and (args.num_nodes or not args.task_id):
        return None
    task_id = task_id if args.task_id is None else args.task_id
    if task_id >= num_nodes:
        raise InputError(f"there is no task {task_id} among {num_nodes}.", "Give --num_nodes; tasks count from 0.")
    if not (args.address or launched):
        raise InputError(
            f"{num_nodes} ranks need a place to meet.", "Give each the same --address=HOST:PORT, of task 0."
        )
    if args.address and not re.fullmatch(r".+:\d{1,5}", args.address):
        raise InputError(f"--address={args.address} has no port.", "Write it as HOST:PORT.")
    return Ranks(task_id, num_nodes, args.address)


def _positions(text: str) -> tuple[int, ...]:
    positions = tuple(map(integer_from(0), text.split(",")))
    if len(set(positions)) < len(positions):
        raise argparse.ArgumentTypeError(f"{text!r} names a device twice")
    return positions
