"""Warnings that a timing may not represent the real workload."""

from __future__ import annotations

import numpy as np

from xla_bench.hlo.opcodes import COLLECTIVES_AND_STARTS
from xla_bench.hlo.shapes import Leaf

from . import xla
from .failure import Notice, listed
from .reading import ParsedModule
from .topology import Topology

_CHUNK = 1 << 22


def module_warnings(source: ParsedModule, needed: Topology) -> list[Notice]:
    warnings = list(source.warnings)
    if elided := listed(list(source.elided_constants)):
        message = (
            f"the dump left out the values of {elided}, so XLA used arbitrary ones. "
            "Dump with --xla_dump_large_constants=true, or --xla_dump_hlo_as_proto."
            if source.mlir is None
            else f"the module leaves out the values of {elided}, so random ones were used. Save it with its constants."
        )
        warnings.append(Notice(code="elided_constants", message=message))
    if needed.devices == 1 and source.structure.has(*COLLECTIVES_AND_STARTS):
        message = (
            "the module has collectives but names no second device, so they moved no data. "
            "Give the count with --num_replicas or --num_partitions."
        )
        warnings.append(Notice(code="single_device_collective", message=message))
    if dynamic := [str(leaf) for leaf in source.structure.arguments if leaf.dynamic]:
        message = f"the dynamic argument {listed(dynamic)} was filled to its bound; a smaller one may take less time."
        warnings.append(Notice(code="dynamic_shapes", message=message))
    return warnings


def output_warnings(leaves: list[Leaf], outputs: list[list[xla.Array]]) -> list[Notice]:
    """For random inputs."""
    affected = [
        f"{number} ({leaf})"
        for number, (leaf, buffers) in enumerate(zip(leaves, outputs, strict=True))
        # XLA can leave a dynamic output's size unset, and then aborts when it is read.
        if leaf.element[0] in "fbc"
        and not leaf.dynamic
        and not all(_is_finite(xla.to_host(buffer)) for buffer in buffers)
    ]
    if not affected:
        return []
    cause = f"output {listed(affected)} holds NaN or infinity, which can change the time."
    return [Notice(code="not_finite", message=f"{cause} Pass real arguments with --inputs.")]


def _is_finite(value: np.ndarray) -> bool:
    flat = value.ravel(order="K")
    return all(np.isfinite(flat[start : start + _CHUNK]).all() for start in range(0, flat.size, _CHUNK))
