"""The limits that a container or a scheduler puts on this process. Standard library only."""

from __future__ import annotations

import re
from pathlib import Path, PurePosixPath

ROOT = Path("/")


def read_setting(path: Path) -> str:
    """A file of /proc or /sys, or "" where the kernel has none or hides it."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def read_number(path: Path) -> int | None:
    """None also for "max" and -1, which are how cgroups spell "no limit"."""
    text = read_setting(path)
    return int(text) if text.isdecimal() else None


def group_folders(controller: str, root: Path = ROOT) -> list[Path]:
    """This process's group and each group above it: the limits of all of them bind."""
    groups = {}
    for line in read_setting(root / "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if controller in controllers.split(","):
            groups["cgroup"] = PurePosixPath(path)
        elif not controllers:
            groups["cgroup2"] = PurePosixPath(path)
    folders = []
    for line in read_setting(root / "proc/self/mountinfo").splitlines():
        mount, _, filesystem = (part.split() for part in line.partition(" - "))
        if len(mount) < 5 or len(filesystem) < 3 or filesystem[0] not in groups:
            continue
        if filesystem[0] == "cgroup" and controller not in filesystem[2].split(","):
            continue
        group, mounted_group = groups[filesystem[0]], _unescaped(mount[3])
        # A container sees its own group at the mount point, whatever the host calls it.
        inside = group.relative_to(mounted_group) if group.is_relative_to(mounted_group) else PurePosixPath()
        top = root / _unescaped(mount[4]).lstrip("/")
        folders += [top / part for part in (inside, *inside.parents) if ".." not in part.parts]
    return folders


def cpu_quota(root: Path = ROOT) -> float | None:
    """How many cores' worth of time this process may use, if that is limited."""
    quotas = []
    for folder in group_folders("cpu", root):
        words = read_setting(folder / "cpu.max").split() or [
            read_setting(folder / "cpu.cfs_quota_us"),
            read_setting(folder / "cpu.cfs_period_us"),
        ]
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def _unescaped(mount_path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match.group(1), 8)), mount_path)
