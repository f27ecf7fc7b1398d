"""From a step to a module, for a platform whose devices need not be there."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import jax
from jax.extend import source_info_util
from jax.sharding import AbstractMesh, AxisType

from .model import AXIS, Model
from .steps import argument_shapes, jitted


def lowered(model: Model, phase: str, batch: int, length: int) -> Any:
    mesh = AbstractMesh((model.devices,), (AXIS,), (AxisType.Auto,))
    traced = jitted(model, mesh, phase).trace(*argument_shapes(model, mesh, phase, batch, length))
    return traced.lower(lowering_platforms=(model.platform,))


def module_texts(steps: list[dict[str, Any]], format: str) -> list[str]:
    """As stablehlo or hlo. Source lines name no folder of this machine, so a module's hash is the same anywhere."""
    package = Path(__file__).parent.parent
    source_info_util.register_exclusion(str(package / "worker"))  # or each edit of the worker would change the hash
    config: Any = jax.config
    config.update("jax_hlo_source_file_canonicalization_regex", re.escape(str(package)) + "/")
    return [
        lowered(**{**step, "model": Model.from_json(step["model"])}).as_text(format, debug_info=True) for step in steps
    ]
