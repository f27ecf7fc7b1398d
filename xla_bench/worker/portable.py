"""A module in the form that the most jax releases can read."""

from __future__ import annotations

from . import stablehlo, xla
from .equivalents import needs_equivalents
from .reading import ParsedModule
from .topology import Topology

# Oldest first. The first is older than jax 0.4.30; each later one is needed for some newer op.
_STABLEHLO_VERSIONS = ("1.0.0", "1.5.0", "1.8.0", "1.10.0")


def portable_form(source: ParsedModule, needed: Topology) -> tuple[bytes, str]:
    """The data and its format. An export keeps all its platforms, since each reader may have another backend."""
    if source.general is None and needs_equivalents(source.structure, "cpu"):
        return xla.print_hlo(source.parsed, large_constants=True).encode(), "hlo"  # each reader rewrites it, and warns
    mlir = stablehlo.from_hlo(source.parsed, source.structure) if source.general is None else source.general
    stablehlo.declare_counts(mlir, needed.replicas, needed.partitions)
    for version in _STABLEHLO_VERSIONS:
        try:
            return xla.portable_mlir(stablehlo.to_bytes(mlir), version), "stablehlo_bytecode"
        except RuntimeError:
            continue
    return str(mlir).encode(), "stablehlo"
