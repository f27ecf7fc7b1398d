"""The embedded engine: a live worker that holds one job's module, on the XLA inside jaxlib."""

import contextlib
import dataclasses
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import NoneType

import msgspec

from xla_bench.devices.memory import available_memory
from xla_bench.engines import accelerators
from xla_bench.engines.embedded.worker_link import WorkerLink
from xla_bench.engines.environment import cache_warnings, flags_in_force, recorded_environment
from xla_bench.engines.failures import JobFailed
from xla_bench.jobs.job import Job, JobFiles, Progress
from xla_bench.programs.program import Program
from xla_bench.results.model import Notice, Setup
from xla_bench.system.errors import XlaBenchError
from xla_bench.system.files import replacing, write_whole
from xla_bench.system.units import format_bytes
from xla_bench.version import VERSION

_MOST_PROFILER_BYTES = 2_000_000_000


class Description(msgspec.Struct, frozen=True):
    """What parsing tells of a module."""

    name: str
    replicas: int
    partitions: int
    shardy: bool
    optimized: bool
    partitioned: bool  # its shapes are one device's already
    arguments: list[str]  # flattened shapes, such as f32[2,3]
    outputs: list[str]  # the same, without tokens
    warnings: list[Notice]

    @property
    def devices(self) -> int:
        return self.replicas * self.partitions


class Compilation(msgspec.Struct, frozen=True):
    compile_time: float
    memory: dict[str, int]  # by metric, for one device
    warnings: list[Notice]


class FirstRun(msgspec.Struct, frozen=True):
    time: float
    peak_memory: int | None
    warnings: list[Notice]


class _Started(msgspec.Struct, frozen=True):
    backend: str
    device_kind: str
    versions: dict[str, str]
    fallback_reason: str | None


class _Batch(msgspec.Struct, frozen=True):
    times: list[float]
    cpu_time: float


class Session:
    """Call `start`, `compile` and `load_arguments` in that order, or `prepare` for all three; then run at will."""

    def __init__(self, job: Job, files: JobFiles, link: WorkerLink, scratch: Path) -> None:
        self.job = job
        self.link = link
        self.cpu_time = 0.0  # that the worker has used in `run`
        self._files = files
        self._scratch = scratch
        program = job.program
        write_whole(files.module(program), program.data)
        self.description = link.call(
            "read",
            Description,
            path=str(files.module(program)),
            format=program.format,
            origin=program.origin.encode(errors="replace").decode(),
            first_line=program.first_line,
            replicas=job.num_replicas,
            partitions=job.num_partitions,
            replay=job.backend_only,
        )
        self.warnings = [*self.description.warnings, *cache_warnings(job.runtime)]

    def prepare(self) -> tuple[Setup, Compilation]:
        setup = self.start()
        compilation = self.compile()
        self.load_arguments()
        return setup, compilation

    def start(self) -> Setup:
        runtime = self.job.runtime
        self.link.announce("starting the backend")
        target = self.job.target
        backend = target.backend if target else runtime.backend
        started = self.link.call(
            "start", _Started, backend=backend, imports=runtime.imports, ranks=runtime.ranks, target=target
        )
        self._backend = started.backend
        if backend == "auto" and started.backend == "cpu":
            self.warnings += accelerators.fallback_warnings(runtime, started.fallback_reason)
        return Setup(
            engine="embedded",
            backend=started.backend,
            device_count=self.description.devices,
            device_kind=started.device_kind,
            versions={**started.versions, "xla_bench": VERSION},
            xla_flags=flags_in_force(runtime),
            environment=recorded_environment(runtime),
            launcher=list(runtime.launcher),
            arguments=None if self.job.compile_only else self._argument_source(),
            target=target.name if target else None,
            cold_cache=self.job.cold_cache,
        )

    def compile(self, to_run: bool = True) -> Compilation:
        with replacing(self._files.optimized_hlo) as hlo_path:
            compilation = self.link.call(
                "compile",
                Compilation,
                host_bytes=available_memory() if to_run else None,
                hlo_path=str(hlo_path),
                proto_path=str(self._scratch / "optimized.pb"),
            )
        self.warnings += compilation.warnings
        if self.job.keep_executable:
            with replacing(self._files.executable) as path:
                self.link.call("write_executable", NoneType, path=str(path))
        self._planned_bytes = compilation.memory["planned_memory"] * self.description.devices
        return compilation

    def optimized_proto(self) -> bytes:
        return (self._scratch / "optimized.pb").read_bytes()

    def load_arguments(self) -> None:
        arguments, program = self.job.arguments, self.job.program
        path, label = arguments.inputs, str(arguments.inputs)
        if self._argument_source() == "recorded":
            path, label = self._scratch / "recorded.npz", f"the arguments recorded in {program.origin}"
            write_whole(path, program.recorded_arguments or b"")
        self.warnings += self.link.call(
            "load_arguments",
            list[Notice],
            host_bytes=available_memory(),
            mode=arguments.made_up_mode,
            seed=arguments.seed,
            path=path and str(path.absolute()),
            label=label,
            provider=arguments.provider,
            cache_bytes=accelerators.bytes_to_clear_cache(self._backend) if self.job.cold_cache else None,
        )

    def first_run(self, dump_outputs: Path | None = None) -> FirstRun:
        """Runs once and looks at the outputs. Sub-byte and 8- and 16-bit float types are dumped as int8 or float32."""
        self.link.announce("running for the first time")
        first = self.link.call(
            "first_run",
            FirstRun,
            outputs_path=dump_outputs and str(dump_outputs.absolute()),
            check_outputs=self._argument_source() not in ("inputs", "recorded", "model"),
        )
        self.warnings += first.warnings
        return first

    def run(self, count: int) -> list[float]:
        """The wall time of each of `count` runs."""
        batch = self.link.call("run", _Batch, count=count)
        self.cpu_time += batch.cpu_time
        return batch.times

    def dump_inputs(self, path: Path) -> None:
        self.link.call("dump_inputs", NoneType, path=str(path.absolute()))

    def profile(self, most_runs: int, xspace: Path, too_slow: float) -> list[float]:
        """The wall time of each profiled run; none if the trace had to be cut within the first.

        Runs that take `too_slow` seconds get a second try.
        """
        self.link.announce("profiling")
        headroom = min(_MOST_PROFILER_BYTES + self._planned_bytes, int(0.8 * available_memory()))
        limit = self.link.child.resident_bytes() + headroom

        def check_memory() -> None:
            if self.link.child.resident_bytes() > limit:
                raise JobFailed("memory", f"the profiler took more than {format_bytes(headroom)} of memory.")

        with replacing(xspace) as path:
            return self.link.call(
                "profile", list[float], check_memory, most_runs=most_runs, path=str(path), too_slow=too_slow
            )

    def from_first_rank(self, value: int) -> int:
        """Rank 0's value, once every rank has called this."""
        return self.link.call("from_first_rank", int, value=value)

    def to_first_rank(self, data: bytes) -> list[bytes]:
        """Every rank's data on rank 0, and nothing elsewhere."""
        path, ranks = self._scratch / "sent", self.job.runtime.ranks
        write_whole(path, data)
        self.link.call("to_first_rank", NoneType, path=str(path))
        senders = ranks.num_nodes if ranks and ranks.task_id == 0 else 0
        return [Path(f"{path}.{rank}").read_bytes() for rank in range(senders)]

    def leave_ranks(self) -> None:
        self.link.call("leave_ranks", NoneType)

    def extract(self, op: str) -> str:
        return self.link.call("extract", str, op=op)

    def portable_program(self) -> Program:
        """The module in the form that the most jax releases read. An optimized module loses its optimization."""
        path = self._scratch / "portable"
        format = self.link.call("write_portable", str, path=str(path))
        return dataclasses.replace(self.job.program, format=format, data=path.read_bytes(), first_line=1)

    def _argument_source(self) -> str:
        arguments = self.job.arguments
        if arguments.provider:
            return "model"
        if arguments.inputs:
            return "inputs"
        if self.job.program.recorded_arguments and arguments.mode is None:
            return "recorded"
        return f"{arguments.made_up_mode}, seed {arguments.seed}"


@contextlib.contextmanager
def open_session(job: Job, files: JobFiles, progress: Progress = lambda _: None) -> Iterator[Session]:
    """A worker that has parsed the job's module. It has `job.timeout` to live, unless `link.allow` renews that."""
    try:
        runtime = accelerators.ready_runtime(job)
    except XlaBenchError as error:
        raise JobFailed("setup", error.cause, error.remedy) from None
    with (
        contextlib.closing(WorkerLink(runtime, files.log, job.timeout, progress)) as link,
        # Beside the results, where a launcher's container can see it too.
        tempfile.TemporaryDirectory(prefix=".scratch-", dir=files.folder, ignore_cleanup_errors=True) as scratch,
    ):
        yield Session(job, files, link, Path(scratch))


def extract_op(job: Job, op: str, progress: Progress) -> str:
    """The op, by its name in the optimized module, as HLO text of its own."""
    folder = Path(tempfile.mkdtemp(prefix="xla-bench-"))
    with open_session(job, JobFiles.of(job, folder), progress) as session:
        session.start()
        session.compile(to_run=False)
        module = session.extract(op)
    # Only now, because an error names the log in it.
    shutil.rmtree(folder)
    return module
