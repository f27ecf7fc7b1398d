"""Follows some of a value's elements, such as one column, back through the ops that only rearrange them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from xla_bench.hlo.dataflow import Value
from xla_bench.hlo.shapes import integers_in

Mask = np.ndarray[Any, np.dtype[np.bool_]]


def operand_elements(value: Value, mask: Mask | None) -> Iterator[tuple[Value, Mask | None]]:
    """Which elements of which operands end up in the masked elements. A mask has size 1 along its uniform axes."""
    attributes, dims, operand = value.instruction.attributes, value.shape.dims, value.operand(value.leaf)
    axes, source = integers_in(attributes.get("dimensions", "")), value.operand_shape(value.leaf)
    if value.opcode == "slice":
        mask = np.ones((1,) * len(dims), bool) if mask is None else mask
        for axis, bounds in enumerate(re.findall(r"\[([\d:]+)\]", attributes["slice"])):
            if dims[axis] != source.dims[axis]:
                wider = np.zeros((*mask.shape[:axis], source.dims[axis], *mask.shape[axis + 1 :]), bool)
                wider[(slice(None),) * axis + (slice(*integers_in(bounds)),)] = mask
                mask = wider
        yield operand, mask
    elif value.opcode == "concatenate":
        start = 0
        for number, part in enumerate(value.inputs()):
            stop = start + value.operand_shape(number).dims[axes[0]]
            own = mask if mask is None or mask.shape[axes[0]] == 1 else mask.take(range(start, stop), axes[0])
            if own is None or own.any():
                yield part, own
            start = stop
    elif mask is None or value.opcode == "convert":
        yield operand, mask
    elif value.opcode == "transpose":
        yield operand, mask.transpose(np.argsort(axes))
    elif value.opcode == "reverse":
        yield operand, np.flip(mask, axes)
    elif value.opcode == "broadcast":
        kept = np.asarray(mask.any(tuple(set(range(len(dims))) - set(axes))))
        yield operand, kept.transpose(np.argsort(np.argsort(axes)))
    elif value.opcode in ("dynamic-slice", "all-gather"):
        moving = tuple(axis for axis, dim in enumerate(dims) if dim != source.dims[axis])
        yield operand, np.asarray(mask.any(moving, keepdims=True))
    elif value.opcode == "pad":
        for axis, padding in enumerate(attributes["padding"].split("x")):
            before, _, between = map(int, [*padding.split("_"), "0"][:3])
            if mask.shape[axis] == dims[axis]:
                places = before + np.arange(source.dims[axis]) * (between + 1)
                mask = mask.take(places, axis, mode="clip")
        if mask.any():
            yield operand, mask
    elif value.opcode == "gather":
        yield operand, _gathered(value, mask)
    elif math.prod(dims) == source.size:
        # A bitcast keeps the order in memory, and a reshape the order of the axes.
        result_order, source_order = (
            each.minor_to_major[::-1] if value.opcode == "bitcast" else tuple(range(len(each.dims)))
            for each in (value.shape, source)
        )
        moved = np.broadcast_to(mask, dims).transpose(result_order).reshape([source.dims[at] for at in source_order])
        yield operand, _compact(moved.transpose(np.argsort(source_order)))


def across_shards(mask: Mask, dims: tuple[int, ...]) -> Mask:
    """A shard's mask for the whole array, or the whole array's for a shard."""
    for axis, dim in enumerate(dims):
        if 1 < mask.shape[axis] < dim:
            mask = mask.take(range(dim), axis, mode="wrap")
        elif mask.shape[axis] > dim:
            mask = np.any(np.split(mask, mask.shape[axis] // dim, axis), 0)
    return mask


def _gathered(value: Value, mask: Mask) -> Mask:
    """Only the axes that the gather takes whole, such as the columns of chosen rows, keep their mask."""
    attributes, table = value.instruction.attributes, value.operand_shape(0).dims
    dropped = integers_in(attributes["collapsed_slice_dims"] + attributes.get("operand_batching_dims", ""))
    axes = (axis for axis in range(len(table)) if axis not in dropped)
    kept = zip(axes, integers_in(attributes["offset_dims"]), strict=True)
    whole = {axis: offset for axis, offset in kept if table[axis] == value.shape.dims[offset]}
    columns = mask.any(tuple(set(range(mask.ndim)) - set(whole.values())))
    return np.reshape(columns, [mask.shape[whole[axis]] if axis in whole else 1 for axis in range(len(table))])


def _compact(mask: Mask) -> Mask:
    for axis in range(mask.ndim):
        if (mask == (first := mask.take([0], axis))).all():
            mask = first
    return mask


def along(axis: int, chosen: Mask, value: Value) -> Mask:
    return chosen.reshape([-1 if each == axis else 1 for each in range(len(value.shape.dims))])
