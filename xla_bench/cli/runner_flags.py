"""hlo_runner_main's command line, so that `xla-bench run` can take its place on either engine."""

import argparse
import dataclasses
import os
import re
from pathlib import Path

from xla_bench.cli.parser import Parser, boolean, integer_from, one_of, parsed_by
from xla_bench.engines.hlo_runner.flags import (
    ACTED_ON,
    PARTITIONER_FLAGS,
    PASSED_ON,
    XSPACE_FLAG,
    flag_values,
    flag_words,
)
from xla_bench.jobs import values
from xla_bench.jobs.job import Job, Ranks
from xla_bench.jobs.schema import OptionValues, merged
from xla_bench.system.errors import InputError

_INPUT_FORMATS = (
    *("text", "proto_text", "proto_binary", "snapshot_proto_binary", "stablehlo"),
    *("unoptimized_snapshot_proto_binary", "unoptimized_snapshot_proto_text"),
)
_OUTPUT_MODES = ("return_outputs", "not_return_outputs", "return_device_0_outputs")
# The rank and the number of ranks. sbatch sets Slurm's other variables too, but only srun sets a step's.
_LAUNCHERS = (("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"))


def add_runner_flags(parser: Parser) -> None:
    """Only the commonest are shown by --help."""
    parser.add_argument("--device_type", **one_of("gpu", "host"), help="hlo_runner_main's other flags work too")
    parser.add_boolean("--compile_only", help="compile, and run nothing")
    parser.add_boolean("--log_output", default=None, help="write the arguments' and outputs' values to values.log")
    parser.add_argument(f"--{XSPACE_FLAG}", metavar="FILE", help="also write the trace here")
    hidden = argparse.SUPPRESS
    parser.add_argument("--input_format", **one_of(*_INPUT_FORMATS), help=hidden)  # a file's content says it
    parser.add_argument("--output_mode", **one_of(*_OUTPUT_MODES), help=hidden)
    parser.add_argument("--gpu_client_mem_fraction", type=parsed_by(_fraction), help=hidden)
    parser.add_argument("--append_profile_to_csv_file", help=hidden)
    parser.add_boolean("--run", default=True, help=hidden)
    for name in ("profile_execution", "xla_dump_as_text", "xla_dump_as_proto"):
        parser.add_boolean(f"--{name}", help=hidden)
    declared = ("log_output", "output_mode", "gpu_client_mem_fraction", XSPACE_FLAG)
    for name, default in (PASSED_ON | ACTED_ON).items():
        if name not in declared:
            kind = boolean if default in ("true", "false") else integer_from(-1) if default else str
            parser.add_argument(f"--{name}", type=kind, help=hidden)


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


def with_runner_options(options: OptionValues, args: argparse.Namespace) -> OptionValues:
    """Adds the options that the runner's flags stand for."""
    dumps = tuple(
        f"--xla_dump_hlo_as_{form}=true" for form in ("text", "proto") if getattr(args, f"xla_dump_as_{form}")
    )
    options = merged({"runner_flags": tuple(flag_words(_asked(args)))}, options, {"xla_flags": dumps})
    backend = options.get("backend", "auto")
    if args.device_type and backend == "auto":
        from xla_bench.engines.hlo_runner.choice import gpu_backend

        options["backend"] = "cpu" if args.device_type == "host" else gpu_backend(options.get("hlo_runner"))
    elif args.device_type and backend not in (["cpu"] if args.device_type == "host" else ["cuda", "rocm"]):
        raise InputError(f"--device_type={args.device_type} contradicts --backend={backend}.", "Give one of them.")
    return options


def with_runner_outputs(job: Job, args: argparse.Namespace, module_count: int) -> Job:
    from xla_bench.engines.resolve import refuse_on_embedded

    compile_only = job.compile_only or args.compile_only or not args.run
    asked = flag_values(job.runtime.runner_flags)
    if job.runtime.engine == "embedded" and args.append_profile_to_csv_file:
        refuse_on_embedded(["append_profile_to_csv_file"])
    if compile_only and job.dump_outputs:
        raise InputError("--compile_only makes no outputs for --dump_outputs.", "Give one of them.")
    if XSPACE_FLAG in asked:
        if not job.profile:
            raise InputError(f"--profile=false makes no trace for --{XSPACE_FLAG}.", "Give one of them.")
        asked[XSPACE_FLAG] = str(_xspace_path(asked[XSPACE_FLAG], job, module_count))
    if literal_path := asked.get("dump_output_literal_to"):
        if not literal_path.endswith(".txt") or module_count > 1:
            raise InputError("--dump_output_literal_to takes a .txt file, for one module.", "Or use --dump_outputs.")
        _create_folder_of(Path(literal_path))
    return dataclasses.replace(job, compile_only=compile_only).with_runtime(runner_flags=tuple(flag_words(asked)))


def _asked(args: argparse.Namespace) -> dict[str, str]:
    """Without those at the runner's default, which every engine honours."""
    asked = {}
    for name, default in (PASSED_ON | ACTED_ON).items():
        value = getattr(args, name)
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if value is not None and (text != default or name in PARTITIONER_FLAGS):
            asked[name] = text
    return asked


def _xspace_path(text: str, job: Job, module_count: int) -> Path:
    """The runner lets modules and ranks overwrite one file. Here each gets its own."""
    from xla_bench.results.folder import unique_stem

    path, ranks = Path(text).expanduser().absolute(), job.runtime.ranks
    is_folder = text.endswith("/") or path.is_dir()
    marks = [unique_stem(job.id)] if is_folder or module_count > 1 else []
    marks += [f"task_{ranks.task_id}"] if ranks and ranks.num_nodes > 1 else []
    first, dot, suffixes = path.name.partition(".")
    if is_folder:
        path /= ".".join([*marks, "xplane.pb"])
    else:
        path = path.with_name(".".join([first, *marks]) + dot + suffixes)
    _create_folder_of(path)
    return path


def _create_folder_of(path: Path) -> None:
    """Now, because the runner finds a missing folder only after the run, and aborts."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create {path.parent}: {error.strerror}.", "Name another folder.") from None


def _fraction(value: object) -> float:
    if not 0 < (number := values.quantity(value, "")) < 1:
        raise ValueError(f"{value!r} is not a number between 0 and 1.")
    return number
