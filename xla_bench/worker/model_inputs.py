"""Inputs that a model creates on the devices, where going through the host would be slow or impossible."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any

from xla_bench.hlo.shapes import Leaf

from . import xla
from .failure import Failure
from .values import dtype_of


def call_model(module: str, function: str, options: dict[str, Any], *arguments: Any) -> Any:
    return getattr(importlib.import_module(f"xla_bench.models.{module}"), function)(*arguments, **options)


def model_inputs(provider: dict[str, Any], devices: Sequence[xla.Device], leaves: list[Leaf]) -> list[xla.Array]:
    """Calls `function(devices, **options)` in a module of models/. `leaves` are one device's shapes."""
    with xla.default_types():
        arrays = list(call_model(provider["module"], provider["function"], provider["options"], list(devices)))
    found = [(array.addressable_shards[0].data.shape, array.dtype) for array in arrays]
    if found != [(leaf.dims, dtype_of(leaf)) for leaf in leaves]:
        raise Failure("error", f"the arguments from {provider['function']} do not have the module's shapes and types.")
    xla.block_until_ready(arrays)
    return arrays
