"""The flops and bytes of one execution of an instruction. Flops are counted as XLA's cost analysis counts them."""

import json
import math
from typing import Any

import numpy as np

from xla_bench.hlo.classify import library_call
from xla_bench.hlo.graph import HloGraph, Place, ProtoComputation
from xla_bench.hlo.opcodes import CONTROL_FLOW, NO_WORK
from xla_bench.hlo.proto_shapes import byte_size, element_count, first_array
from xla_bench.system.protos import text_of

# XLA counts transcendental functions apart from flops.
_ONE_FLOP_EACH = frozenset(
    b"abs add and bitcast-convert ceil clamp compare complex convert count-leading-zeros divide floor imag is-finite"
    b" maximum minimum multiply negate not or popcnt real reduce-precision remainder round-nearest-afz"
    b" round-nearest-even select shift-left shift-right-arithmetic shift-right-logical sign subtract xor".split()
)
_UNKNOWN_FLOPS = frozenset(
    b"while call conditional sort fft cholesky triangular-solve ragged-dot scaled-dot select-and-scatter map".split()
)
_READS_A_PART = (b"slice", b"dynamic-slice", b"gather")
_LONGEST_WINDOW = 1 << 20


def flops(graph: HloGraph, place: Place) -> int | None:
    node, opcode = place.node, place.node.opcode
    if opcode in _ONE_FLOP_EACH:
        return element_count(node.shape)
    if opcode in _UNKNOWN_FLOPS:
        return None
    if opcode == b"fusion":
        return _computation_flops(graph, graph.called(node)[0])
    if opcode not in (b"dot", b"convolution", b"custom-call", b"reduce", b"reduce-window", b"scatter"):
        return 0
    shapes = [operand.shape for operand in place.computation.operands(node)]
    if opcode == b"dot":
        return _dot_flops(node, shapes[0], node.dot_dimension_numbers.lhs_contracting_dimensions)
    if opcode == b"convolution":
        return _convolution_flops(node, shapes[0], shapes[1], node.shape)
    if opcode == b"custom-call":
        return _library_flops(graph, node, shapes)
    if opcode == b"reduce":
        applications = max(element_count(shapes[0]) - element_count(node.shape), 0)
    elif opcode == b"reduce-window":
        applications = element_count(node.shape) * (math.prod(part.size for part in node.window.dimensions) - 1)
    else:
        applications = element_count(shapes[-1])
    each = _computation_flops(graph, graph.called(node)[0])
    return None if each is None else applications * each


def bytes_accessed(graph: HloGraph, place: Place) -> int | None:
    """The least that it must read and write: an operand counts once, and a slice or an update only as its part."""
    node, opcode = place.node, place.node.opcode
    if text_of(opcode) in CONTROL_FLOW:
        return None
    if text_of(opcode) in NO_WORK:
        return 0
    if opcode == b"fusion":
        return _fusion_bytes(graph.called(node)[0])
    operands = place.computation.operands(node)
    # A library call's last output is its scratch space.
    written = byte_size(first_array(node.shape)) if library_call(node) else _written(node, place.computation)
    distinct = {operand.id: operand for operand in operands}
    return written + sum(_read(operand, [node], place.computation) for operand in distinct.values())


def _computation_flops(graph: HloGraph, computation: ProtoComputation) -> int | None:
    parts = [flops(graph, Place(node, computation)) for node in computation.nodes.values()]
    return None if None in parts else sum(part or 0 for part in parts)


def _dot_flops(node: Any, lhs: Any, contracting: Any) -> int:
    return 2 * element_count(node.shape) * int(math.prod(lhs.dimensions[int(axis)] for axis in contracting))


def _library_flops(graph: HloGraph, node: Any, shapes: list[Any]) -> int | None:
    target, result = node.custom_call_target, first_array(node.shape)
    if target.startswith(b"__cublas") and library_call(node):
        try:
            config = json.loads(graph.backend_config(node))
            numbers = config.get("gemm_backend_config", config)["dot_dimension_numbers"]
            return _dot_flops(node, shapes[0], numbers["lhs_contracting_dimensions"])
        except (ValueError, KeyError, TypeError, AttributeError):
            return None
    if not target.startswith(b"__cudnn$conv") or not node.HasField("convolution_dimension_numbers"):
        return None
    # A gradient's window and dimension numbers describe the forward convolution, which costs the same.
    if b"BackwardInput" in target:
        return _convolution_flops(node, result, shapes[1], shapes[0])
    if b"BackwardFilter" in target:
        return _convolution_flops(node, shapes[0], result, shapes[1])
    return _convolution_flops(node, shapes[0], shapes[1], result)


def _convolution_flops(node: Any, image: Any, kernel: Any, output: Any) -> int | None:
    numbers = node.convolution_dimension_numbers
    count = image.dimensions[numbers.input_batch_dimension] // max(node.batch_group_count, 1)
    count *= kernel.dimensions[numbers.kernel_input_feature_dimension]
    count *= kernel.dimensions[numbers.kernel_output_feature_dimension]
    for window, axis, output_axis in zip(
        node.window.dimensions, numbers.input_spatial_dimensions, numbers.output_spatial_dimensions, strict=False
    ):
        if window.size > _LONGEST_WINDOW:
            return None
        count *= _taps(window, image.dimensions[axis], output.dimensions[output_axis])
    return int(2 * count)


def _taps(window: Any, input_size: int, output_size: int) -> int:
    """The pairs of a kernel and an output position that meet real input, not padding or a hole."""
    stride, holes = max(window.stride, 1), max(window.base_dilation, 1)
    shift = np.arange(window.size) * max(window.window_dilation, 1) - window.padding_low
    first = np.maximum(-(shift // stride), 0)
    last = np.minimum(((input_size - 1) * holes - shift) // stride, output_size - 1)
    # Output o meets input when o * stride + shift is a multiple of holes, which recurs with a period.
    common = math.gcd(stride, holes)
    period = holes // common
    phase = (-shift // common) * pow(stride // common, -1, period) % period
    hits = (last - phase) // period - (first - 1 - phase) // period
    return int(np.maximum(hits, 0)[shift % common == 0].sum())


def _fusion_bytes(body: ProtoComputation) -> int:
    users: dict[int, list[Any]] = {}
    for node in body.nodes.values():
        for operand in body.operands(node):
            users.setdefault(_behind_bitcasts(operand, body).id, []).append(node)
    outputs = body.operands(body.root) if body.root.opcode == b"tuple" else [body.root]
    read = sum(
        _read(node, [user for user in users.get(node.id, []) if user.opcode != b"bitcast" or user in outputs], body)
        for node in body.nodes.values()
        if node.opcode == b"parameter"
    )
    return read + sum(_written(_behind_bitcasts(output, body), body) for output in outputs)


def _read(value: Any, users: list[Any], computation: ProtoComputation) -> int:
    whole, total = byte_size(value.shape), 0
    for user in users:
        if user.opcode not in (*_READS_A_PART, b"dynamic-update-slice", b"scatter"):
            return whole
        if _behind_bitcasts(computation.operands(user)[0], computation).id != value.id:
            return whole
        if user.opcode != b"dynamic-update-slice":
            total += _written(user, computation)
    return min(whole, total)


def _written(node: Any, computation: ProtoComputation) -> int:
    if node.opcode in (b"dynamic-update-slice", b"scatter"):
        return byte_size(computation.operands(node)[-1 if node.opcode == b"scatter" else 1].shape)
    return byte_size(node.shape)


def _behind_bitcasts(node: Any, computation: ProtoComputation) -> Any:
    for _ in computation.nodes:
        if node.opcode != b"bitcast":
            break
        node = computation.operands(node)[0]
    return node
