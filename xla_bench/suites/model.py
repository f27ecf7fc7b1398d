"""A suite, whichever kind of file it came from."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from xla_bench.programs.program import Program
from xla_bench.results.model import Cell as Value
from xla_bench.suites.matrix import Cell
from xla_bench.suites.settings import Layer
from xla_bench.workloads.protocol import WorkloadStep


@dataclasses.dataclass(frozen=True)
class Download:
    url: str
    sha256: str | None  # XLA's registry gives none


@dataclasses.dataclass(frozen=True)
class Absent:
    """A module that a registry names, and that this checkout lacks."""

    path: str


Source = Program | Download | Absent | WorkloadStep


@dataclasses.dataclass(frozen=True)
class Case:
    """One program, to be run in each of its cells."""

    name: str
    source: Source
    settings: Layer
    cells: Sequence[Cell]
    params: Mapping[str, Value] = dataclasses.field(default_factory=dict)  # beyond a cell's


@dataclasses.dataclass(frozen=True)
class Suite:
    path: Path
    text: str
    cases: Sequence[Case]
    defaults: Layer = dataclasses.field(default_factory=dict)
    slurm: Mapping[str, object] = dataclasses.field(default_factory=dict)
