"""`xla_bench.benchmark`."""

import dataclasses
import functools
import inspect
import io
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from xla_bench.api.lowering import as_npz, lowered_program
from xla_bench.devices.targets import find_target
from xla_bench.engines.failures import JobFailed
from xla_bench.engines.resolve import find_software, make_job
from xla_bench.jobs.schema import OPTIONS, OptionValues, conflict, merged
from xla_bench.jobs.values import suggestion
from xla_bench.measure.jobs import measure_all
from xla_bench.programs.loading import load_programs
from xla_bench.programs.program import Program
from xla_bench.reports.markdown import render_markdown
from xla_bench.reports.result import result_document
from xla_bench.reports.saving import recording
from xla_bench.reports.terminal import print_document
from xla_bench.results.model import Result
from xla_bench.suites.reserving import reserving
from xla_bench.system.errors import InputError

_ROWS = 20


@dataclasses.dataclass(frozen=True, repr=False)
class Run:
    """What `benchmark` measured. `result` is what `xla-bench run --format=json` prints; printing shows its tables."""

    result: Result
    folder: Path

    @property
    def metrics(self) -> dict[str, float]:
        """The one benchmark's figures by name, in seconds and bytes."""
        if len(self.result.benchmarks) != 1:
            raise InputError(
                f"there are {len(self.result.benchmarks)} benchmarks.", "Take them from .result.benchmarks"
            )
        return {name: metric.value for name, metric in self.result.benchmarks[0].metrics.items()}

    def __repr__(self) -> str:
        text = io.StringIO()
        print_document(result_document(self.result, _ROWS), text)
        return text.getvalue()

    def _repr_markdown_(self) -> str:
        return render_markdown(result_document(self.result, _ROWS))


def benchmark(
    fn_or_path: Callable[..., Any] | str | os.PathLike[str],
    /,
    *args: Any,
    output_dir: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Run:
    """Times a JAX function on `args`, or the modules at a path, in a fresh process. `options` are `run`'s flags.

    For a path, `args` are the module's flat arguments; without them, it gets random inputs. So does
    a function that is given `jax.ShapeDtypeStruct`s. Raises XlaBenchError if nothing could be measured.

    >>> run = xla_bench.benchmark(lambda a, b: a @ b, x, y)
    >>> run.metrics["wall_time"]
    """
    options = merged({"environment": _callers_platforms()}, _checked(options))
    programs = _programs(fn_or_path, args, options)
    if len(programs) > 1 and (args or "dump_outputs" in options):
        raise InputError(f"{fn_or_path} holds {len(programs)} modules.", "With arguments or outputs, name only one.")
    say = functools.partial(print, file=sys.stderr)
    template = make_job(programs[0], options, find_software(programs[0], options, say, say))
    jobs = [dataclasses.replace(template, program=program) for program in programs]
    with reserving(jobs, say), recording(Path(output_dir) if output_dir else None, []) as writer:
        measure_all(jobs, writer, lambda _: None)
    result = writer.result(complete=True)
    if all(each.status != "ok" for each in result.benchmarks):
        raise JobFailed(result.benchmarks[0].error_kind or "error", result.benchmarks[0].error or "")
    return Run(result, writer.folder.absolute())


def _with_option_keywords(signature: inspect.Signature) -> inspect.Signature:
    *own, _ = signature.parameters.values()
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None if name == "engine" else option.default)
        for name, option in OPTIONS.items()
    ]
    return signature.replace(parameters=[*own, *keywords])


# So that help() and a notebook's completion list the options.
benchmark.__signature__ = _with_option_keywords(inspect.signature(benchmark))  # type: ignore[attr-defined]


def _checked(keywords: dict[str, Any]) -> dict[str, Any]:
    options = {}
    for name, value in keywords.items():
        if name not in OPTIONS:
            raise TypeError(f"benchmark() got an unexpected keyword argument {name!r}. {suggestion(name, OPTIONS)}")
        try:
            if value is not None:
                # In Python, each item of a list is one flag or word already, even if it holds a space.
                options[name] = OPTIONS[name].type.read(tuple(value) if isinstance(value, list) else value)
        except ValueError as error:
            raise InputError(f"{name}: {error}") from None
    if problem := conflict(options):
        raise InputError(*problem)
    return options


def _programs(
    fn_or_path: Callable[..., Any] | str | os.PathLike[str], args: Sequence[Any], options: OptionValues
) -> list[Program]:
    if callable(fn_or_path):
        backend = find_target(options["target"]).backend if "target" in options else options.get("backend")
        return [lowered_program(fn_or_path, args, None if backend == "auto" else backend)]
    programs = load_programs([os.fspath(fn_or_path)])
    return [dataclasses.replace(each, recorded_arguments=as_npz(args)) for each in programs] if args else programs


def _callers_platforms() -> dict[str, str]:
    """A function is lowered for the platform that its caller chose, so it must run there."""
    platforms = sys.modules["jax"].config.jax_platforms if "jax" in sys.modules else None
    return {"JAX_PLATFORMS": platforms} if platforms else {}
