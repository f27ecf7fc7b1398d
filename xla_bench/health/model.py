"""What `doctor` found, as `--format=json` prints it."""

from xla_bench.devices.description import Machine, Record


class Finding(Record, frozen=True, kw_only=True):
    severity: str  # an "error" fails the check; a "warning" does not
    code: str
    message: str
    remedy: str


class Software(Record, frozen=True, kw_only=True):
    name: str
    version: str | None = None
    path: str | None = None


class HealthReport(Record, frozen=True, kw_only=True):
    schema_version: int
    healthy: bool
    machine: Machine
    jax_devices: dict[str, int]  # for each backend that jax could start
    software: list[Software]
    findings: list[Finding]


def warning(code: str, message: str, remedy: str) -> Finding:
    return Finding(severity="warning", code=code, message=message, remedy=remedy)


def error(code: str, message: str, remedy: str) -> Finding:
    return Finding(severity="error", code=code, message=message, remedy=remedy)
