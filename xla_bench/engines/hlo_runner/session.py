"""One job on hlo_runner_main. The runner compiles, runs and exits, so every step here is a launch of its own.

On a GPU it times each repeat, so one launch gives many samples of `runner_time`, and another the trace. On the host it
reports 0, and the only clock is the trace of a launch's last repeat: each launch gives one sample of `device_time`.
"""

import contextlib
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import NoneType

from xla_bench.engines.accelerators import usable_devices
from xla_bench.engines.arguments import argument_file
from xla_bench.engines.environment import cache_warnings, flags_in_force, setup_of
from xla_bench.engines.failures import JobFailed
from xla_bench.engines.hlo_runner.binary import backend_for, flags_of, identify
from xla_bench.engines.hlo_runner.choice import staleness
from xla_bench.engines.hlo_runner.dump import read_dump
from xla_bench.engines.hlo_runner.flags import ACTED_ON, VALUES_LOG, XSPACE_FLAG, flag_values, flag_words, passed_on
from xla_bench.engines.hlo_runner.launching import Launcher
from xla_bench.engines.hlo_runner.module import Reader, literal_files, open_reader
from xla_bench.engines.hlo_runner.snapshot import as_hlo_proto, write_snapshot
from xla_bench.engines.hlo_runner.warnings import (
    DELAY_TIMED_OUT,
    SECOND_LAUNCH_TIMED_OUT,
    command_buffer_findings,
    ignored_flags,
    profiler_overhead,
)
from xla_bench.engines.protocol import Compilation, ProfiledRuns, Usage
from xla_bench.engines.watchdog import Watchdog
from xla_bench.jobs.job import Job, JobFiles, Progress
from xla_bench.jobs.schema import flag_texts
from xla_bench.results.enums import ErrorKind
from xla_bench.results.model import Metric, Notice, Setup
from xla_bench.system.errors import InputError, XlaBenchError
from xla_bench.system.files import replacing, write_whole, writing
from xla_bench.trace.run_profile import RunProfile, read_run_profile

_INPUT_FORMATS = {
    "hlo": "text",
    "hlo_proto": "proto_binary",
    "stablehlo": "stablehlo",
    "stablehlo_bytecode": "stablehlo",
    "jax_export": "stablehlo",
}
_TRACED_REPEATS = 3  # the trace covers the last
_DELAY_KERNEL_SECONDS = 0.1  # after which it gives up
_WARM_UP_SHARE = 0.2  # of a launch's repeats, once a first launch has shown how many to ask for


class RunnerSession:
    """A `Session`."""

    is_persistent = False

    def __init__(self, launcher: Launcher, reader: Reader, files: JobFiles, scratch: Path) -> None:
        self.job, self.files, self.watchdog = launcher.job, files, launcher.watchdog
        self.description = reader.description
        self.compilation: Compilation | None = None
        self.time_metric = "runner_time"
        self.time_between_runs = 0.0
        self.usage: list[Usage] = []
        # Under a launcher the runner may be no descendant of ours, as in a container.
        self.cpu_time = None if self.job.runtime.launcher else 0.0
        self._launcher, self._reader, self._scratch = launcher, reader, scratch
        self._xspace = scratch / "profile.xplane.pb"  # of the last traced launch's last repeat
        job, program = self.job, self.job.program
        assert job.runtime.hlo_runner
        self._binary = identify(job.runtime.hlo_runner)
        self._module, self._module_flags = files.module(program), {"input_format": _INPUT_FORMATS[program.format]}
        if program.format == "hlo_proto":
            self._module = scratch / "module.hlo.pb"
            write_whole(self._module, as_hlo_proto(program.data))
        self._has_run = self._has_timed = False
        # The runner leaves a dynamic argument's size to its own generator.
        self.warnings = [each for each in self.description.warnings if each.code != "dynamic_shapes"]
        self.warnings += [*cache_warnings(job.runtime), *staleness(job.runtime.hlo_runner)]
        self.warnings += ignored_flags(job.runtime, self.description)

    def start(self) -> Setup:
        runtime = self.job.runtime
        if reader := self._reader.session:
            path = self._scratch / "module.mlir"
            self.warnings += reader.link.call(
                "prepare_for_runner", list[Notice], backend=runtime.backend, path=str(path)
            )
            self._module = path if path.exists() else self._module
        gpus = usable_devices(runtime)[: self.description.devices]
        kinds = {"cpu"} if runtime.backend == "cpu" else {gpu.name for gpu in gpus}
        return setup_of(
            self.job,
            self.description.devices,
            backend=runtime.backend,
            device_kind=kinds.pop() if len(kinds) == 1 else None,
            versions=self._binary.versions,
            runner_flags=flag_words(passed_on(runtime.runner_flags)),
            build=self._binary.label,
        )

    def compile(self) -> None:
        """A job that runs is compiled by its timed launches."""
        if self.job.compile_only:
            self._compile_only()

    def load_arguments(self) -> None:
        arguments = self.job.arguments
        path, label = argument_file(self.job, self._scratch)
        if path is None:
            self._module_flags |= {"hlo_argument_mode": arguments.mode} if arguments.mode else {}
            if arguments.seed or "random_seed" in self._launcher.known_flags:
                self._module_flags["random_seed"] = str(arguments.seed)
            if self._reader.session and "while_execution_count" not in flag_values(self.job.runtime.runner_flags):
                mode = arguments.mode_or_default
                self.warnings += self._reader.exchange("random_input_warnings", list[Notice], mode=mode)
            return
        optimized = self._optimized_path()
        self.watchdog.announce("reading the arguments")
        places = {"path": path, "optimized_path": optimized, "folder": str(self._scratch)}
        dims = self._reader.exchange("write_arguments", list[list[int]], label=label, **places)
        self._module = self._scratch / "snapshot.pb"
        devices = [self._scratch / f"device_{device}.bin" for device in range(self.description.devices)]
        with writing(self._module):
            module = (self._scratch / "module.pb").read_bytes()
            self._module_flags = {"input_format": write_snapshot(self._module, module, dims, devices)}

    def first_run(self) -> dict[str, Metric]:
        if self.job.dump_outputs:
            self._save_outputs(self.job.dump_outputs)
        self._show_values()
        return {}

    def run(self, count: int) -> list[float]:
        """Neither the first repeats, which are cold, nor a traced last one is a sample."""
        on_host, is_first, self._has_timed = self.job.runtime.backend == "cpu", not self._has_timed, True
        if on_host and XSPACE_FLAG not in self._launcher.known_flags:
            raise self._no_clock("This runner is too old to write one.")
        if self.time_metric == "device_time":
            self._repeat(_TRACED_REPEATS, traced=True)
            return [self._busy_time()]
        warm_up = 1 if is_first else math.ceil(_WARM_UP_SHARE * count)
        # The host probably has no clock. On a GPU the timer's own kernel would be in the trace.
        count, traced = (1, True) if on_host and is_first else (count, False)
        try:
            durations = self._repeat(warm_up + count + traced, timed=True, traced=traced)
        except JobFailed as failure:
            if is_first or failure.kind != ErrorKind.TIMEOUT:
                raise
            self.warnings.append(SECOND_LAUNCH_TIMED_OUT)
            return []
        if durations:
            return durations[warm_up : warm_up + count]
        if not is_first:
            raise self._no_clock("It did report times in an earlier launch.")
        self.time_metric = "device_time"
        return [self._busy_time()] if traced else self.run(1)

    def movable_bytes(self) -> int:
        return 0

    def move_arguments(self) -> None:
        """Each launch places its own."""

    def profile(self, most_runs: int, too_slow: float) -> ProfiledRuns:
        if self.time_metric != "device_time":
            self.watchdog.allow(self.job.timeout)  # it compiles again
            self._repeat(_TRACED_REPEATS, traced=True)
        trace = self._read_trace()
        with replacing(self.files.xspace) as path:
            shutil.move(self._xspace, path)
        busy = [trace.busy_time] if trace.busy_time and not trace.truncated else []
        findings = command_buffer_findings(self.job.runtime)
        return ProfiledRuns(trace, None if trace.truncated else 1, busy, findings=findings)

    def _read_trace(self) -> RunProfile:
        if not self._xspace.is_file():
            raise XlaBenchError("The runner wrote no trace.")
        return read_run_profile(self._xspace, self.compilation.module if self.compilation else None)

    def _busy_time(self) -> float:
        try:
            trace = self._read_trace()
        except XlaBenchError as error:
            raise self._no_clock(error.cause) from None
        if not trace.busy_time or trace.truncated:
            shows = "only part of the run" if trace.truncated else "no op at work"
            raise self._no_clock(" ".join([f"It shows {shows}.", *(each.message for each in trace.warnings)]))
        self.warnings += trace.warnings + (profiler_overhead(trace) if self.job.runtime.backend == "cpu" else [])
        return trace.busy_time

    def _no_clock(self, detail: str) -> JobFailed:
        cause = f"hlo_runner_main reported no time, and there is no trace to take one from. {detail}"
        remedy = f"Use --engine=embedded, which has a clock of its own. The log is {self.files.log}"
        return JobFailed(ErrorKind.UNSUPPORTED, cause, remedy)

    def _compile_only(self) -> None:
        old_or_new = {"compile_only": "true"} if "compile_only" in self._launcher.known_flags else {"run": "false"}
        self._launch(old_or_new, "compiling", dump=True)

    def _save_outputs(self, path: Path) -> None:
        """After a single run, because the runner feeds donated outputs back in."""
        optimized = self._optimized_path()
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            prefix = Path(folder, "output")
            self._launch({"num_repeats": "1", "dump_output_literal_to": f"{prefix}.txt"}, "running for the outputs")
            self.watchdog.announce("reading the outputs")
            literals = literal_files(prefix, self.description.devices)
            self._reader.exchange(
                "save_outputs", NoneType, literal_paths=literals, optimized_path=optimized, path=str(path.absolute())
            )

    def _show_values(self) -> None:
        """--log_output and --dump_output_literal_to, once for a job and apart from its timing."""
        asked = flag_values(self.job.runtime.runner_flags)
        flags = {name: value for name, value in asked.items() if name in ACTED_ON and name != XSPACE_FLAG}
        if flags.keys() - {"output_mode"} and not (self.files.folder / VALUES_LOG).exists():
            self._launch({"num_repeats": "1", **flags}, "writing out the values", log=self.files.folder / VALUES_LOG)

    def _repeat(self, repeats: int, timed: bool = False, traced: bool = False) -> list[float]:
        """Each repeat's duration. Empty unless it is `timed`, and the runner has a clock for this backend."""
        known = self._launcher.known_flags
        self._xspace.unlink(missing_ok=True)
        wished = {"output_mode": "not_return_outputs"}
        wished |= {"profile_execution": "true"} if timed else {}
        wished |= {XSPACE_FLAG: str(self._xspace)} if traced else {}
        flags = {"num_repeats": str(repeats)} | {name: value for name, value in wished.items() if name in known}
        # A user's own dump folder takes precedence, and then the metrics from our dump are absent.
        dump = timed and not flag_values(flags_in_force(self.job.runtime)).get("xla_dump_to")
        before = os.times()
        durations = self._launch(flags, "compiling and running" if timed else "compiling and profiling", dump)
        if self.cpu_time is not None:
            after = os.times()
            self.cpu_time += after.children_user + after.children_system - before.children_user - before.children_system
        if any(durations) and (len(durations) != repeats or not all(durations)):
            cause = f"hlo_runner_main reported {sum(map(bool, durations))} durations for {repeats} repeats."
            raise JobFailed(
                ErrorKind.ERROR, cause, f"Start one runner only, even under --launcher. The log is {self.files.log}"
            )
        return durations if any(durations) else []

    def _launch(self, flags: dict[str, str], step: str, dump: bool = False, log: Path | None = None) -> list[float]:
        self.watchdog.announce(step)
        folder = self._scratch / "dump"
        dumping = {"xla_dump_to": str(folder), "xla_dump_as_text": "true", "xla_dump_as_proto": "true"}
        if dump := dump and self._launcher.known_flags.issuperset(dumping):
            shutil.rmtree(folder, ignore_errors=True)
            flags = flags | dumping
        try:
            launch = self._launcher.launch(self._module, self._module_flags | flags, log or self.files.log)
        except JobFailed as failure:
            # If neither parser can read it, jaxlib's complaint is the one that points into the user's file.
            if self._reader.failure and not self._has_run and "pars" in failure.cause.lower():
                raise self._reader.failure from None
            raise
        self._has_run = True
        if dump:
            self.compilation = read_dump(folder, self.description.name, self.files.optimized_hlo)
        if launch.delay_timed_out and not self.time_between_runs:
            self.time_between_runs = _DELAY_KERNEL_SECONDS
            self.warnings.append(DELAY_TIMED_OUT)
        return launch.durations

    def _optimized_path(self) -> str | None:
        """Only the runner's own compiler knows how it splits each array over the devices."""
        if self.description.replicas > 1 and self.description.partitions > 1:
            cause = "hlo_runner_main does not say which device is which when there are both replicas and partitions."
            raise JobFailed(ErrorKind.UNSUPPORTED, cause, "For real arguments or saved outputs, use --engine=embedded.")
        if self.description.partitions == 1 or self.description.partitioned:
            return None
        if self.compilation is None:
            self._compile_only()
        if self.compilation is None:
            cause = "hlo_runner_main dumped no optimized module, so it is unknown how it splits the arrays."
            raise JobFailed(
                ErrorKind.UNSUPPORTED, cause, "Leave out any flag that limits dumps, or use --engine=embedded."
            )
        write_whole(self._scratch / "optimized.pb", self.compilation.module)
        return str(self._scratch / "optimized.pb")


def _refuse_what_needs_jax(job: Job) -> None:
    runtime, ranks = job.runtime, job.runtime.ranks
    has_ranks = ranks is not None and ranks.num_nodes > 1
    is_mocked = "enable_mock_nccl" in flag_values(runtime.runner_flags)
    asked = {
        **{f"--{option.name}": option.embedded_only for option in flag_texts(job)},
        "arguments that are made with jax": job.arguments.provider,
        "--num_nodes on the host": has_ranks and runtime.backend == "cpu",
        "--num_nodes without --address": has_ranks and ranks and not (ranks.address or is_mocked),
        "--inputs or --dump_outputs on several nodes": has_ranks and (job.arguments.inputs or job.dump_outputs),
    }
    if refused := [what for what, is_asked in asked.items() if is_asked]:
        raise InputError(f"the hlo_runner engine cannot honour {', '.join(refused)}.", "Use --engine=embedded.")


@contextlib.contextmanager
def open_runner(job: Job, files: JobFiles, progress: Progress) -> Iterator[RunnerSession]:
    runner, watchdog = job.runtime.hlo_runner, Watchdog(job.timeout, progress)
    if runner is None:
        raise InputError("the hlo_runner engine was given no runner.", "Name one with --hlo_runner=PATH.")
    backend = backend_for(identify(runner), job.runtime.backend)
    job = job.with_runtime(backend=backend)
    _refuse_what_needs_jax(job)
    progress("asking the runner for its flags")
    known_flags = flags_of(runner, job.runtime, watchdog)
    with (
        open_reader(job, files, progress) as reader,
        tempfile.TemporaryDirectory(prefix=".scratch-", dir=files.folder, ignore_cleanup_errors=True) as scratch,
    ):
        launcher = Launcher(job, reader.description, known_flags, watchdog)
        yield RunnerSession(launcher, reader, files, Path(scratch))
