"""The processor, and how much of it this process may use. Standard library only."""

import os
import re
import sys
from pathlib import Path

from xla_bench.devices.cgroups import ROOT, cpu_quota, read_setting
from xla_bench.system.processes import capture

# Linux gives an Arm core's part number, not its name. These are the cores of servers.
_ARM_PARTS = {"0xd0c": "Neoverse N1", "0xd40": "Neoverse V1", "0xd49": "Neoverse N2", "0xd4f": "Neoverse V2"}
_SIZE_SUFFIXES = {"": 1, "K": 1 << 10, "M": 1 << 20}


def allowed_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_cores(root: Path = ROOT) -> float:
    """After affinity and a container's quota, which can be a fraction."""
    return min(len(allowed_cores()), cpu_quota(root) or float("inf"))


def cpu_model(root: Path = ROOT) -> str | None:
    if sys.platform == "darwin":
        return _sysctl("machdep.cpu.brand_string") or None
    facts = dict(re.findall(r"^(.+?)[ \t]*: (.*)$", read_setting(root / "proc/cpuinfo"), re.MULTILINE))
    if facts.get("CPU implementer") == "0x41" and facts.get("CPU part") in _ARM_PARTS:
        return f"Arm {_ARM_PARTS[facts['CPU part']]}"
    return " ".join((facts.get("model name") or facts.get("cpu") or "").split()) or None


def physical_cores(root: Path = ROOT) -> int | None:
    if sys.platform == "darwin":
        return int(_sysctl("hw.physicalcpu") or 0) or None
    siblings = root.glob("sys/devices/system/cpu/cpu[0-9]*/topology/thread_siblings_list")
    return len({read_setting(path) for path in siblings}) or None


def governor(root: Path = ROOT) -> str | None:
    """Of the cores that this process may use, joined by commas if they differ."""
    names = {read_setting(_core_folder(core, root) / "cpufreq/scaling_governor") for core in allowed_cores()}
    return ",".join(sorted(names - {""})) or None


def last_level_cache_bytes(root: Path = ROOT) -> int | None:
    """What one core can reach, which on a chiplet design is less than the socket has."""
    if sys.platform == "darwin":
        sizes = [_sysctl(name) for name in ("hw.l3cachesize", "hw.perflevel0.l2cachesize", "hw.l2cachesize")]
    else:
        sizes = [read_setting(path) for path in _core_folder(allowed_cores()[0], root).glob("cache/index*/size")]
    matches = filter(None, (re.fullmatch(r"(\d+)([KM]?)", size) for size in sizes))
    return max((int(match.group(1)) * _SIZE_SUFFIXES[match.group(2)] for match in matches), default=0) or None


def _core_folder(core: int, root: Path) -> Path:
    return root / f"sys/devices/system/cpu/cpu{core}"


def _sysctl(name: str) -> str:
    return capture("/usr/sbin/sysctl", "-n", name).stdout.strip()
