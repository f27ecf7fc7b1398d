"""Starting the runner: its flags, its environment, and what it means when it fails."""

import dataclasses
import re
from pathlib import Path

from xla_bench.engines.child import Child
from xla_bench.engines.environment import child_environment, flags_in_force
from xla_bench.engines.failures import JobFailed
from xla_bench.engines.hlo_runner.flags import flag_values, flag_words, passed_on
from xla_bench.engines.hlo_runner.runfiles import with_own_runfiles
from xla_bench.engines.hlo_runner.saved_log import repeats_in
from xla_bench.engines.protocol import Description
from xla_bench.engines.watchdog import Watchdog
from xla_bench.jobs.job import Job
from xla_bench.results.enums import ErrorKind
from xla_bench.system.errors import InputError, XlaBenchError

_PARTITIONING_PASSES = "sharding-propagation,shardy-xla,spmd-partitioning"
_CUPTI_FLAG = "xla_gpu_enable_cupti_multi_subscriber"
# The runner ends by printing an absl::Status.
_STATUS = re.compile(
    r"^(INVALID_ARGUMENT|UNIMPLEMENTED|RESOURCE_EXHAUSTED|NOT_FOUND|INTERNAL|FAILED_PRECONDITION|UNAVAILABLE|UNKNOWN"
    r"|DEADLINE_EXCEEDED|OUT_OF_RANGE|ABORTED|CANCELLED|DATA_LOSS|PERMISSION_DENIED|ALREADY_EXISTS): ",
    re.MULTILINE,
)
_KINDS = {"UNIMPLEMENTED": ErrorKind.UNSUPPORTED, "RESOURCE_EXHAUSTED": ErrorKind.MEMORY}
_LONGEST_REASON = 1500
_LOG_LEVEL = "TF_CPP_MIN_LOG_LEVEL"
_DELAY_TIMEOUT = "Delay kernel timed out"


@dataclasses.dataclass(frozen=True)
class Launch:
    durations: list[float]  # that the runner reports, one for each repeat
    # CUDA's timer holds the stream until the host has launched everything, and gives up if the host waits for it.
    delay_timed_out: bool


@dataclasses.dataclass(frozen=True)
class Launcher:
    job: Job
    description: Description
    known_flags: frozenset[str]
    watchdog: Watchdog

    def launch(self, module: Path, flags: dict[str, str], log: Path) -> Launch:
        """Runs it to its end."""
        runtime = self.job.runtime
        command = [*runtime.launcher, str(runtime.hlo_runner), *flag_words(self._checked(flags)), str(module)]
        durations = []
        environment = self._environment()
        # The values are logged as information, and the delay kernel's timeouts as warnings.
        if "log_output" in flags or ("profile_execution" in flags and environment.get(_LOG_LEVEL, "0") != "0"):
            environment[_LOG_LEVEL] = "0" if "log_output" in flags else "1"
        with Child(command, environment, log, self.watchdog, runtime.verbose) as child:
            child.end_with_parent()
            while (line := child.read_line()) is not None:
                child.log.write(line + b"\n")
                durations += [repeat.seconds for repeat in repeats_in(line.decode(errors="replace"))]
            if status := child.wait():
                raise self._failure(child, status)
            return Launch(durations, _DELAY_TIMEOUT in child.log.tail())

    def _checked(self, flags: dict[str, str]) -> dict[str, str]:
        job, module = self.job, self.description
        # With no counts, the runner puts a replica on every device that it sees, whatever the module says.
        ours = {
            "device_type": "host" if job.runtime.backend == "cpu" else "gpu",
            "num_replicas": str(module.replicas),
            "num_partitions": str(module.partitions),
        }
        if module.partitions > 1 or module.shardy:
            ours["use_spmd_partitioning"] = "true"
        if module.shardy:
            ours["use_shardy_partitioner"] = "true"
        if module.optimized:
            ours["run_xla_backend_only"] = "true"
        if (ranks := job.runtime.ranks) and ranks.num_nodes > 1:
            ours |= {"task_id": str(ranks.task_id), "num_nodes": str(ranks.num_nodes)}
            ours |= {"address": ranks.address} if ranks.address else {}
        chosen = ours | flags | passed_on(job.runtime.runner_flags)
        if lacking := [f"--{name}" for name in chosen if name not in self.known_flags]:
            is_users_flag = any(name[2:] in flag_values(job.runtime.runner_flags) for name in lacking)
            raise JobFailed(
                ErrorKind.INPUT if is_users_flag else ErrorKind.UNSUPPORTED,
                f"{job.runtime.hlo_runner} has no {', '.join(lacking)}, which this run needs.",
                "Use a later XLA, or --engine=embedded.",
            )
        return chosen

    def _environment(self) -> dict[str, str]:
        runtime, module = self.job.runtime, self.description
        in_force = flag_values(flags_in_force(runtime))
        added = []
        if runtime.backend == "cpu":
            added.append(f"--xla_force_host_platform_device_count={module.devices}")
        if module.partitioned and not (module.optimized or module.shardy):
            # Its shapes are one device's already; --is_spmd_partitioned_module would skip every other pass too.
            passes = ",".join(filter(None, [in_force.get("xla_disable_hlo_passes"), _PARTITIONING_PASSES]))
            added.append(f"--xla_disable_hlo_passes={passes}")
        if runtime.backend == "cuda" and _CUPTI_FLAG in self.known_flags and _CUPTI_FLAG not in in_force:
            # As XLA's own benchmarks do: with it on, the profiler of CUDA 13.2 can fail to start.
            added.append(f"--{_CUPTI_FLAG}=false")
        environment = child_environment(dataclasses.replace(runtime, xla_flags=(*runtime.xla_flags, *added)))
        assert runtime.hlo_runner
        return with_own_runfiles(environment, runtime.hlo_runner)

    def _failure(self, child: Child, status: int) -> XlaBenchError:
        death, tail = child.cause_of_death(), child.log.tail()
        statuses = list(_STATUS.finditer(tail))
        if status != 1 or not statuses or isinstance(death, InputError):
            return death
        reason = tail[statuses[-1].start() :].partition("=== Source Location Trace")[0].strip()[:_LONGEST_REASON]
        lacks_gpu = self.job.runtime.backend != "cpu" and re.search(r"platform|visible (GPU )?devices", reason, re.I)
        advice = "Check that the runner was built for this GPU, or use --backend=cpu. " if lacks_gpu else ""
        kind = _KINDS.get(statuses[-1].group(1), ErrorKind.ERROR)
        if kind == ErrorKind.MEMORY and self.job.runtime.backend != "cpu":
            advice = "XLA takes only 75% of a GPU's memory unless you raise --gpu_client_mem_fraction. "
        if "xla.cpu.BackendConfig" in reason:
            advice = "The module seems to be optimized for a GPU: give the one from before XLA's optimizations. "
        return JobFailed(
            kind,
            f"hlo_runner_main failed while {self.watchdog.step}: {reason}",
            f"{advice}The log is {child.log.path}",
        )
