"""The host's accelerators and their drivers, from the vendors' tools. Standard library only; nothing here raises."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from xla_bench.devices.cgroups import ROOT, read_setting
from xla_bench.system.processes import Captured, capture

_MEBIBYTE = 1 << 20
_UNKNOWN = re.compile(r"\[.*\]|N/A|0x0+|None|", re.IGNORECASE)
_MIG_INSTANCE = re.compile(r"\s+MIG (?P<profile>\S*?(?P<gigabytes>\d+)gb\S*) .*\(UUID: (?P<uuid>MIG-\S+)\)")
_GOOGLE_PCI_VENDOR = "0x1ae0"
_TPU_BY_PCI_DEVICE = {
    "0x0027": "v3",
    "0x005e": "v4",
    "0x0062": "v5p",
    "0x0063": "v5e",
    "0x006f": "v6e",
    "0x0076": "7x",
    "0x007c": "8t",
    "0x0083": "8i",
}


@dataclasses.dataclass(frozen=True)
class Device:
    backend: str  # cuda, rocm or tpu
    index: int  # as the vendor's tool numbers it
    name: str
    architecture: str | None = None  # sm_90, gfx942, v6e
    memory_bytes: int | None = None
    uuid: str | None = None


@dataclasses.dataclass(frozen=True)
class Inventory:
    """The devices that one vendor's tool lists."""

    tool: str
    devices: tuple[Device, ...] = ()
    driver_version: str | None = None
    failure: str | None = None


def find_accelerators() -> list[Device]:
    """All of the host's accelerators, including those that CUDA_VISIBLE_DEVICES and the like hide."""
    return [device for inventory in inventories() for device in inventory.devices]


def driver_versions() -> dict[str, str]:
    """By kernel driver: "nvidia" and "amdgpu"."""
    return {
        "nvidia" if inventory.tool == "nvidia-smi" else "amdgpu": inventory.driver_version
        for inventory in inventories()
        if inventory.driver_version
    }


def inventories() -> list[Inventory]:
    """One for each vendor whose tool or chip is present. Each tool runs once in a process."""
    nvidia_smi, amd_smi, rocm_smi = map(find_tool, ("nvidia-smi", "amd-smi", "rocm-smi"))
    amd = _amd_smi_inventory(amd_smi) if amd_smi else None
    if rocm_smi and not (amd and amd.devices and all(device.architecture for device in amd.devices)):
        older = _rocm_smi_inventory(rocm_smi)
        amd = older if older.devices or not amd else amd
    tpus = find_tpus()
    found = [_nvidia_smi_inventory(nvidia_smi) if nvidia_smi else None, amd, Inventory("PCI", tpus) if tpus else None]
    return [inventory for inventory in found if inventory]


def mig_instance(uuid: str) -> Device | None:
    """The part of a GPU that a MIG UUID, or its start, names. It has its GPU's index, and CUDA's name for it."""
    cards = {card.index: card for card in find_accelerators() if card.backend == "cuda"}
    card = None
    for line in _nvidia_smi_list(find_tool("nvidia-smi") or "nvidia-smi") if cards else ():
        if numbered := re.match(r"GPU (\d+):", line):
            card = cards.get(int(numbered[1]))
        elif card and (instance := _MIG_INSTANCE.match(line)) and instance["uuid"].startswith(uuid):
            name, memory = f"{card.name} MIG {instance['profile']}", int(instance["gigabytes"]) * 10**9
            return dataclasses.replace(card, name=name, memory_bytes=memory, uuid=instance["uuid"])
    # Newer drivers list an instance only by a UUID of its own, but still take MIG-GPU-UUID/INSTANCE/COMPUTE.
    card = next((card for card in cards.values() if uuid.startswith(f"MIG-{card.uuid}/")), None)
    return card and dataclasses.replace(card, name=f"{card.name} MIG", memory_bytes=None, uuid=uuid)


def find_tool(name: str) -> str | None:
    # ROCm and WSL do not put theirs on PATH.
    beyond_path = os.pathsep.join([f"{os.environ.get('ROCM_PATH') or '/opt/rocm'}/bin", "/usr/lib/wsl/lib"])
    return shutil.which(name) or shutil.which(name, path=beyond_path)


def find_tpus(root: Path = ROOT) -> tuple[Device, ...]:
    generations = [
        _TPU_BY_PCI_DEVICE.get(read_setting(function / "device"))
        for function in sorted(root.glob("sys/bus/pci/devices/*.0"))
        if read_setting(function / "vendor") == _GOOGLE_PCI_VENDOR
    ]
    return tuple(Device("tpu", index, f"TPU {name}", name) for index, name in enumerate(filter(None, generations)))


def query_nvidia(kind: str, fields: list[str]) -> tuple[list[dict[str, str | None]], Captured]:
    """Runs `nvidia-smi --query-KIND` and returns its rows, without the messages between them."""
    tool = find_tool("nvidia-smi") or "nvidia-smi"
    done = capture(tool, f"--query-{kind}={','.join(fields)}", "--format=csv,noheader,nounits")
    rows = [line.split(",") for line in done.stdout.splitlines()]
    rows = [row for row in rows if len(row) == len(fields) and (kind != "gpu" or row[0].strip().isdecimal())]
    return [{field: _known(row[column]) for column, field in enumerate(fields)} for row in rows], done


def query_amd(*words: str) -> tuple[list[Any], Captured]:
    """Runs amd-smi, and returns its record of each GPU."""
    done = capture(find_tool("amd-smi") or "amd-smi", *words, "--json")
    report = _json_within(done.stdout)
    cards = field(report, "gpu_data") or report  # older releases print the bare list
    return [card for card in cards if isinstance(field(card, "gpu"), int)] if isinstance(cards, list) else [], done


def _json_within(output: str) -> Any:
    """AMD's tools print warnings around their JSON."""
    for start in re.finditer(r"^[\[{]", output, re.MULTILINE):
        with contextlib.suppress(ValueError, RecursionError):
            return json.JSONDecoder().raw_decode(output, start.start())[0]
    return None


def field(record: Any, *keys: str) -> Any:
    """A nested value or None. The keys' letter case differs between ROCm releases."""
    for key in keys:
        record = {name.lower(): value for name, value in record.items()}.get(key) if isinstance(record, dict) else None
    return record


@functools.lru_cache
def _nvidia_smi_inventory(tool: str) -> Inventory:
    fields = ["index", "name", "memory.total", "uuid", "driver_version", "compute_cap"]
    rows, done = query_nvidia("gpu", fields)
    if done.failure and "compute_cap" in done.stdout + done.failure:  # older drivers lack the field
        rows, done = query_nvidia("gpu", fields[:-1])
    devices = tuple(
        Device(
            "cuda",
            int(row["index"] or 0),
            row["name"] or "NVIDIA GPU",
            _sm_name(row.get("compute_cap")),
            _size(row["memory.total"], _MEBIBYTE),
            row["uuid"],
        )
        for row in rows
    )
    return Inventory("nvidia-smi", devices, rows[0]["driver_version"] if rows else None, done.failure)


@functools.lru_cache
def _nvidia_smi_list(tool: str) -> list[str]:
    return capture(tool, "-L").stdout.splitlines()


@functools.lru_cache
def _amd_smi_inventory(tool: str) -> Inventory:
    cards, done = query_amd("static", "--asic", "--vram", "--driver")
    devices = tuple(
        Device(
            "rocm",
            field(card, "gpu"),
            _known(field(card, "asic", "market_name")) or "AMD GPU",
            _gfx_name(field(card, "asic", "target_graphics_version")),
            _size(field(card, "vram", "size", "value") or field(card, "vram", "size"), _MEBIBYTE),
            _known(field(card, "asic", "asic_serial")),
        )
        for card in cards
    )
    driver = field(cards[0], "driver") if cards else None
    return Inventory("amd-smi", devices, _known(field(driver, "version")), done.failure)


@functools.lru_cache
def _rocm_smi_inventory(tool: str) -> Inventory:
    done = capture(
        tool, "--showproductname", "--showuniqueid", "--showdriverversion", "--showmeminfo", "vram", "--json"
    )
    report = _json_within(done.stdout)
    devices = tuple(
        Device(
            "rocm",
            int(key[len("card") :]),
            _known(field(card, "card series")) or _known(field(card, "card sku")) or "AMD GPU",
            _gfx_name(field(card, "gfx version")),
            _size(field(card, "vram total memory (b)"), 1),
            _known(field(card, "unique id")),
        )
        for key, card in (report.items() if isinstance(report, dict) else ())
        if re.fullmatch(r"card\d+", key)
    )
    return Inventory("rocm-smi", devices, _known(field(report, "system", "driver version")), done.failure)


def _known(value: object) -> str | None:
    text = str(value).strip()
    return None if _UNKNOWN.fullmatch(text) else text


def _size(value: object, unit_bytes: int) -> int | None:
    digits = re.match(r"\d+", str(value))
    return int(digits.group()) * unit_bytes or None if digits else None


def _sm_name(capability: str | None) -> str | None:
    return f"sm_{capability.replace('.', '')}" if capability and re.fullmatch(r"\d+\.\d", capability) else None


def _gfx_name(value: object) -> str | None:
    name = str(value).strip().lower()
    # Some releases print the last part in decimal: gfx9010 for gfx90a, gfx9402 for gfx942.
    if decimal := re.fullmatch(r"(gfx(?:9|1\d)\d)(0\d|1[0-5])", name):
        return f"{decimal.group(1)}{int(decimal.group(2)):x}"
    return name if re.fullmatch(r"gfx[1-9][0-9a-f]{2,3}", name) else None
