"""The machine, as a result records it. Whatever could not be found out is absent."""

import msgspec

from xla_bench.system.units import format_bytes


class Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The base of everything that is stored: immutable, and written without its empty fields."""


class Cpu(Record, frozen=True, kw_only=True):
    model: str | None = None
    architecture: str | None = None
    logical_cores: int | None = None
    physical_cores: int | None = None
    usable_cores: float | None = None  # after affinity and container limits
    governor: str | None = None
    last_level_cache_bytes: int | None = None

    def cores_text(self) -> str | None:
        cores = self.usable_cores or self.logical_cores
        return f"{cores:g} core{'' if cores == 1 else 's'}" if cores else None


class Disk(Record, frozen=True, kw_only=True):
    total_bytes: int | None = None
    free_bytes: int | None = None


class Accelerator(Record, frozen=True, kw_only=True):
    backend: str  # cuda, rocm or tpu
    index: int
    name: str
    architecture: str | None = None  # sm_90, gfx942, v6e
    memory_bytes: int | None = None
    uuid: str | None = None


class Machine(Record, frozen=True, kw_only=True):
    hostname: str | None = None
    os: str | None = None
    cpu: Cpu | None = None
    memory_bytes: int | None = None
    disk: Disk | None = None
    accelerators: list[Accelerator] = []
    drivers: dict[str, str] = {}

    def one_line(self) -> str:
        names = [accelerator.name for accelerator in self.accelerators]
        cpu = self.cpu or Cpu()
        parts = [
            *(f"{names.count(name)} x {name}" for name in dict.fromkeys(names)),
            cpu.model,
            cpu.cores_text(),
            format_bytes(self.memory_bytes) if self.memory_bytes else None,
            self.os,
        ]
        return ", ".join(part for part in parts if part)
