"""The flags that say how to run a module, for every command that runs one."""

import argparse
import shlex
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from xla_bench.cli.parser import Parser, integer_from, one_of, positive_number
from xla_bench.cli.progress import say, showing_progress
from xla_bench.jobs.choices import ARGUMENT_MODES, BACKENDS, DEFAULT_TIME_BUDGET, DEFAULT_TIMEOUT
from xla_bench.system.errors import InputError

if TYPE_CHECKING:
    from xla_bench.jobs.job import Arguments, Job, Runtime, Sampling
    from xla_bench.programs.program import Program


def add_runtime_flags(parser: Parser) -> None:
    parser.add_argument("--backend", **one_of(*BACKENDS), default="auto", help="one that you name never falls back")
    parser.add_argument("--engine", **one_of("embedded", "hlo_runner"), help="the XLA in jaxlib, or your own build")
    parser.add_argument("--hlo_runner", metavar="PATH", help="run under this hlo_runner_main, or this kept build's id")
    parser.add_argument("--python", metavar="PATH", help="run under this interpreter's jax")
    parser.add_argument("--jax", metavar="VERSION", help="run under this jax release, latest or nightly")
    parser.add_argument(
        "--xla_flags",
        action="append",
        default=[],
        metavar='"..."',
        help="added to XLA_FLAGS; bare --xla_cpu_... and --xla_gpu_... flags work too",
    )
    parser.collect_flags("bare_xla_flags", lambda word: word.startswith(("--xla_", "--xla-")))
    parser.add_argument("--launcher", default="", metavar='"..."', help="start the child under this: numactl, nsys")
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a Python module or .py file that registers custom calls",
    )
    parser.add_argument(
        "--timeout",
        type=positive_number,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="the limit for one benchmark (default %(default)g)",
    )
    parser.add_boolean("--verbose", help="print the child's command and its log")


def add_module_flags(parser: Parser) -> None:
    for what in ("replicas", "partitions"):
        parser.add_argument(f"--num_{what}", type=_count_or_default, metavar="N", help="if the module does not show it")
    parser.add_boolean(
        "--run_xla_backend_only", default=None, help="skip the optimizer (default: if the module is optimized already)"
    )


def add_argument_flags(parser: Parser) -> None:
    parser.add_argument("--inputs", type=Path, metavar="F.npz", help="real arguments: arr_0, arr_1, ...")
    parser.add_argument(
        "--hlo_argument_mode",
        **{**one_of(*ARGUMENT_MODES), "metavar": "MODE"},
        help=f"how to make up arguments: {', '.join(ARGUMENT_MODES)}",
    )
    parser.add_argument("--random_seed", type=_seed, default=0, metavar="N", help="for made-up arguments")


def add_sampling_flags(parser: Parser, processes: int = 1) -> None:
    parser.add_argument(
        "--num_repeats", type=integer_from(1), metavar="N", help="take N samples, not as many as the noise calls for"
    )
    parser.add_argument(
        "--time_budget",
        type=positive_number,
        default=DEFAULT_TIME_BUDGET,
        metavar="SECONDS",
        help="the longest to sample in one process (default %(default)g)",
    )
    parser.add_argument(
        "--processes",
        type=integer_from(1),
        default=processes,
        metavar="N",
        help="fresh processes to sample in (default %(default)s)",
    )
    parser.add_boolean("--profile", default=True, help="skip the profile and the op table")


def runtime_from(args: argparse.Namespace, prefer_built_runner: bool = False) -> "Runtime":
    """Unless `prefer_built_runner`, the saved configuration counts only if --engine=hlo_runner asks for it."""
    from xla_bench.engines.environment import split_flags
    from xla_bench.engines.hlo_runner.binary import find_runner
    from xla_bench.engines.hlo_runner.choice import choose_engine
    from xla_bench.jobs.job import Runtime

    flags = [flag for text in args.xla_flags for flag in split_flags(text, "--xla_flags")]
    for word in args.bare_xla_flags:
        name, equals, value = word.partition("=")
        flags.append("--" + name[2:].replace("-", "_") + equals + value)
    try:
        launcher = shlex.split(args.launcher)
    except ValueError as error:
        raise InputError(f"--launcher is not a command: {error}.", "Quote it as you would in a shell.") from None
    runtime = Runtime(
        backend=args.backend,
        hlo_runner=find_runner(args.hlo_runner, must_exist=not launcher) if args.hlo_runner else None,
        python=interpreter_for(args.python, args.jax, args.backend, must_exist=not launcher),
        xla_flags=tuple(flags),
        launcher=tuple(launcher),
        imports=tuple(args.imports),
        verbose=args.verbose,
    )
    is_open = prefer_built_runner or args.hlo_runner or args.engine == "hlo_runner"
    return choose_engine(runtime, args.engine, say) if is_open else runtime


def interpreter_for(python: str | None, jax: str | None, backend: str, must_exist: bool = True) -> Path | None:
    """Inside a launcher's container, the interpreter need not exist on this host."""
    if python and jax:
        raise InputError("--python and --jax both choose the jax to run.", "Give one of them.")
    if jax:
        from xla_bench.installs.jax_releases import python_for_jax

        with showing_progress() as progress:
            return python_for_jax(jax, backend=backend, progress=progress)
    if not python or not must_exist:
        return Path(python) if python else None
    found = shutil.which(Path(python, "bin", "python")) or shutil.which(python)
    if not found:
        raise InputError(f"{python} is not a Python interpreter.", "Name one that has jax, or its virtual environment.")
    return Path(found).absolute()


def arguments_from(args: argparse.Namespace) -> "Arguments":
    from xla_bench.jobs.job import Arguments

    if args.inputs and args.hlo_argument_mode:
        raise InputError("--inputs and --hlo_argument_mode both choose the arguments.", "Give one of them.")
    if args.inputs and not args.inputs.is_file():
        raise InputError(f"{args.inputs} is not a file.", "Save the arguments with numpy.savez(path, *arguments).")
    return Arguments(args.hlo_argument_mode, args.random_seed, args.inputs)


def sampling_from(args: argparse.Namespace) -> "Sampling":
    from xla_bench.jobs.job import Sampling

    return Sampling(args.num_repeats, args.time_budget, args.processes)


def job_from(args: argparse.Namespace, program: "Program", runtime: "Runtime") -> "Job":
    """Needs the runtime, module and argument flags. Sampling is left at its defaults."""
    from xla_bench.jobs.job import Job

    return Job(
        program,
        runtime,
        arguments_from(args),
        timeout=args.timeout,
        num_replicas=args.num_replicas,
        num_partitions=args.num_partitions,
        backend_only=args.run_xla_backend_only,
    )


def _count_or_default(text: str) -> int | None:
    """-1 is how hlo_runner_main's command lines leave a flag at its default."""
    return None if text == "-1" else integer_from(1)(text)


def _seed(text: str) -> int:
    return 0 if text == "-1" else integer_from(0)(text)
