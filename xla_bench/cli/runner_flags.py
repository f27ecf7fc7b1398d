"""hlo_runner_main's command line, so that `xla-bench run` can take its place on either engine."""

import argparse
import dataclasses
import math
from pathlib import Path
from typing import TYPE_CHECKING

from xla_bench.cli.parser import Parser, boolean, integer_from, one_of
from xla_bench.engines.hlo_runner.flags import ACTED_ON, PASSED_ON, XSPACE_FLAG, flag_values, flag_words
from xla_bench.system.errors import InputError

if TYPE_CHECKING:
    from xla_bench.jobs.job import Job, Runtime

_INPUT_FORMATS = (
    *("text", "proto_text", "proto_binary", "snapshot_proto_binary", "stablehlo"),
    *("unoptimized_snapshot_proto_binary", "unoptimized_snapshot_proto_text"),
)
_OUTPUT_MODES = ("return_outputs", "not_return_outputs", "return_device_0_outputs")
# The engine turns these on for a module that needs them, so "false" is a choice too.
_PARTITIONER_FLAGS = ("use_spmd_partitioning", "use_shardy_partitioner")
_EMBEDDED_HONOURS = (
    *_PARTITIONER_FLAGS,
    *("log_output", "output_mode", XSPACE_FLAG, "use_layouts_from_hlo_module"),
    *("disable_all_hlo_passes", "gpu_client_mem_fraction"),
)
_INSTEAD = {"dump_output_literal_to": "--dump_outputs=F.npz", "append_profile_to_csv_file": "--format=csv"}


def add_runner_flags(parser: Parser) -> None:
    """Only the commonest are shown by --help."""
    parser.add_argument("--device_type", **one_of("gpu", "host"), help="hlo_runner_main's other flags work too")
    parser.add_boolean("--compile_only", help="compile, and run nothing")
    parser.add_boolean("--log_output", default=None, help="write the arguments' and outputs' values to values.log")
    parser.add_argument(f"--{XSPACE_FLAG}", metavar="FILE", help="also write the trace here")
    parser.add_argument(
        "--runner_flags", default="", metavar='"..."', help="for a flag that only your own hlo_runner_main has"
    )
    hidden = argparse.SUPPRESS
    parser.add_argument("--input_format", **one_of(*_INPUT_FORMATS), help=hidden)  # a file's content says it
    parser.add_argument("--output_mode", **one_of(*_OUTPUT_MODES), help=hidden)
    parser.add_argument("--gpu_client_mem_fraction", type=_fraction, help=hidden)
    parser.add_argument("--append_profile_to_csv_file", help=hidden)
    parser.add_boolean("--run", default=True, help=hidden)
    for name in ("profile_execution", "xla_dump_as_text", "xla_dump_as_proto"):
        parser.add_boolean(f"--{name}", help=hidden)
    declared = ("log_output", "output_mode", "gpu_client_mem_fraction", XSPACE_FLAG)
    for name, default in (PASSED_ON | ACTED_ON).items():
        if name not in declared:
            kind = boolean if default in ("true", "false") else integer_from(-1) if default else str
            parser.add_argument(f"--{name}", type=kind, help=hidden)


def with_device_type(args: argparse.Namespace) -> argparse.Namespace:
    """--device_type, as the --backend that it stands for."""
    if not args.device_type:
        return args
    if args.backend not in ("auto", *(["cpu"] if args.device_type == "host" else ["cuda", "rocm"])):
        raise InputError(f"--device_type={args.device_type} contradicts --backend={args.backend}.", "Give one of them.")
    if args.backend != "auto":
        return args
    from xla_bench.engines.hlo_runner.choice import gpu_backend

    backend = "cpu" if args.device_type == "host" else gpu_backend(args.hlo_runner)
    return argparse.Namespace(**{**vars(args), "backend": backend})


def with_mock_ranks(job: "Job", args: argparse.Namespace) -> "Job":
    """With --enable_mock_nccl the other ranks are pretended, so they need no address."""
    from xla_bench.jobs.job import Ranks

    ranks = Ranks(args.task_id or 0, args.num_nodes) if args.num_nodes else None
    return dataclasses.replace(job, runtime=dataclasses.replace(job.runtime, ranks=ranks))


def with_runner_flags(job: "Job", args: argparse.Namespace, module_count: int) -> "Job":
    from xla_bench.engines.environment import split_flags

    compile_only = args.compile_only or not args.run
    asked = _asked(args) | flag_values(split_flags(args.runner_flags, "--runner_flags"))
    if job.runtime.engine == "embedded":
        _refuse_on_embedded([*asked, *(["append_profile_to_csv_file"] if args.append_profile_to_csv_file else [])])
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
    runtime = _translated(job.runtime, asked, args)
    return dataclasses.replace(job, runtime=runtime, compile_only=compile_only)


def _asked(args: argparse.Namespace) -> dict[str, str]:
    """Without those at the runner's default, which every engine honours."""
    asked = {}
    for name, default in (PASSED_ON | ACTED_ON).items():
        value = getattr(args, name)
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if value is not None and (text != default or name in _PARTITIONER_FLAGS):
            asked[name] = text
    return asked


def _refuse_on_embedded(names: list[str]) -> None:
    if refused := [name for name in names if name not in _EMBEDDED_HONOURS]:
        instead = "".join(f" Or use {_INSTEAD[name]}." for name in refused if name in _INSTEAD)
        raise InputError(
            f"the embedded engine cannot honour {', '.join(f'--{name}' for name in refused)}.",
            f"Build XLA's runner (xla-bench configure, xla-bench build), or name one with --hlo_runner=PATH.{instead}",
        )


def _translated(runtime: "Runtime", asked: dict[str, str], args: argparse.Namespace) -> "Runtime":
    xla_flags = [f"--xla_dump_hlo_as_{form}=true" for form in ("text", "proto") if getattr(args, f"xla_dump_as_{form}")]
    environment = dict(runtime.environment)
    if runtime.engine == "embedded":
        # In the runner too, partitioning cancels it.
        if "disable_all_hlo_passes" in asked and asked.get("use_spmd_partitioning") != "true":
            xla_flags.append("--xla_disable_all_hlo_passes=true")
        if "gpu_client_mem_fraction" in asked:
            environment["XLA_CLIENT_MEM_FRACTION"] = asked["gpu_client_mem_fraction"]
    return dataclasses.replace(
        runtime,
        xla_flags=(*runtime.xla_flags, *xla_flags),
        environment=environment,
        runner_flags=tuple(flag_words(asked)),
    )


def _xspace_path(text: str, job: "Job", module_count: int) -> Path:
    """The runner lets modules and ranks overwrite one file. Here each gets its own."""
    from xla_bench.results.folder import unique_stem

    path, ranks = Path(text).expanduser().absolute(), job.runtime.ranks
    is_folder = text.endswith("/") or path.is_dir()
    marks = [unique_stem(job.id)] if is_folder or module_count > 1 else []
    marks += [f"task_{ranks.task_id}"] if ranks and ranks.num_nodes > 1 else []
    first, dot, suffixes = path.name.partition(".")
    path = (
        path / ".".join([*marks, "xplane.pb"])
        if is_folder
        else path.with_name(".".join([first, *marks]) + dot + suffixes)
    )
    _create_folder_of(path)
    return path


def _create_folder_of(path: Path) -> None:
    """Now, because the runner finds a missing folder only after the run, and aborts."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create {path.parent}: {error.strerror}.", "Name another folder.") from None


def _fraction(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and 1")
    return number
