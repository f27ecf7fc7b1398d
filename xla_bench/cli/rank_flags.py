"""The flags that run one module on several hosts."""

import argparse
import os
import re

from xla_bench.cli.parser import Parser, integer_from
from xla_bench.jobs.job import Ranks
from xla_bench.system.errors import InputError

# The rank and the number of ranks. sbatch sets Slurm's other variables too, but only srun sets a step's.
_LAUNCHERS = (("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"))


def add_rank_flags(parser: Parser) -> None:
    parser.add_argument("--task_id", type=integer_from(0), metavar="I", help="this host's rank; mpirun and srun set it")
    parser.add_argument("--num_nodes", type=integer_from(1), metavar="N", help="how many ranks run the module together")
    parser.add_argument("--address", metavar="HOST:PORT", help="where task 0 listens for the others")


def ranks_from(args: argparse.Namespace) -> Ranks | None:
    if args.enable_mock_nccl:  # the other ranks are simulated, so they need no address
        return Ranks(args.task_id or 0, args.num_nodes) if args.num_nodes else None
    present = ((rank, size) for rank, size in _LAUNCHERS if rank in os.environ and size in os.environ)
    launched = next(((int(os.environ[rank]), int(os.environ[size])) for rank, size in present), None)
    task_id, num_nodes = launched or (0, 1)
    num_nodes = args.num_nodes or num_nodes
    if num_nodes == 1 and (args.num_nodes or not args.task_id):
        return None
    task_id = task_id if args.task_id is None else args.task_id
    if task_id >= num_nodes:
        raise InputError(f"there is no task {task_id} among {num_nodes}.", "Give --num_nodes; tasks count from 0.")
    if not (args.address or launched):
        raise InputError(
            f"{num_nodes} ranks need a coordinator address.", "Give each the same --address=HOST:PORT, of task 0."
        )
    if args.address and not re.fullmatch(r".+:\d{1,5}", args.address):
        raise InputError(f"--address={args.address} has no port.", "Write it as HOST:PORT.")
    return Ranks(task_id, num_nodes, args.address)
