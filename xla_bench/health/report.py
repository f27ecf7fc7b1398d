"""Renders a health report as a document and as tables."""

from collections.abc import Sequence

import msgspec

from xla_bench.devices.description import Cpu, Machine, Record
from xla_bench.health.model import HealthReport
from xla_bench.reports.document import Document, Facts, Heading, Paragraph
from xla_bench.results.model import Table
from xla_bench.results.tables import columns, table
from xla_bench.system.units import format_bytes


def health_document(health: HealthReport) -> Document:
    tables = health_tables(health)
    document: Document = [Heading("Machine"), Facts(_facts(health))]
    document += [tables[name] for name in ("accelerators", "software") if tables[name].rows]
    document.append(Heading("Findings"))
    document += [
        Paragraph(f"{finding.severity}: {finding.message}\n  {finding.remedy}", finding.severity)
        for finding in health.findings
    ]
    if health.healthy:
        verdict = "No errors." if health.findings else "No problems found."
        document.append(Paragraph(verdict, "good"))
    return document


def health_tables(health: HealthReport) -> dict[str, Table]:
    def of_records(title: str, records: Sequence[Record], *specs: str) -> Table:
        return table(title, columns(*specs), msgspec.to_builtins(records))

    facts = [{"name": label, "value": value} for label, value in _facts(health)]
    device = ("backend", "index", "name", "architecture", "memory_bytes:B:memory", "uuid")
    return {
        "machine": table("Machine", columns("name", "value"), facts),
        "accelerators": of_records("Accelerators", health.machine.accelerators, *device),
        "software": of_records("Software", health.software, "name", "version", "path"),
        "findings": of_records("Findings", health.findings, "severity", "code", "message", "remedy"),
    }


def _facts(health: HealthReport) -> list[tuple[str, str]]:
    machine = health.machine
    facts = {
        "host": machine.hostname,
        "OS": machine.os,
        "CPU": _processor(machine.cpu or Cpu()),
        "cores": _cores(machine.cpu or Cpu()),
        "memory": format_bytes(machine.memory_bytes) if machine.memory_bytes else None,
        "disk": _disk(machine),
        "accelerators": None if machine.accelerators else "none",
        "drivers": ", ".join(f"{name} {version}" for name, version in machine.drivers.items()),
        "jax devices": ", ".join(f"{count} {backend}" for backend, count in health.jax_devices.items()),
    }
    return [(label, value) for label, value in facts.items() if value]


def _processor(cpu: Cpu) -> str:
    cache = f"{format_bytes(cpu.last_level_cache_bytes)} of cache" if cpu.last_level_cache_bytes else None
    governor = f"{cpu.governor} governor" if cpu.governor else None
    return ", ".join(filter(None, [cpu.model, cpu.architecture, cache, governor]))


def _cores(cpu: Cpu) -> str:
    counts = {"usable": cpu.usable_cores, "logical": cpu.logical_cores, "physical": cpu.physical_cores}
    return ", ".join(f"{count:g} {kind}" for kind, count in counts.items() if count)


def _disk(machine: Machine) -> str | None:
    if not machine.disk:
        return None
    return f"{format_bytes(machine.disk.free_bytes or 0)} free of {format_bytes(machine.disk.total_bytes or 0)}"
