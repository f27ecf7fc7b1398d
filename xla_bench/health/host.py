"""What makes timings on this host noisy or slow, whichever backend runs."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import psutil

from xla_bench.devices import cpu
from xla_bench.devices.cgroups import ROOT, cpu_quota, read_setting
from xla_bench.devices.memory import available_memory, total_memory
from xla_bench.health.model import Finding, warning
from xla_bench.system.units import format_bytes

_WATCH_SECONDS = 0.3
_BUSY_SHARE = 0.15
_LOW_MEMORY_SHARE = 0.1
_SWITCHED_ON = r"^[1-9]"
# A variable, the values of it that do harm, and the harm.
_HARMFUL_VARIABLES = (
    ("CUDA_LAUNCH_BLOCKING", _SWITCHED_ON, "makes the host wait for every kernel"),
    ("HIP_LAUNCH_BLOCKING", _SWITCHED_ON, "makes the host wait for every kernel"),
    ("AMD_SERIALIZE_KERNEL", _SWITCHED_ON, "makes the host wait for every kernel"),
    ("AMD_SERIALIZE_COPY", _SWITCHED_ON, "makes the host wait for every copy"),
    ("AMD_LOG_LEVEL", r"^[3-9]", "logs every call into ROCm"),
    ("TF_CPP_MAX_VLOG_LEVEL", _SWITCHED_ON, "makes XLA log during the timed runs"),
    ("TF_CPP_VMODULE", r"=[1-9]", "makes XLA log during the timed runs"),
    ("XLA_FLAGS", r"--xla_dump_to\b", "adds the time to write dumps to every compile time"),
    ("XLA_FLAGS", r"--xla_gpu_autotune_level=0\b", "turns off GPU autotuning"),
    ("XLA_FLAGS", r"--xla_disable_\w*passes|--xla_backend_optimization_level=0\b", "switches optimizations off"),
    ("XLA_PYTHON_CLIENT_ALLOCATOR", r"(?i)^platform$", "allocates device memory again in every run"),
)


def host_findings(root: Path = ROOT) -> Iterator[Finding]:
    yield from load_findings(psutil.cpu_percent(_WATCH_SECONDS, percpu=True))
    yield from clock_findings(root)
    yield from limit_findings(root)
    yield from variable_findings(os.environ)


def load_findings(percent_by_core: list[float]) -> Iterator[Finding]:
    ours = [percent_by_core[core] for core in cpu.allowed_cores() if core < len(percent_by_core)]
    if ours and (share := sum(ours) / len(ours) / 100) > _BUSY_SHARE:
        yield warning(
            "busy_cpu",
            f"other processes are using {share:.0%} of the CPU.",
            "Wait for them, or pin the benchmark to idle cores with --launcher='taskset -c CORES'.",
        )


def clock_findings(root: Path) -> Iterator[Finding]:
    if (governor := cpu.governor(root)) not in (None, "performance"):
        yield warning(
            "cpu_governor",
            f"the CPU governor is {governor}, so the clock changes with the load.",
            "sudo cpupower frequency-set --governor performance",
        )
    for switch, boosting, steady in (("intel_pstate/no_turbo", "0", "1"), ("cpufreq/boost", "1", "0")):
        if read_setting(root / "sys/devices/system/cpu" / switch) == boosting:
            yield warning(
                "cpu_boost",
                "turbo boost is on, so the clock depends on the temperature and on the other cores.",
                f"For steady CPU timings: echo {steady} | sudo tee /sys/devices/system/cpu/{switch}",
            )
    supplies = root.glob("sys/class/power_supply/BAT*/status")
    if any(read_setting(status) == "Discharging" for status in supplies):
        yield warning("on_battery", "the machine runs on its battery, which lowers its clocks.", "Plug it in.")


def limit_findings(root: Path) -> Iterator[Finding]:
    cores, quota = cpu.allowed_cores(), cpu_quota(root)
    if quota and quota < len(cores):
        fitting = ",".join(map(str, cores[: max(math.floor(quota), 1)]))
        yield warning(
            "cpu_quota",
            f"the container shows {len(cores)} cores but has a CPU quota of {quota:g}, so XLA's threads are throttled.",
            f"Give it whole cores (docker --cpuset-cpus), or use --launcher='taskset -c {fitting}'.",
        )
    available, total = available_memory(root), total_memory(root)
    if available < total * _LOW_MEMORY_SHARE:
        yield warning(
            "low_memory",
            f"only {format_bytes(available)} of {format_bytes(total)} of memory is free.",
            "Free some memory: swapping makes timings useless.",
        )


def variable_findings(variables: Mapping[str, str]) -> Iterator[Finding]:
    for name, pattern, harm in _HARMFUL_VARIABLES:
        if re.search(pattern, variables.get(name, "")):
            yield warning(
                "environment", f"{name}={variables[name]} {harm}.", f"Unless that is what you measure: unset {name}"
            )
