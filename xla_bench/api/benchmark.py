"""`xla_bench.benchmark`."""

import dataclasses
import functools
import inspect
import io
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from xla_bench.api.lowering import as_npz, program_of
from xla_bench.devices.targets import find_target
from xla_bench.engines.failures import JobFailed
from xla_bench.engines.resolve import find_software, make_job
from xla_bench.jobs.job import Progress
from xla_bench.jobs.schema import OPTIONS, OptionValues, conflict, merged
from xla_bench.jobs.values import suggestion
from xla_bench.measure.jobs import measure_all
from xla_bench.programs.program import Program
from xla_bench.programs.selection import select_programs
from xla_bench.reports.markdown import render_markdown
from xla_bench.reports.result import result_document
from xla_bench.reports.saving import recording
from xla_bench.reports.terminal import print_document
from xla_bench.results.enums import ErrorKind, Status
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
    fn_or_path: Any,
    /,
    *args: Any,
    output_dir: str | os.PathLike[str] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> Run:
    """Times a JAX function on `args`, or the modules at a path, in a fresh process. `options` are `run`'s flags.

    The function may be a `Lowered`, a `Compiled` or an `Exported`. Its own keywords go beside the options, or in
    `kwargs`, which they must if an option has the same name. For a path, `args` are the module's flat arguments.
    Without arguments, or with `jax.ShapeDtypeStruct`s, it gets random inputs.
    Raises XlaBenchError if nothing could be measured.

    >>> run = xla_bench.benchmark(lambda a, b: a @ b, x, y)
    >>> run.metrics["wall_time"]
    """
    say = functools.partial(print, file=sys.stderr)
    options, own = _split_keywords(fn_or_path, len(args), options, kwargs or {}, say)
    options = merged({"environment": _callers_platforms()}, _checked(options))
    programs = _programs(fn_or_path, args, own, options)
    if len(programs) > 1 and (args or "dump_outputs" in options):
        raise InputError(f"{fn_or_path} holds {len(programs)} modules.", "With arguments or outputs, name only one.")
    template = make_job(programs[0], options, find_software(programs[0], options, say, say))
    jobs = [dataclasses.replace(template, program=program) for program in programs]
    with reserving(jobs, say), recording(Path(output_dir) if output_dir else None, []) as writer:
        measure_all(jobs, writer, lambda _: None)
    result = writer.result(complete=True)
    if all(each.status != Status.OK for each in result.benchmarks):
        raise JobFailed(result.benchmarks[0].error_kind or ErrorKind.ERROR, result.benchmarks[0].error or "")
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


def _split_keywords(
    subject: Any, positional: int, keywords: dict[str, Any], kwargs: Mapping[str, Any], say: Progress
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Into ours and the function's own. One that neither knows stays with ours, to be refused as a misspelt option."""
    named, takes_any = _keywords_of(subject, positional)
    if shared := sorted(named & keywords.keys() & OPTIONS.keys() - kwargs.keys()):
        say(f"{shared[0]} is taken as benchmark()'s option. For the function's own, pass kwargs={{'{shared[0]}': ...}}")
    own = {name: value for name, value in keywords.items() if name not in OPTIONS and (takes_any or name in named)}
    return {name: value for name, value in keywords.items() if name not in own}, {**own, **kwargs}


def _keywords_of(subject: Any, positional: int) -> tuple[set[str], bool]:
    """The keywords that it takes after that many arguments, and whether it takes any others."""
    if hasattr(subject, "in_tree"):  # it was traced with just these
        return set(subject.in_tree.unflatten(range(subject.in_tree.num_leaves))[1]), False
    try:
        parameters = list(inspect.signature(subject).parameters.values())
    except (TypeError, ValueError):
        return set(), callable(subject)
    named = {
        each.name
        for at, each in enumerate(parameters)
        if each.kind == each.KEYWORD_ONLY or (each.kind == each.POSITIONAL_OR_KEYWORD and at >= positional)
    }
    return named, any(each.kind == each.VAR_KEYWORD for each in parameters)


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


def _programs(fn_or_path: Any, args: Sequence[Any], kwargs: Mapping[str, Any], options: OptionValues) -> list[Program]:
    if not isinstance(fn_or_path, str | os.PathLike):
        backend = find_target(options["target"]).backend if "target" in options else options.get("backend")
        return [program_of(fn_or_path, args, kwargs, None if backend == "auto" else backend)]
    if kwargs:
        raise InputError(f"the arguments of {fn_or_path} have no names.", "Pass them in the module's order.")
    programs = select_programs([os.fspath(fn_or_path)], all_modules=True)
    return [dataclasses.replace(each, recorded_arguments=as_npz(args)) for each in programs] if args else programs


def _callers_platforms() -> dict[str, str]:
    """A function is lowered for the platform that its caller chose, so it must run there."""
    platforms = sys.modules["jax"].config.jax_platforms if "jax" in sys.modules else None
    return {"JAX_PLATFORMS": platforms} if platforms else {}
