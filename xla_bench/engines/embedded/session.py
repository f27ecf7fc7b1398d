"""The embedded engine: a live worker that holds one job's module, on the XLA inside jaxlib."""

import contextlib
import dataclasses
import functools
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import NoneType
from typing import Any

import msgspec

from xla_bench.devices.memory import available_memory
from xla_bench.engines import accelerators
from xla_bench.engines.arguments import argument_file, real_argument_source
from xla_bench.engines.embedded.buffer_dump import asks_for_a_dump, dumped_hlo_proto
from xla_bench.engines.embedded.fork_server import open_worker
from xla_bench.engines.embedded.runner_flags import check_partitioner, log_values
from xla_bench.engines.embedded.worker_link import WorkerLink
from xla_bench.engines.environment import cache_warnings, flags_in_force, setup_of
from xla_bench.engines.failures import JobFailed
from xla_bench.engines.hlo_runner.flags import VALUES_LOG, flag_values
from xla_bench.engines.protocol import Compilation, Description, ProfiledRuns, Usage
from xla_bench.engines.watchdog import Watchdog
from xla_bench.jobs.job import Job, JobFiles, Progress
from xla_bench.programs.program import Program
from xla_bench.results.enums import ErrorKind
from xla_bench.results.model import Metric, Notice, Setup, metrics_of
from xla_bench.system.errors import XlaBenchError
from xla_bench.system.files import replacing, write_whole
from xla_bench.system.units import format_bytes
from xla_bench.version import VERSION

_MOST_PROFILER_BYTES = 2_000_000_000


class _Compiled(msgspec.Struct, frozen=True):
    compile_time: float
    memory: dict[str, int]
    warnings: list[Notice]


class _Started(msgspec.Struct, frozen=True):
    backend: str
    device_kind: str
    versions: dict[str, str]
    fallback_reason: str | None
    warnings: list[Notice]


class EmbeddedSession:
    """A `Session`. Creating it waits for nothing, so that several workers can load jax at the same time."""

    is_persistent = True
    time_metric = "wall_time"
    time_between_runs = 0.0

    def __init__(self, job: Job, files: JobFiles, link: WorkerLink, watchdog: Watchdog, scratch: Path) -> None:
        self.job, self.files, self.link, self.watchdog, self._scratch = job, files, link, watchdog, scratch
        self.warnings: list[Notice] = []
        self.compilation: Compilation | None = None
        self.cpu_time: float | None = 0.0
        self.usage: list[Usage] = []
        self._runner_flags = flag_values(job.runtime.runner_flags)
        program = job.program
        write_whole(files.module(program), program.data)
        watchdog.announce("starting jax")
        self._inputs, self._inputs_label = argument_file(job, scratch)
        link.send(
            "read",
            path=str(files.module(program)),
            format=program.format,
            origin=program.origin.encode(errors="replace").decode(),
            first_line=program.first_line,
            platforms=job.export_platforms or (),
            dims=job.dims or {},
            inputs=self._inputs,
            inputs_label=self._inputs_label,
            is_recorded=program.is_recorded,
            replicas=job.num_replicas,
            partitions=job.num_partitions,
            replay=job.backend_only,
        )

    @functools.cached_property
    def description(self) -> Description:
        """Waits until the worker has parsed the module."""
        return self.link.receive(Description)

    def start(self) -> Setup:
        runtime, target = self.job.runtime, self.job.target
        check_partitioner(self._runner_flags, self.description)
        self.warnings += [*self.description.warnings, *cache_warnings(runtime)]
        self.watchdog.announce("starting the backend")
        backend = target.backend if target else runtime.backend
        if runtime.pjrt_plugin:
            backend = self._open_plugin(runtime.pjrt_plugin, backend)
        absent = accelerators.absent_devices(self.job, self.description.devices, self._scratch)
        started = self.link.call(
            "start", _Started, backend=backend, imports=runtime.imports, ranks=runtime.ranks, target=absent
        )
        self._backend = started.backend
        self.warnings += started.warnings
        if backend == "auto" and started.backend == "cpu":
            self.warnings += accelerators.fallback_warnings(runtime, started.fallback_reason)
        versions, devices = {**started.versions, "xla_bench": VERSION}, self.description.devices
        setup = setup_of(self.job, devices, backend=started.backend, device_kind=started.device_kind, versions=versions)
        if runtime.pjrt_plugin:
            from xla_bench.engines.embedded.pjrt_plugin import with_plugin

            return with_plugin(setup, runtime.pjrt_plugin)
        return setup

    def _open_plugin(self, path: Path, backend: str) -> str:
        """Returns the backend to start, which is never `auto`: nothing may take the plugin's place."""
        is_for_gpus = self.link.call("open_plugin", bool, path=str(path), xla_flags=self.link.withheld_flags)
        if backend != "auto":
            return backend
        gpus = accelerators.usable_devices(self.job.runtime) if is_for_gpus else []
        return gpus[0].backend if gpus else "cpu"

    def compile(self) -> None:
        with self.compiling():
            pass

    @contextlib.contextmanager
    def compiling(self) -> Iterator[Compilation]:
        """The block runs while the worker collects the trace, which `compilation` has only afterwards."""
        proto, buffers = self._scratch / "optimized.pb", self._scratch / "buffers.pb"
        host_bytes = None if self.job.compile_only else available_memory()
        flags, dump = flags_in_force(self.job.runtime), self._scratch / "dump"
        is_plugin = self._backend != "cpu" or self.job.runtime.pjrt_plugin
        dump_to = str(dump) if is_plugin and not asks_for_a_dump(flags) and not self.job.bare_compile else None
        trace = b"" if (self.job.compile_only or self.job.time_passes) and not self.job.bare_compile else None
        # On a real device the profiler would also trace the kernels that the autotuner is timing.
        if is_traced := trace is not None and (self._backend == "cpu" or self.job.target):
            self.link.call("start_trace", NoneType)
        with replacing(self.files.optimized_hlo) as hlo:
            paths: dict[str, Any] = {"hlo_path": str(hlo), "proto_path": str(proto), "buffers_path": str(buffers)}
            done = self.link.call("compile", _Compiled, host_bytes=host_bytes, dump_to=dump_to, **paths)
        xspace = self._scratch / "compile.xplane.pb"
        if is_traced:
            self.link.send("stop_trace", path=str(xspace))
        self.warnings += done.warnings
        hlo_proto = buffers.read_bytes() or dumped_hlo_proto(flags, dump)
        self.compilation = Compilation(proto.read_bytes(), done.memory, done.compile_time, hlo_proto, trace)
        yield self.compilation
        if is_traced:
            self.link.receive(NoneType)
            self.compilation = dataclasses.replace(self.compilation, trace=xspace.read_bytes())
        if self.job.keep_executable:
            with replacing(self.files.executable) as path:
                self.link.call("write_executable", NoneType, path=str(path))

    def load_arguments(self) -> None:
        arguments = self.job.arguments
        self.warnings += self.link.call(
            "load_arguments",
            list[Notice],
            host_bytes=available_memory(),
            mode=arguments.mode_or_default,
            seed=arguments.seed,
            path=self._inputs,
            label=self._inputs_label,
            provider=arguments.provider,
            cache_bytes=accelerators.bytes_to_clear_cache(self._backend) if self.job.cold_cache else None,
        )

    def first_run(self) -> dict[str, Metric]:
        """Sub-byte and 8- and 16-bit float types are saved as int8 or float32."""
        self.watchdog.announce("running for the first time")
        values_log = self.files.folder / VALUES_LOG
        logs_values = "log_output" in self._runner_flags and not values_log.exists()
        outputs = self.job.dump_outputs or (self._scratch / "outputs.npz" if logs_values else None)
        seconds, peak, warnings = self.link.call(
            "first_run",
            tuple[float, int | None, list[Notice]],
            outputs_path=outputs and str(outputs.absolute()),
            check_outputs=not real_argument_source(self.job),
        )
        self.warnings += warnings
        if logs_values and outputs:
            self.dump_inputs(inputs := self._scratch / "inputs.npz")
            log_values(inputs, outputs, values_log, self.job.runtime.verbose)
        return metrics_of(first_run_time=[seconds], peak_memory=None if peak is None else [peak])

    def run(self, count: int) -> list[float]:
        times, cpu_time, usage = self.link.call("run", tuple[list[float], float, list[Usage]], count=count)
        self.usage += usage
        self.cpu_time = (self.cpu_time or 0.0) + cpu_time
        return times

    def movable_bytes(self) -> int:
        return self.link.call("movable_bytes", int)

    def move_arguments(self) -> None:
        self.cpu_time = (self.cpu_time or 0.0) + self.link.call("move_arguments", float)

    def profile(self, most_runs: int, too_slow: float) -> ProfiledRuns:
        from xla_bench.trace.constants import remove_large_constants
        from xla_bench.trace.run_profile import read_run_profile

        assert self.compilation
        self.watchdog.announce("profiling")
        planned = self.compilation.memory["planned_memory"] * self.description.devices
        headroom = min(_MOST_PROFILER_BYTES + planned, int(0.8 * available_memory()))
        limit = self.link.child.resident_bytes() + headroom

        def check_memory() -> None:
            if self.link.child.resident_bytes() > limit:
                raise JobFailed(ErrorKind.MEMORY, f"the profiler took more than {format_bytes(headroom)} of memory.")

        with replacing(self.files.xspace) as path:
            # No times come back if the trace had to be cut within the first run.
            times = self.link.call(
                "profile", list[float], check_memory, most_runs=most_runs, path=str(path), too_slow=too_slow
            )
            if self.job.program.is_recorded:
                remove_large_constants(path)
        trace = read_run_profile(self.files.xspace, self.compilation.module)
        busy = [run.busy_time for run in trace.runs if run.busy_time is not None]
        is_whole = len(busy) == len(times) and not trace.truncated
        return ProfiledRuns(trace, len(times) or None, busy if is_whole else [], times)

    def dump_inputs(self, path: Path) -> None:
        self.link.call("dump_inputs", NoneType, path=str(path.absolute()))

    def from_first_rank(self, value: int) -> int:
        """Rank 0's value, once every rank has called this."""
        return self.link.call("from_first_rank", int, value=value)

    def to_first_rank(self, data: bytes) -> list[bytes]:
        """Every rank's data on rank 0, and nothing elsewhere. The ranks then leave their group."""
        path, ranks = self._scratch / "sent", self.job.runtime.ranks
        write_whole(path, data)
        self.link.call("to_first_rank", NoneType, path=str(path))
        senders = ranks.num_nodes if ranks and ranks.task_id == 0 else 0
        return [Path(f"{path}.{rank}").read_bytes() for rank in range(senders)]

    def portable_program(self) -> Program:
        """The module in the form that the most jax releases read. An optimized module stays as it is."""
        if self.description.optimized:
            return self.job.program
        path = self._scratch / "portable"
        format = self.link.call("write_portable", str, path=str(path))
        return dataclasses.replace(self.job.program, format=format, data=path.read_bytes(), first_line=1)


@contextlib.contextmanager
def open_session(job: Job, files: JobFiles, progress: Progress = lambda _: None) -> Iterator[EmbeddedSession]:
    """Starts a worker. It has `job.timeout` to live, unless `watchdog.allow` renews that."""
    try:
        runtime = accelerators.ready_runtime(job)
    except XlaBenchError as error:
        raise JobFailed(ErrorKind.SETUP, error.cause, error.remedy) from None
    watchdog = Watchdog(job.timeout, progress)
    with (
        open_worker(job, runtime, files.log, watchdog) as link,
        # Beside the results, where a launcher's container can see it too.
        tempfile.TemporaryDirectory(prefix=".scratch-", dir=files.folder, ignore_cleanup_errors=True) as scratch,
    ):
        yield EmbeddedSession(job, files, link, watchdog, Path(scratch))


def extract_op(job: Job, op: str, progress: Progress) -> str:
    """The op, by its name in the optimized module, as HLO text of its own."""
    folder = Path(tempfile.mkdtemp(prefix="xla-bench-"))
    with open_session(dataclasses.replace(job, compile_only=True), JobFiles.of(job, folder), progress) as session:
        session.start()
        session.compile()
        module = session.link.call("extract", str, op=op)
    # Only now, because an error names the log in it.
    shutil.rmtree(folder)
    return module
