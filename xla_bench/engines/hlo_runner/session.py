"""One job on one runner. The runner compiles, runs and exits, so every step here is a launch of its own."""

import contextlib
import dataclasses
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from types import NoneType

from xla_bench.devices.gpus import Device
from xla_bench.engines.accelerators import usable_devices
from xla_bench.engines.environment import cache_warnings, flags_in_force, recorded_environment
from xla_bench.engines.failures import JobFailed
from xla_bench.engines.hlo_runner.binary import backend_for, flags_of, identify
from xla_bench.engines.hlo_runner.choice import staleness
from xla_bench.engines.hlo_runner.dump import Dump, read_dump
from xla_bench.engines.hlo_runner.flags import ACTED_ON, VALUES_LOG, XSPACE_FLAG, flag_values, flag_words, passed_on
from xla_bench.engines.hlo_runner.launching import Launcher
from xla_bench.engines.hlo_runner.module import Reader, literal_files, open_reader
from xla_bench.engines.hlo_runner.snapshot import as_hlo_proto, write_snapshot
from xla_bench.jobs.job import Job, JobFiles, Progress
from xla_bench.results.model import Notice, Setup
from xla_bench.system.errors import InputError
from xla_bench.system.files import write_error, write_whole

_INPUT_FORMATS = {
    "hlo": "text",
    "hlo_proto": "proto_binary",
    "stablehlo": "stablehlo",
    "stablehlo_bytecode": "stablehlo",
}


@dataclasses.dataclass(frozen=True)
class Launch:
    durations: list[float]  # of each repeat, as reported; empty if the runner has no clock for this backend
    xspace: Path | None  # of the last repeat, until the next launch


class RunnerSession:
    def __init__(self, launcher: Launcher, reader: Reader, files: JobFiles, scratch: Path, progress: Progress) -> None:
        self.job, self.launcher, self.description = launcher.job, launcher, reader.description
        self.dump: Dump | None = None
        self._reader, self._files, self._scratch, self._progress = reader, files, scratch, progress
        job, program = self.job, self.job.program
        assert job.runtime.hlo_runner
        self._binary = identify(job.runtime.hlo_runner)
        self._module, self._module_flags = files.module(program), {"input_format": _INPUT_FORMATS[program.format]}
        if program.format == "hlo_proto":
            self._module = scratch / "module.hlo.pb"
            write_whole(self._module, as_hlo_proto(program.data))
        self._has_run = False
        # The runner leaves a dynamic argument's size to its own generator.
        self.warnings = [each for each in self.description.warnings if each.code != "dynamic_shapes"]
        self.warnings += [*cache_warnings(job.runtime), *staleness(job.runtime.hlo_runner)]

    def setup(self) -> Setup:
        runtime = self.job.runtime
        kinds = {"cpu"} if runtime.backend == "cpu" else {gpu.name for gpu in self.gpus()}
        return Setup(
            engine="hlo_runner",
            backend=runtime.backend,
            device_count=self.description.devices,
            device_kind=kinds.pop() if len(kinds) == 1 else None,
            versions=self._binary.versions,
            xla_flags=flags_in_force(runtime),
            runner_flags=flag_words(passed_on(runtime.runner_flags)),
            environment=recorded_environment(runtime),
            launcher=list(runtime.launcher),
            build=self._binary.label,
            arguments=None if self.job.compile_only else self._argument_source(),
        )

    def gpus(self) -> list[Device]:
        return usable_devices(self.job.runtime)[: self.description.devices]

    def compile(self) -> None:
        old_or_new = {"compile_only": "true"} if "compile_only" in self.launcher.known_flags else {"run": "false"}
        self._launch(old_or_new, "compiling", dump=True)

    def load_arguments(self) -> None:
        arguments, program = self.job.arguments, self.job.program
        if self._argument_source() not in ("inputs", "recorded"):
            self._module_flags |= {"hlo_argument_mode": arguments.mode} if arguments.mode else {}
            if arguments.seed or "random_seed" in self.launcher.known_flags:
                self._module_flags["random_seed"] = str(arguments.seed)
            if self._reader.session and "while_execution_count" not in flag_values(self.job.runtime.runner_flags):
                self.warnings += self._reader.exchange("made_up_warnings", list[Notice])
            return
        path, label = arguments.inputs, str(arguments.inputs)
        if path is None:
            path, label = self._scratch / "recorded.npz", f"the arguments recorded in {program.origin}"
            write_whole(path, program.recorded_arguments or b"")
        optimized = self._optimized_path()
        self._progress("reading the arguments")
        places = {"path": str(path.absolute()), "optimized_path": optimized, "folder": str(self._scratch)}
        dims = self._reader.exchange("write_arguments", list[list[int]], label=label, **places)
        self._module = self._scratch / "snapshot.pb"
        devices = [self._scratch / f"device_{device}.bin" for device in range(self.description.devices)]
        try:
            module = (self._scratch / "module.pb").read_bytes()
            self._module_flags = {"input_format": write_snapshot(self._module, module, dims, devices)}
        except OSError as error:
            raise write_error(self._module, error) from None

    def save_outputs(self, path: Path) -> None:
        """After a single run, because the runner feeds donated outputs back in."""
        optimized = self._optimized_path()
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            prefix = Path(folder, "output")
            self._launch({"num_repeats": "1", "dump_output_literal_to": f"{prefix}.txt"}, "running for the outputs")
            self._progress("reading the outputs")
            literals = literal_files(prefix, self.description.devices)
            self._reader.exchange(
                "save_outputs", NoneType, literal_paths=literals, optimized_path=optimized, path=str(path.absolute())
            )

    def show_values(self) -> None:
        """--log_output and --dump_output_literal_to, once for a job and apart from its timing."""
        asked = flag_values(self.job.runtime.runner_flags)
        flags = {name: value for name, value in asked.items() if name in ACTED_ON and name != XSPACE_FLAG}
        if flags.keys() - {"output_mode"} and not (self._files.folder / VALUES_LOG).exists():
            self._launch({"num_repeats": "1", **flags}, "writing out the values", log=self._files.folder / VALUES_LOG)

    def time(self, repeats: int, profile: bool, dump: bool, doing: str) -> Launch:
        known = self.launcher.known_flags
        xspace = self._scratch / "profile.xplane.pb"
        xspace.unlink(missing_ok=True)
        wished = {"profile_execution": "true", "output_mode": "not_return_outputs"}
        wished |= {XSPACE_FLAG: str(xspace)} if profile else {}
        flags = {"num_repeats": str(repeats)} | {name: value for name, value in wished.items() if name in known}
        # A user's own dump folder stands, and then the figures that ours would give are absent.
        dump = dump and not flag_values(flags_in_force(self.job.runtime)).get("xla_dump_to")
        durations = self._launch(flags, doing, dump)
        if any(durations) and (len(durations) != repeats or not all(durations)):
            cause = f"hlo_runner_main reported {sum(map(bool, durations))} durations for {repeats} repeats."
            raise JobFailed(
                "error", cause, f"Start one runner only, even under --launcher. The log is {self._files.log}"
            )
        return Launch(durations if any(durations) else [], xspace if xspace.is_file() else None)

    def profile_with(self, xla_flag: str, xspace: Path) -> None:
        """A launch for its trace alone."""
        runtime = dataclasses.replace(self.job.runtime, xla_flags=(*self.job.runtime.xla_flags, xla_flag))
        launcher = dataclasses.replace(self.launcher, job=dataclasses.replace(self.job, runtime=runtime))
        self._progress("profiling again")
        xspace.parent.mkdir(parents=True, exist_ok=True)
        flags = {"num_repeats": "3", XSPACE_FLAG: str(xspace)}
        launcher.launch(self._module, self._module_flags | flags, self._files.folder / "profile.log", "profiling again")

    def _launch(self, flags: dict[str, str], doing: str, dump: bool = False, log: Path | None = None) -> list[float]:
        self._progress(doing)
        folder = self._scratch / "dump"
        dumping = {"xla_dump_to": str(folder), "xla_dump_as_text": "true", "xla_dump_as_proto": "true"}
        if dump := dump and self.launcher.known_flags.issuperset(dumping):
            shutil.rmtree(folder, ignore_errors=True)
            flags = flags | dumping
        try:
            durations = self.launcher.launch(self._module, self._module_flags | flags, log or self._files.log, doing)
        except JobFailed as failure:
            # If neither parser can read it, jaxlib's complaint is the one that points into the user's file.
            if self._reader.failure and not self._has_run and "pars" in failure.cause.lower():
                raise self._reader.failure from None
            raise
        self._has_run = True
        if dump:
            self.dump = read_dump(folder, self.description.name)
            if self.dump and self.dump.text:
                self.dump.text.replace(self._files.optimized_hlo)
        return durations

    def _optimized_path(self) -> str | None:
        """Only the runner's own compiler knows how it splits each array over the devices."""
        if self.description.replicas > 1 and self.description.partitions > 1:
            cause = "hlo_runner_main does not say which device is which when there are both replicas and partitions."
            raise JobFailed("unsupported", cause, "For real arguments or saved outputs, use --engine=embedded.")
        if not self._reader.is_split_by_compiler:
            return None
        if self.dump is None:
            self.compile()
        if self.dump is None:
            cause = "hlo_runner_main dumped no optimized module, so it is unknown how it splits the arrays."
            raise JobFailed("unsupported", cause, "Leave out any flag that limits dumps, or use --engine=embedded.")
        write_whole(self._scratch / "optimized.pb", self.dump.module)
        return str(self._scratch / "optimized.pb")

    def _argument_source(self) -> str:
        arguments = self.job.arguments
        if arguments.inputs:
            return "inputs"
        if self.job.program.recorded_arguments and arguments.mode is None:
            return "recorded"
        return f"the runner's {arguments.made_up_mode}, seed {arguments.seed}"


def _refuse_what_needs_jax(job: Job) -> None:
    runtime, ranks = job.runtime, job.runtime.ranks
    has_ranks = ranks is not None and ranks.num_nodes > 1
    is_mocked = "enable_mock_nccl" in flag_values(runtime.runner_flags)
    asked = {
        "--python or --jax": runtime.python,
        "--import": runtime.imports,
        "--cold_cache": job.cold_cache,
        "--target": job.target,
        "arguments that are made with jax": job.arguments.provider,
        "--num_nodes on the host": has_ranks and runtime.backend == "cpu",
        "--num_nodes without --address": has_ranks and ranks and not (ranks.address or is_mocked),
        "--inputs or --dump_outputs on several nodes": has_ranks and (job.arguments.inputs or job.dump_outputs),
    }
    if refused := [what for what, is_asked in asked.items() if is_asked]:
        raise InputError(f"the hlo_runner engine cannot honour {', '.join(refused)}.", "Use --engine=embedded.")


@contextlib.contextmanager
def open_runner(job: Job, files: JobFiles, progress: Progress) -> Iterator[RunnerSession]:
    runner, deadline = job.runtime.hlo_runner, time.monotonic() + job.timeout
    if runner is None:
        raise InputError("the hlo_runner engine was given no runner.", "Name one with --hlo_runner=PATH.")
    backend = backend_for(identify(runner), job.runtime.backend)
    job = dataclasses.replace(job, runtime=dataclasses.replace(job.runtime, backend=backend))
    _refuse_what_needs_jax(job)
    progress("asking the runner for its flags")
    known_flags = flags_of(runner, job.runtime, deadline)
    with (
        open_reader(job, files, progress) as reader,
        tempfile.TemporaryDirectory(prefix=".scratch-", dir=files.folder, ignore_cleanup_errors=True) as scratch,
    ):
        launcher = Launcher(job, reader.description, known_flags, deadline)
        yield RunnerSession(launcher, reader, files, Path(scratch), progress)
