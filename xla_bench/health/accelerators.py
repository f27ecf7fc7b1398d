"""Checks the GPUs or TPUs for faults, and against --expect_devices and --expect_arch."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from xla_bench.devices import gpus
from xla_bench.devices.cgroups import ROOT, read_number, read_setting
from xla_bench.health.model import Finding, error, warning

# Where a machine is checked against expectations, these say that it is broken.
FAULTS = ("tool_failed", "gpu_unlisted", "gpu_memory_errors", "gpu_throttled", "gpu_permission")

_NVIDIA_VENDOR, _AMD_VENDOR = "0x10de", "0x1002"
_DISPLAY_CLASS, _ACCELERATOR_CLASS = "0x03", "0x12"
_BUSY_PERCENT = 10
_HELD_MEBIBYTES = 2048  # a desktop holds less
_NVIDIA_FIELDS = [
    "index",
    "utilization.gpu",
    "memory.used",
    "persistence_mode",
    "ecc.errors.uncorrected.volatile.total",
    "clocks_throttle_reasons.hw_slowdown",
    "clocks_throttle_reasons.sw_thermal_slowdown",
]


def accelerator_findings(root: Path = ROOT) -> Iterator[Finding]:
    devices = gpus.find_accelerators()
    backends = {device.backend for device in devices}
    for inventory in gpus.inventories():
        if inventory.failure:
            yield warning(
                "tool_failed",
                f"{inventory.tool} failed: {inventory.failure}.",
                "If this machine has such a GPU, look at dmesg, then reload its driver or reboot.",
            )
    if len(names := sorted({device.name for device in devices})) > 1:
        yield warning(
            "mixed_devices",
            f"the accelerators differ ({', '.join(names)}), so a timing depends on which one runs.",
            "Choose among them with CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES.",
        )
    yield from unlisted_findings(backends, root)
    if "cuda" in backends:
        yield from _nvidia_findings()
    if "rocm" in backends:
        yield from amd_findings(root)
    if "tpu" in backends and "[always]" not in read_setting(root / "sys/kernel/mm/transparent_hugepage/enabled"):
        yield warning(
            "huge_pages",
            "transparent huge pages are off, which slows the start of the TPU runtime.",
            "echo always | sudo tee /sys/kernel/mm/transparent_hugepage/enabled",
        )


def unlisted_findings(backends: set[str], root: Path) -> Iterator[Finding]:
    """Cards on the PCI bus that no tool lists. An AMD display chip is left out, as most are built into a CPU."""
    cards = {
        (read_setting(card / "vendor"), read_setting(card / "class")[:4]) for card in root.glob("sys/bus/pci/devices/*")
    }
    for backend, card, vendor, remedy in (
        ("cuda", (_NVIDIA_VENDOR, _DISPLAY_CLASS), "NVIDIA", "Install its driver, or start the container with --gpus."),
        ("rocm", (_AMD_VENDOR, _ACCELERATOR_CLASS), "AMD", "Install ROCm with amd-smi, or set ROCM_PATH to it."),
    ):
        if card in cards and backend not in backends:
            yield warning("gpu_unlisted", f"the machine has an {vendor} GPU, but no tool lists it.", remedy)


def amd_findings(root: Path) -> Iterator[Finding]:
    if (root / "dev/kfd").exists() and not os.access(root / "dev/kfd", os.R_OK | os.W_OK):
        yield warning(
            "gpu_permission",
            "you may not open /dev/kfd, so nothing can run on the AMD GPUs.",
            "sudo usermod -aG render,video $USER, then log in again.",
        )
    for card in sorted(root.glob("sys/class/drm/card*/device")):
        if (percent := read_number(card / "gpu_busy_percent") or 0) >= _BUSY_PERCENT:
            yield _busy(f"the AMD GPU {card.parent.name} is {percent}% busy", "amd-smi process")
        if count := re.search(r"\bue: ([1-9]\d*)", read_setting(card / "ras/umc_err_count")):
            yield _memory_errors(f"the AMD GPU {card.parent.name}", count.group(1))
    if read_number(root / "proc/sys/kernel/numa_balancing"):
        yield warning(
            "numa_balancing",
            "automatic NUMA balancing is on, which can stall AMD GPUs while it moves pages.",
            "sudo sysctl kernel.numa_balancing=0",
        )


def expectation_findings(
    devices: Sequence[gpus.Device], jax_devices: dict[str, int], count: int | None, architecture: str | None
) -> Iterator[Finding]:
    if count is not None and len(devices) != count:
        yield error(
            "device_count",
            f"expected {count} accelerator{'' if count == 1 else 's'}, but the machine has {len(devices)}.",
            "Look for a lost device in dmesg, and check what the container or the scheduler was given.",
        )
    elif count is not None:
        for backend in {device.backend for device in devices} & set(jax_devices):
            # jax may show several devices for one, as it does for the cores of some TPU chips.
            if jax_devices[backend] < (listed := sum(device.backend == backend for device in devices)):
                yield error(
                    "device_count",
                    f"the machine has {listed} {backend} devices, but jax sees only {jax_devices[backend]}.",
                    "Check CUDA_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES.",
                )
    others = [device for device in devices if device.architecture != architecture]
    if architecture and (others or not devices):
        seen = ", ".join(f"device {device.index} is {device.architecture or 'unknown'}" for device in others)
        yield error(
            "architecture",
            f"expected {architecture}, but {seen or 'the machine has no accelerator'}.",
            "Send this job to another machine, or correct --expect_arch.",
        )


def _nvidia_findings() -> Iterator[Finding]:
    rows, done = gpus.query_nvidia("gpu", _NVIDIA_FIELDS)
    if not rows:
        yield warning(
            "gpu_state_unknown",
            f"nvidia-smi did not report the GPUs' state: {done.failure or 'its output cannot be parsed'}.",
            "Check them with: nvidia-smi -q",
        )
    for index, percent, used, _, errors, *slowdowns in (row.values() for row in rows):
        if _count(percent) >= _BUSY_PERCENT or _count(used) >= _HELD_MEBIBYTES:
            yield _busy(f"GPU {index} is {_count(percent)}% busy and holds {_count(used):,} MiB", "nvidia-smi")
        if _count(errors):
            yield _memory_errors(f"GPU {index}", str(errors))
        if "Active" in slowdowns:
            yield warning(
                "gpu_throttled",
                f"GPU {index} is throttled by temperature or power.",
                f"Check its cooling and its power supply: nvidia-smi -q -d PERFORMANCE -i {index}",
            )
    if any(row["persistence_mode"] == "Disabled" for row in rows):
        yield warning(
            "persistence_mode",
            "persistence mode is off, so each process waits for the driver to start the GPUs.",
            "sudo nvidia-smi --persistence-mode=1",
        )


def _busy(seen: str, lister: str) -> Finding:
    return warning("gpu_in_use", f"{seen}.", f"Use another GPU, or wait. To see who uses it: {lister}")


def _memory_errors(gpu: str, count: str) -> Finding:
    return warning(
        "gpu_memory_errors",
        f"{gpu} has had uncorrected ECC errors ({count}), so its outputs may be wrong.",
        "Take it out of service until it has been reset or replaced.",
    )


def _count(text: str | None) -> int:
    return int(text) if text and text.isdecimal() else 0
