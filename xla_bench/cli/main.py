"""Finds the command, runs it, and turns errors and signals into exit statuses.

A command is a module here with `add_flags(parser)` and `main(args)`. Its docstring is its help.
"""

import atexit
import contextlib
import difflib
import errno
import gc
import importlib
import io
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

from xla_bench.system.errors import ExitStatus, InputError, Terminated, XlaBenchError
from xla_bench.system.redaction import redact_words
from xla_bench.system.text import printable
from xla_bench.version import VERSION

if TYPE_CHECKING:
    from xla_bench.cli.parser import Parser

COMMANDS = {
    "run": "time HLO modules and show where the time goes",
    "record": "run a Python program, and benchmark the functions that it compiled",
    "analyze": "turn an xspace trace into timing tables",
    "view": "open a result or a trace in TensorBoard",
    "configure": "configure XLA for CPU, CUDA or ROCm",
    "build": "build XLA's hlo_runner_main",
    "doctor": "check this machine for what harms a benchmark or a build",
    "compile": "compile for a GPU that is not there: kernels, memory, compile time",
    "compare": "say whether one stored result is slower than another, and why",
    "ab": "measure two setups now, interleaved",
    "bisect": "find the first bad jax release or XLA commit",
    "tune": "search XLA flags for a faster setting",
    "suite": "run a matrix of benchmarks over devices and machines",
    "llama": "benchmark Llama's prefill and decode",
    "report": "write a stored result in another format",
    "publish": "send a result to a history site, a pull request or a chat",
    "completion": "print the script that completes commands and flags in a shell",
}
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main(argv: Sequence[str] | None = None) -> int:
    if "_ARGCOMPLETE" in os.environ:
        importlib.import_module("xla_bench.cli.completion").answer_shell()
    if argv is None and sys.getfilesystemencoding() == "ascii":
        # Python does this by itself in a C locale, unless PYTHONUTF8=0. No name with an accent could be opened.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if argv is None:
        _spare_the_collector()
    _prepare_process()
    try:
        words = list(sys.argv[1:] if argv is None else argv)
        with _head_start(words):
            status = _dispatch(words)
        sys.stdout.flush()
    except XlaBenchError as error:
        _complain(f"error: {error}")
        return error.exit_status
    except KeyboardInterrupt as interruption:
        _complain("interrupted")
        return ExitStatus.TERMINATED if isinstance(interruption, Terminated) else ExitStatus.INTERRUPTED
    except OSError as error:
        # Python flushes standard output again at exit, and would report the same error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            return ExitStatus.CLOSED_PIPE
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        place = error.filename or ("cannot write the output" if is_full else "the system refused")
        remedy = "Free some space, or write somewhere else." if is_full else "Check the paths and their permissions."
        _complain(f"error: {place}: {error.strerror or error}.\n  {remedy}")
        return ExitStatus.FAILED
    except MemoryError:
        _complain(
            "error: there is too little memory for this input.\n  Free some, raise its limit, or use a smaller input."
        )
        return ExitStatus.FAILED
    return status


def parser_of(name: str) -> "Parser":
    from xla_bench.cli.parser import Parser

    command = _module_of(name)
    parser = Parser(f"xla-bench {name}", command.__doc__)
    command.add_flags(parser)
    return parser


def _head_start(argv: list[str]) -> contextlib.AbstractContextManager[None]:
    """Loading jax is most of what a run takes, so its worker starts before the command's own code is loaded."""
    if argv[:1] != ["run"] or "--help" in argv:
        return contextlib.nullcontext()
    from xla_bench.engines.embedded.starting import starting_default_worker

    return starting_default_worker()


def _dispatch(argv: list[str]) -> int:
    name, *words = argv or ["--help"]
    if name in ("-h", "--help", "help"):
        return _dispatch([words[0], "--help"]) if words else _print_overview()
    if name == "--version":
        print(f"xla-bench {VERSION}")
        return ExitStatus.DONE
    if name not in COMMANDS:
        nearest = difflib.get_close_matches(name, COMMANDS, n=1)
        raise InputError(
            f"unknown command {name!r}.",
            f"Did you mean: xla-bench {nearest[0]}" if nearest else "See: xla-bench --help",
        )
    if any(word.partition("=")[0] in ("--flagfile", "-flagfile") for word in words):
        from xla_bench.cli.flagfile import expand_flagfiles

        words = expand_flagfiles(words)
    recorded = redact_words(word.encode(errors="replace").decode() for word in words)  # before an error can quote one
    args = parser_of(name).parse(words)
    args.command_line = ["xla-bench", name, *recorded]
    if getattr(args, "options", {}).get("verbose"):
        from xla_bench.system.logs import log_verbosely

        log_verbosely().info("%s", shlex.join(args.command_line))
    return int(_module_of(name).main(args))


def _module_of(name: str) -> ModuleType:
    return importlib.import_module(f"xla_bench.cli.{name}")


def _print_overview() -> ExitStatus:
    print("usage: xla-bench COMMAND [flags]\n")
    for name, summary in COMMANDS.items():
        print(f"  {name:<10} {summary}")
    print("\nExample:\n  xla-bench run module.hlo\n\nEach command has its own --help, and takes --flagfile=FILE.")
    return ExitStatus.DONE


def _prepare_process() -> None:
    # `bazel run` starts us in the runfiles tree, but paths are relative to where the user stands.
    if caller_folder := os.environ.pop("BUILD_WORKING_DIRECTORY", None):
        os.chdir(caller_folder)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup has asked us to carry on
            signal.signal(number, _raise_terminated)


def _spare_the_collector() -> None:
    """Imports make many objects and hardly any garbage, and at exit the system frees them all at once."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def _raise_terminated(*_: object) -> NoReturn:
    raise Terminated


def _complain(message: str) -> None:
    with contextlib.suppress(OSError):
        print(printable(message), file=sys.stderr)
