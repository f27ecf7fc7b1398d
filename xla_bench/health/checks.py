"""Runs every check."""

from collections.abc import Callable

import msgspec

from xla_bench.devices.gpus import find_accelerators
from xla_bench.devices.probe import describe_machine
from xla_bench.health.accelerators import FAULTS, accelerator_findings, expectation_findings
from xla_bench.health.build_tools import check_build_tools
from xla_bench.health.host import host_findings
from xla_bench.health.jax_install import check_jax
from xla_bench.health.model import Finding, HealthReport, Software
from xla_bench.results.model import SCHEMA_VERSION


def run_checks(device_count: int | None, architecture: str | None, report: Callable[[str], None]) -> HealthReport:
    report("checking the machine")
    # Before jax starts, or its own load on the cores and the GPUs would be reported.
    findings = [*host_findings(), *accelerator_findings()]
    devices = find_accelerators()
    report("starting jax")
    jax = check_jax(sorted({device.backend for device in devices}))
    report("checking the build tools")
    tools = list(check_build_tools())
    findings += [*jax.findings, *(found for found in tools if isinstance(found, Finding))]
    if device_count or architecture:
        findings = [
            msgspec.structs.replace(finding, severity="error") if finding.code in FAULTS else finding
            for finding in findings
        ]
    findings += expectation_findings(devices, jax.devices, device_count, architecture)
    return HealthReport(
        schema_version=SCHEMA_VERSION,
        healthy=not any(finding.severity == "error" for finding in findings),
        machine=describe_machine(),
        jax_devices=jax.devices,
        software=[*jax.software, *(found for found in tools if isinstance(found, Software))],
        findings=sorted(findings, key=lambda finding: finding.severity == "error"),
    )
