"""What an op is: its category says what it computes, and its kernel kind how a GPU launches it."""

from typing import Any

from xla_bench.hlo.graph import HloGraph, Place
from xla_bench.hlo.opcodes import collective_in
from xla_bench.system.protos import text_of

_PRODUCTS = {b"dot": "matmul", b"convolution": "convolution"}
_COPYING = {b"copy", b"copy-start", b"parameter", b"bitcast", b"tuple"}
_BY_LIBRARIES = ("dot", "convolution", "fft", "cholesky", "triangular-solve")


def library_call(node: Any) -> str | None:
    """What a custom call to a vendor's library does, if it is one that we know."""
    target = node.custom_call_target
    if target.startswith((b"__cublas$gemm", b"__cublas$lt$matmul", b"__onednn$matmul")):
        return "matmul"
    return "convolution" if target.startswith((b"__cudnn$conv", b"__onednn$conv")) else None


class OpClass:
    """A fusion counts as the collective inside it, or else as the matmul or convolution."""

    def __init__(self, graph: HloGraph, place: Place) -> None:
        self._graph, self._node = graph, place.node
        self.parts = _unfused(graph, place)
        self.collective = next((part for part in self.parts if collective_in(text_of(part.node.opcode))), None)
        self.product = next((part for part in self.parts if _product_kind(part.node)), None)

    @property
    def category(self) -> str:
        main = self.collective or self.product
        node = main.node if main else self._node
        opcode = text_of(node.opcode)
        if opcode == "fusion":
            return f"{text_of(node.fusion_kind).removeprefix('k').lower()} fusion".strip()
        return collective_in(opcode) or _product_kind(node) or opcode

    @property
    def kernel_kind(self) -> str:
        node, opcode = self._node, text_of(self._node.opcode)
        if self.collective:
            return "collective"
        if opcode == "custom-call":
            return "Triton" if b"triton" in node.custom_call_target else "library call"
        if opcode != "fusion":
            return "library call" if opcode in _BY_LIBRARIES else opcode.replace("copy-start", "copy")
        config, inside = self._graph.backend_config(node), {part.node.opcode for part in self.parts}
        if b"__triton" in config:
            return "Triton"
        if node.fusion_kind == b"kCustom":
            return "copy" if b"memcpy" in config else "library call"
        if inside <= _COPYING:
            return "copy"
        if b"reduce" in inside:
            return "reduction"
        special = (b"scatter", b"sort", b"transpose") if node.fusion_kind == b"kInput" else (b"scatter", b"sort")
        return next((name.decode() for name in special if name in inside), "loop")


def _product_kind(node: Any) -> str | None:
    return _PRODUCTS.get(node.opcode) or library_call(node)


def _unfused(graph: HloGraph, place: Place) -> list[Place]:
    if place.node.opcode != b"fusion":
        return [place]
    body = graph.called(place.node)[0]
    return [part for node in body.nodes.values() for part in _unfused(graph, Place(node, body))]
