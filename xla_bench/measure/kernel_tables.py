"""The tables of a module that was compiled and not run."""

import heapq
from collections.abc import Iterator

from xla_bench.devices.device_specs import DeviceSpec
from xla_bench.hlo.graph import HloGraph, Place
from xla_bench.hlo.kernels import Kernel
from xla_bench.hlo.proto_shapes import arrays, byte_size, shape_text
from xla_bench.hlo.roofline import Roofline, roofline
from xla_bench.hlo.stack_frames import user_source
from xla_bench.results.model import Cell, Table
from xla_bench.results.tables import columns, table
from xla_bench.system.protos import text_of

_LARGEST_BUFFERS = 10
_KERNEL_COLUMNS = columns(
    "name::kernel",
    "kind",
    "launches:count",
    "estimated_time:s:estimate",
    "bound_by",
    "bytes_accessed:B:bytes",
    "flops:FLOP",
    "shape",
    "source",
    "scope",
)
_BUFFER_COLUMNS = columns("name::buffer", "bytes:B:size", "role", "shape", "source")


def kernel_roofline(kernel: Kernel, spec: DeviceSpec | None) -> Roofline:
    """For one launch."""
    facts = kernel.facts
    if spec is None or kernel.kind == "collective":
        return Roofline(None, None)
    peak = spec.peak_flops(facts.dtype or "f32", facts.uses_matrix_unit, facts.highest_precision)
    return roofline(facts.flops, facts.bytes_accessed, peak, spec.bandwidth)


def kernel_table(kernels: list[Kernel], spec: DeviceSpec | None) -> Table:
    weighed = []
    for kernel in kernels:
        facts, model = kernel.facts, kernel_roofline(kernel, spec)
        row: dict[str, Cell] = {
            "name": kernel.name,
            "kind": kernel.kind,
            "launches": kernel.launches,
            "estimated_time": model.least_time,
            "bound_by": model.bound_by,
            "bytes_accessed": facts.bytes_accessed,
            "flops": facts.flops or None,
            "shape": facts.shape,
            "source": facts.source,
            "scope": facts.scope if facts.scope and "/" in facts.scope else None,
        }
        cost = (model.least_time if spec else facts.bytes_accessed) or 0.0
        weighed.append((cost * (kernel.launches or 1), row))
    rows = [row for _, row in sorted(weighed, key=lambda pair: -pair[0])]
    return table("Kernels, with the cost of one launch on one device", _KERNEL_COLUMNS, rows)


def buffer_table(graph: HloGraph, kernels: list[Kernel]) -> Table:
    entry = graph.entry
    returned = {place.node.name for place in _behind(Place(entry.root, entry))}
    values = [(node, "argument") for node in entry.nodes.values() if node.opcode == b"parameter"]
    values += [(node, "constant") for node in entry.nodes.values() if node.opcode == b"constant"]
    values += [(each.place.node, "output" if each.place.node.name in returned else "temporary") for each in kernels]
    leaves = ((byte_size(shape), node, role, shape) for node, role in values for shape in arrays(node.shape))
    rows: list[dict[str, Cell]] = [
        {
            # jax names an argument after its place in the caller's pytree.
            "name": text_of((node.metadata.op_name if role == "argument" else b"") or node.name),
            "bytes": size,
            "role": role,
            "shape": shape_text(shape),
            "source": user_source(graph.stack(node)),
        }
        for size, node, role, shape in heapq.nlargest(_LARGEST_BUFFERS, leaves, key=lambda leaf: leaf[0])
    ]
    note = "Buffers share memory when one is updated in place, or when their lives do not overlap."
    return table("Largest buffers on one device", _BUFFER_COLUMNS, rows, note)


def _behind(place: Place) -> Iterator[Place]:
    """The instructions whose buffers `place` hands on."""
    if place.node.opcode in (b"tuple", b"bitcast", b"get-tuple-element") or place.node.opcode.endswith(b"-done"):
        for operand in place.computation.operands(place.node):
            yield from _behind(Place(operand, place.computation))
    else:
        yield place
