"""Collects the description of the machine that a result records."""

import contextlib
import dataclasses
import os
import platform
import shutil
from pathlib import Path

from xla_bench.devices import cpu, gpus
from xla_bench.devices.description import Accelerator, Cpu, Disk, Machine
from xla_bench.devices.memory import total_memory


def describe_machine(folder: Path | None = None) -> Machine:
    """Cores and memory are what this process may use. The disk is the one that holds `folder`, or will."""
    return Machine(
        hostname=platform.node() or None,
        os=_operating_system(),
        cpu=Cpu(
            model=cpu.cpu_model(),
            architecture=platform.machine() or None,
            logical_cores=os.cpu_count(),
            physical_cores=cpu.physical_cores(),
            usable_cores=cpu.usable_cores(),
            governor=cpu.governor(),
            last_level_cache_bytes=cpu.last_level_cache_bytes(),
        ),
        memory_bytes=total_memory(),
        disk=_disk(folder or Path()),
        accelerators=[Accelerator(**dataclasses.asdict(device)) for device in gpus.find_accelerators()],
        drivers=gpus.driver_versions(),
    )


def _operating_system() -> str:
    if platform.system() == "Darwin":
        return f"macOS {platform.mac_ver()[0]}"
    kernel = f"{platform.system()} {platform.release()}"
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return kernel
    distribution = f"{release['NAME'].removesuffix(' GNU/Linux')} {release.get('VERSION_ID', '')}".strip()
    return f"{distribution} ({kernel})"


def _disk(folder: Path) -> Disk | None:
    for candidate in (folder, *folder.parents):
        with contextlib.suppress(OSError):
            usage = shutil.disk_usage(candidate)
            return Disk(total_bytes=usage.total, free_bytes=usage.free)
    return None
