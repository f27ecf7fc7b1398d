"""How much memory this process has, in bytes, inside its container's limits. Standard library only."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from xla_bench.devices.cgroups import ROOT, group_folders, read_number, read_setting
from xla_bench.system.processes import capture

# Of cgroup v2 and v1: the limit, the usage, and the prefix of the counters that include child groups.
_GROUP_FILES = (("memory.max", "memory.current", ""), ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"))


def total_memory(root: Path = ROOT) -> int:
    installed = _meminfo(root).get("MemTotal") or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([installed, *(limit for limit, _ in _limits_and_usage(root))])


def available_memory(root: Path = ROOT) -> int:
    """What can be allocated now without swapping or being killed."""
    free = _mac_available() if sys.platform == "darwin" else _meminfo(root).get("MemAvailable")
    room = [max(limit - used, 0) for limit, used in _limits_and_usage(root)]
    return min([total_memory(root) if free is None else free, *room])


def _meminfo(root: Path) -> dict[str, int]:
    lines = re.findall(r"^(\w+): +(\d+) kB", read_setting(root / "proc/meminfo"), re.MULTILINE)
    return {name: int(size) * 1024 for name, size in lines}


def _limits_and_usage(root: Path) -> Iterator[tuple[int, int]]:
    for folder in group_folders("memory", root):
        for limit_file, usage_file, prefix in _GROUP_FILES:
            limit = read_number(folder / limit_file)
            if limit is None:
                continue
            counters = dict(re.findall(r"^(\w+) (\d+)$", read_setting(folder / "memory.stat"), re.MULTILINE))
            # Cached files count as used, but the kernel drops them before it kills anything.
            cached = sum(int(counters.get(f"{prefix}{state}_file", 0)) for state in ("active", "inactive"))
            yield limit, max((read_number(folder / usage_file) or 0) - cached, 0)


def _mac_available() -> int | None:
    pages = re.findall(r"Pages (?:free|inactive|speculative): +(\d+)", capture("/usr/bin/vm_stat").stdout)
    return sum(map(int, pages)) * os.sysconf("SC_PAGE_SIZE") or None
