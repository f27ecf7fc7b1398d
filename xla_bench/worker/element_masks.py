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
    attributes, dims, operand = value.instruction.attributes, value.shape.dims, value.operand(0)
    axes = integers_in(attributes.get("dimensions", ""))
    if value.opcode == "slice":
        mask = np.ones((1,) * len(dims), bool) if mask is None else mask
        for axis, bounds in enumerate(re.findall(r"\[([\d:]+)\]", attributes["slice"])):
            if dims[axis] != operand.shape.dims[axis]:
                wider = np.zeros((*mask.shape[:axis], operand.shape.dims[axis], *mask.shape[axis + 1 :]), bool)
                wider[(slice(None),) * axis + (slice(*integers_in(bounds)),)] = mask
                mask = wider
        yield operand, mask
    elif value.opcode == "concatenate":
        start = 0
        for part in value.inputs():
            stop = start + part.shape.dims[axes[0]]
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
    elif value.opcode == "dynamic-slice":
        moving = tuple(axis for axis, dim in enumerate(dims) if dim != operand.shape.dims[axis])
        yield operand, np.asarray(mask.any(moving, keepdims=True))
    elif math.prod(dims) == operand.shape.size:
        yield operand, _compact(np.broadcast_to(mask, dims).reshape(operand.shape.dims))


def _compact(mask: Mask) -> Mask:
    for axis in range(mask.ndim):
        if (mask == (first := mask.take([0], axis))).all():
            mask = first
    return mask


def along(axis: int, chosen: Mask, value: Value) -> Mask:
    return chosen.reshape([-1 if each == axis else 1 for each in range(len(value.shape.dims))])
