"""This machine's devices, as the slots that jobs take, and the locks that keep other processes off them."""

import collections
import contextlib
import dataclasses
import os
import platform
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from xla_bench.devices import cpu, gpus
from xla_bench.devices.cgroups import read_setting
from xla_bench.devices.visibility import visible_devices
from xla_bench.system import locks
from xla_bench.system.errors import InputError, XlaBenchError

_TWO_DEVICES_A_CHIP = ("v3", "7x")
LOCK_FOLDER_VARIABLE = "XLA_BENCH_LOCK_DIR"
# Not TMPDIR, which differs between users and between jobs.
_LOCK_FOLDER = "/tmp/xla-bench-locks"


@dataclasses.dataclass(frozen=True)
class Slot:
    label: str
    locks: tuple[str, ...]
    position: int | None = None  # among the accelerators that the user lets us see
    cores: tuple[int, ...] | None = None  # if the cores are split


@dataclasses.dataclass(frozen=True)
class Pool:
    """Slots that are alike, so that a job's figures do not depend on which of them it gets."""

    kind: str
    slots: tuple[Slot, ...]
    devices_in_slot: int | None = 1  # None on a CPU, whose devices are only threads

    def slots_for(self, devices: int) -> int:
        return 1 if self.devices_in_slot is None else -(-devices // self.devices_in_slot)


def cpu_pool(cores_per_job: int | None) -> Pool:
    cores = sorted(cpu.allowed_cores(), key=_physical_core)
    kind = f"{cpu.cpu_model() or 'CPU'} {platform.machine().replace('arm64', 'aarch64')}"
    if cores_per_job is None:
        return Pool(kind, (Slot("the CPU", tuple(f"core-{core}" for core in cores)),), None)
    if not hasattr(os, "sched_setaffinity"):
        raise InputError("--cores_per_job needs Linux.", "Leave it out.")
    usable = max(int(cpu.usable_cores()), 1)
    if cores_per_job > usable:
        raise InputError(f"--cores_per_job={cores_per_job} is more than the {usable} usable here.", "Give fewer.")
    shares = (tuple(cores[at : at + cores_per_job]) for at in range(0, usable - cores_per_job + 1, cores_per_job))
    slots = (
        Slot(
            f"core{'s' * (len(share) > 1)} {','.join(map(str, share))}", tuple(f"core-{n}" for n in share), None, share
        )
        for share in shares
    )
    return Pool(kind, tuple(slots), None)


def accelerator_pool(backend: str, kind: str | None, environment: Mapping[str, str]) -> Pool | None:
    """Of several kinds of device that fit `kind`, the one with the most memory."""
    by_name: dict[str, list[tuple[int, gpus.Device]]] = collections.defaultdict(list)
    for position, device in enumerate(visible_devices(backend, environment)):
        if is_of_kind(f"{device.name} {device.architecture or ''}", kind):
            by_name[device.name].append((position, device))
    if not by_name:
        return None
    alike = max(by_name.values(), key=lambda each: (each[0][1].memory_bytes or 0, len(each)))
    slots = (slot_of(device, position) for position, device in alike)
    first = alike[0][1]
    return Pool(first.name, tuple(slots), 2 if backend == "tpu" and first.architecture in _TWO_DEVICES_A_CHIP else 1)


def slot_of(device: gpus.Device, position: int | None = None) -> Slot:
    return Slot(f"{device.backend}:{device.index}", (_lock_name(device),), position)


def waiting_for(slots: Sequence[Slot]) -> str:
    return f"waiting for {', '.join(slot.label for slot in slots)}, which another xla-bench is using"


def is_of_kind(name: str, kind: str | None) -> bool:
    """An L4 is not an L40S."""
    return kind is None or bool(re.search(rf"(?<![a-z0-9]){re.escape(kind)}(?![0-9])", name, re.IGNORECASE))


def try_locks(names: Iterable[str]) -> contextlib.ExitStack | None:
    """All of them, until the stack is closed, or none. They hold against every user's xla-bench."""
    folder = Path(os.environ.get(LOCK_FOLDER_VARIABLE) or _LOCK_FOLDER)
    with contextlib.ExitStack() as held:
        try:
            with contextlib.suppress(FileExistsError):
                folder.mkdir(parents=True)
                folder.chmod(0o1777)
            for name in names:
                held.enter_context(locks.acquire(folder / name, timeout=0, any_user=True))
        except BlockingIOError:
            return None
        except OSError as error:
            raise XlaBenchError(
                f"cannot lock a device in {folder}: {error.strerror}.",
                f"Set {LOCK_FOLDER_VARIABLE} to a local folder that all who benchmark here may write to.",
            ) from None
        return held.pop_all()


def retry_pause() -> float:
    # Two processes that retried in step could each keep catching half of what the other needs.
    return random.uniform(0.25, 0.5)


def _lock_name(device: gpus.Device) -> str:
    # A container numbers its GPUs from 0, so NVIDIA's go by their UUIDs. The dies of one AMD card can share a serial.
    unique = device.uuid if device.backend == "cuda" and device.uuid else f"{device.index}-{device.uuid or ''}"
    return re.sub(r"[^\w-]", "_", f"{device.backend}-{unique}")


def _physical_core(core: int) -> tuple[int, int]:
    """Sorts a core's two threads together, so that one job gets both."""
    siblings = re.match(r"\d+", read_setting(Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")))
    return int(siblings[0]) if siblings else core, core
