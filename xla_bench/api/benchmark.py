"""`xla_bench.benchmark`."""

import dataclasses
import functools
import io
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from xla_bench.api.lowering import as_npz, lowered_program
from xla_bench.engines.environment import split_flags
from xla_bench.engines.failures import JobFailed
from xla_bench.jobs.choices import BACKENDS, DEFAULT_TIME_BUDGET, DEFAULT_TIMEOUT
from xla_bench.jobs.job import Job, Runtime, Sampling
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
    backend: str = "auto",
    xla_flags: str | Sequence[str] = (),
    num_repeats: int | None = None,
    time_budget: float = DEFAULT_TIME_BUDGET,
    processes: int = 1,
    timeout: float = DEFAULT_TIMEOUT,
    profile: bool = True,
    dump_outputs: str | os.PathLike[str] | None = None,
    output_dir: str | os.PathLike[str] | None = None,
) -> Run:
    """Times a JAX function on `args`, or the modules at a path, in a fresh process. The keywords are `run`'s flags.

    For a path, `args` are the module's flat arguments; without them, arguments are made up. They are also made up for
    a function that is given `jax.ShapeDtypeStruct`s. Raises XlaBenchError if nothing could be measured.

    >>> run = xla_bench.benchmark(lambda a, b: a @ b, x, y)
    >>> run.metrics["wall_time"]
    """
    if backend.lower() not in BACKENDS:
        raise InputError(f"there is no backend {backend!r}.", f"Choose among {', '.join(BACKENDS)}.")
    if not all(number > 0 for number in (1 if num_repeats is None else num_repeats, time_budget, processes, timeout)):
        raise InputError("num_repeats, time_budget, processes and timeout must be above 0.", "Leave them out.")
    programs = _programs(fn_or_path, args)
    if len(programs) > 1 and (args or dump_outputs):
        raise InputError(f"{fn_or_path} holds {len(programs)} modules.", "With arguments or outputs, name only one.")
    flags = split_flags(xla_flags, "xla_flags") if isinstance(xla_flags, str) else xla_flags
    template = Job(
        programs[0],
        Runtime(backend=backend.lower(), xla_flags=tuple(flags), environment=_callers_platforms()),
        sampling=Sampling(num_repeats, time_budget, processes),
        timeout=timeout,
        profile=profile,
        dump_outputs=Path(dump_outputs) if dump_outputs else None,
    )
    jobs = [dataclasses.replace(template, program=program) for program in programs]
    say = functools.partial(print, file=sys.stderr)
    with reserving(jobs, say), recording(Path(output_dir) if output_dir else None, []) as writer:
        measure_all(jobs, writer, lambda _: None)
    result = writer.result(complete=True)
    if all(each.status != "ok" for each in result.benchmarks):
        raise JobFailed(result.benchmarks[0].error_kind or "error", result.benchmarks[0].error or "")
    return Run(result, writer.folder.absolute())


def _programs(fn_or_path: Callable[..., Any] | str | os.PathLike[str], args: Sequence[Any]) -> list[Program]:
    if callable(fn_or_path):
        return [lowered_program(fn_or_path, args)]
    programs = load_programs([os.fspath(fn_or_path)])
    return [dataclasses.replace(each, recorded_arguments=as_npz(args)) for each in programs] if args else programs


def _callers_platforms() -> dict[str, str]:
    """A function is lowered for the platform that its caller chose, so it must run there."""
    platforms = sys.modules["jax"].config.jax_platforms if "jax" in sys.modules else None
    return {"JAX_PLATFORMS": platforms} if platforms else {}
