"""`dense_resource` constants, whose data stands at the end of a module or was left out. XLA reads neither."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from xla_bench.hlo.shapes import Leaf, leaves_of

from . import stablehlo, xla
from .failure import Failure
from .values import dtype_of, stand_in_constant
from .xla import ir

_BLOB = re.compile(r'^\s*(\S.*?): "0x[0-9A-F]{8}([0-9A-F]*)"', re.MULTILINE)  # it starts with its alignment
_ELEMENTS = {"i1": "pred", "complex<f32>": "c64", "complex<f64>": "c128"}


def constants_in_resources(module: xla.MlirModule) -> list[Any]:
    constants = stablehlo.operations(module.operation, "stablehlo.constant")
    return [op for op in constants if not _is_dense(op)]


def inline_resources(module: xla.MlirModule, constants: list[Any], origin: str) -> list[str]:
    """Makes them ordinary constants. Returns the shapes of those without data, which get random values."""
    # MLIR's Python bindings have no way to a resource's data but to print it.
    blobs = dict(_BLOB.findall(module.operation.get_asm().rpartition("{-#")[2]))
    elided = []
    with module.context, module.operation.location:
        for number, op in enumerate(constants):
            if not (named := re.match(r"dense_resource<(.*)> :", str(op.attributes["value"]))):
                continue
            leaf = _leaf_of(op.result.type)
            if named.group(1) in blobs:
                data = bytes.fromhex(blobs[named.group(1)])
            else:
                data = stand_in_constant(leaf, number).tobytes()
                elided.append(f"a constant {leaf}")
            if len(data) != (needed := leaf.size * dtype_of(leaf).itemsize):
                cause = f"{origin} has {len(data)} bytes for the {leaf} {named.group(1)}, which needs {needed}."
                raise Failure("input", cause, "Write the module again.")
            op.attributes["value"] = _dense(data, leaf, op.result.type)
    return elided


def _is_dense(constant: Any) -> bool:
    try:
        return isinstance(constant.attributes["value"], ir.DenseElementsAttr)
    except (TypeError, ValueError):  # the bindings cannot wrap a dense constant of complex numbers
        return True


def _leaf_of(type: Any) -> Leaf:
    element = str(type.element_type)
    element = _ELEMENTS.get(element) or re.sub("^s?i", "s", element.lower()).replace("ui", "u")
    return leaves_of(f"{element}[{','.join(map(str, type.shape))}]")[0]


def _dense(data: bytes, leaf: Leaf, type: Any) -> Any:
    if leaf.element == "pred":  # releases differ on whether MLIR packs these into bits
        return ir.DenseElementsAttr.get(np.frombuffer(data, bool).reshape(leaf.dims))
    return ir.DenseElementsAttr.get(np.frombuffer(data, np.uint8), type=type.element_type, shape=list(leaf.dims))
