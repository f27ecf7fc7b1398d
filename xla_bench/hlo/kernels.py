"""What an optimized module launches, and the work that adds up to."""

import dataclasses
import re
from collections.abc import Iterator

from xla_bench.hlo.classify import OpClass
from xla_bench.hlo.graph import HloGraph, Place, ProtoComputation
from xla_bench.hlo.op_facts import Describer, OpFacts
from xla_bench.hlo.opcodes import NO_WORK
from xla_bench.system.protos import text_of

_TRIP_COUNT = re.compile(rb'"known_trip_count":\s*\{(?:\s*"n":\s*"?(\d+))?')
# Work that only some runs do may be counted as if all did, as long as it is this small a share.
_NEGLIGIBLE = 0.01


@dataclasses.dataclass(frozen=True)
class Kernel:
    name: str
    kind: str
    facts: OpFacts
    launches: int | None  # in one run; None inside a loop whose trip count is not known
    conditional: bool
    place: Place


@dataclasses.dataclass(frozen=True)
class Work:
    """Of one run on one device. What cannot be known is None, and `gap` says why."""

    flops: float | None
    bytes_accessed: float | None
    gap: str | None = None


def list_kernels(graph: HloGraph) -> list[Kernel]:
    describer = Describer(graph)

    def within(computation: ProtoComputation, launches: int | None, conditional: bool) -> Iterator[Kernel]:
        for node in computation.nodes.values():
            if node.opcode == b"while":
                trips = _TRIP_COUNT.search(graph.backend_config(node))
                repeated = launches * int(trips[1] or 0) if trips and launches is not None else None
                for callee in graph.called(node):
                    yield from within(callee, repeated, conditional)
            elif node.opcode in (b"call", b"conditional", b"async-start"):
                for callee in graph.called(node):
                    yield from within(callee, launches, conditional or node.opcode == b"conditional")
            elif text_of(node.opcode) not in NO_WORK and not node.opcode.endswith((b"-done", b"-update")):
                name, place = text_of(node.name), Place(node, computation)
                kind, facts = OpClass(graph, place).kernel_kind, describer.facts(name) or OpFacts()
                yield Kernel(name, kind, facts, launches, conditional, place)

    return list(within(graph.entry, 1, False))


def work_of(kernels: list[Kernel]) -> Work:
    if unbounded := next((kernel for kernel in kernels if kernel.launches is None), None):
        return Work(None, None, f"how often {unbounded.name} runs is known only at run time")
    # The first half of an asynchronous pair has no cost of its own.
    counted = [kernel for kernel in kernels if not kernel.facts.is_async_half]
    flops, gap = _total([(kernel, kernel.facts.flops) for kernel in counted])
    bytes_accessed, bytes_gap = _total([(kernel, kernel.facts.bytes_accessed) for kernel in counted])
    return Work(flops, bytes_accessed, gap or bytes_gap)


def _total(costs: list[tuple[Kernel, float | None]]) -> tuple[float | None, str | None]:
    if unknown := next((kernel for kernel, cost in costs if cost is None), None):
        return None, f"the cost of {unknown.name} is not known"
    weighed = [(kernel, (cost or 0.0) * (kernel.launches or 0)) for kernel, cost in costs]
    total = sum(cost for _, cost in weighed)
    if sum(cost for kernel, cost in weighed if kernel.conditional) > _NEGLIGIBLE * total:
        return None, "it depends on which branch of a conditional runs"
    return total, None
