"""The times that `hlo_runner_main --profile_execution` prints, and a saved log of them as benchmarks."""

import dataclasses
import functools
import re
import statistics
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from pathlib import Path

from xla_bench.programs.folders import name_for
from xla_bench.results.enums import Kind, Status
from xla_bench.results.model import Benchmark, Cell, Metric, Notice, Setup, Table
from xla_bench.results.tables import columns
from xla_bench.system.files import decode_text, read_head, read_input

MAX_LOG_BYTES = 2_000_000_000
_STARTED = re.compile(r"\*\* Running ([^\n]{1,4096}?) \*\*")
_COMMAND = re.compile(r"^\$ ", re.MULTILINE)  # in engine.log, where only some launches take a trace
_PROFILED = ("Saving xspace result to", "--xla_gpu_dump_xspace_to=")
_CONTROL_CHARACTER = re.compile("[\x00-\x07\x0e-\x19\x1c-\x1f]")
_COLUMNS = columns(
    "launch:count", "repeats:count", "samples:count", "first:s:first repeat", "median:s", "fastest:s", "slowest:s"
)
MARK = "## Execution time, file="
_LINE = re.compile(rf"{MARK}([^\n]{{1,4096}}?) repeat=(\d{{1,9}}) duration=(\d{{1,19}}) ?ns")


@dataclasses.dataclass(frozen=True)
class Repeat:
    file: str
    number: int
    seconds: float  # between two events on the GPU's stream; 0 on the host, where the runner has no clock


def repeats_in(text: str) -> Iterator[Repeat]:
    """Whatever a launcher or a CI system has put before or after them."""
    for match in _LINE.finditer(text):
        yield Repeat(match[1], int(match[2]), int(match[3]) / 1e9)


def runner_log_text(path: Path) -> str | None:
    """The text, if the file is the runner's log. A trace is turned away by its first bytes, without being read."""
    if not _starts_as_text(path):
        return None
    text = decode_text(read_input(path, MAX_LOG_BYTES))
    return text if MARK in text or _STARTED.search(text) else None


def benchmarks_in_logs(logs: list[str]) -> list[Benchmark]:
    """One for each module. Its launches, in all the logs, are its processes."""
    launches: dict[str, list[tuple[list[Repeat], bool]]] = {}
    for text in (part for log in logs for part in _COMMAND.split(log)):
        for file in _STARTED.findall(text):
            launches.setdefault(file, [])
        is_profiled = any(sign in text for sign in _PROFILED)
        for file, repeats in _launches(text):
            launches.setdefault(file, []).append((repeats, is_profiled))
    names = {file: name_for(Path(file)) or file for file in launches}
    uses = Counter(names.values())
    return [_benchmark(name if uses[name] == 1 else file, file, launches[file]) for file, name in names.items()]


def _starts_as_text(path: Path) -> bool:
    head = decode_text(read_head(path))
    return bool(head) and len(_CONTROL_CHARACTER.findall(head)) <= len(head) // 200


def _launches(text: str) -> list[tuple[str, list[Repeat]]]:
    """A launch counts its repeats from 0. Those of several ranks can be interleaved."""
    found: list[tuple[str, list[Repeat]]] = []
    expecting: dict[tuple[str, int], deque[list[Repeat]]] = defaultdict(deque)
    for repeat in repeats_in(text):
        if waiting := expecting.get((repeat.file, repeat.number)):
            launch = waiting.popleft()
        else:
            launch = []
            found.append((repeat.file, launch))
        launch.append(repeat)
        expecting[repeat.file, repeat.number + 1].append(launch)
    return found


def _benchmark(name: str, file: str, launches: list[tuple[list[Repeat], bool]]) -> Benchmark:
    benchmark = functools.partial(
        Benchmark.new, id=name, name=name, kind=Kind.ANALYZE, setup=Setup(engine="hlo_runner")
    )
    timed = [(repeats, is_profiled) for repeats, is_profiled in launches if all(each.seconds for each in repeats)]
    if not timed:
        error = (
            f"every duration of {file} is 0, as it always is with --device_type=host.\n"
            "  Analyze the trace that --xla_gpu_dump_xspace_to writes, or time the module with: xla-bench run"
            if launches
            else f"the log has no time for {file}: the runner failed, or was not asked for one.\n"
            "  Start it with --profile_execution and --num_repeats=20."
        )
        return benchmark(status=Status.FAILED, error=error)
    samples = [_warm(repeats, is_profiled) for repeats, is_profiled in timed]
    warnings = []
    if not any(samples):
        samples = [[repeats[-1].seconds] for repeats, _ in timed]
        message = "the log has only a first or a profiled repeat, and both are slow. Use --num_repeats=20."
        warnings.append(Notice(code="cold_run", message=message))
    rows = [
        _row(number, repeats, own) for number, ((repeats, _), own) in enumerate(zip(timed, samples, strict=True), 1)
    ]
    note = None if warnings else "The first repeat is cold, and no sample. Nor is the last, if it was profiled."
    tables = {"launches": Table(title="Launches of the runner", columns=_COLUMNS, rows=rows, note=note)}
    return benchmark(
        status=Status.OK, metrics={"runner_time": Metric.of_times(samples)}, tables=tables, warnings=warnings
    )


def _warm(repeats: list[Repeat], is_profiled: bool) -> list[float]:
    return [repeat.seconds for repeat in (repeats[:-1] if is_profiled else repeats) if repeat.number > 0]


def _row(number: int, repeats: list[Repeat], samples: list[float]) -> dict[str, Cell]:
    row: dict[str, Cell] = {"launch": number, "repeats": len(repeats), "samples": len(samples)}
    if repeats[0].number == 0:
        row["first"] = repeats[0].seconds
    if samples:
        row |= {"median": statistics.median(samples), "fastest": min(samples), "slowest": max(samples)}
    return row
