"""A JAX function and its arguments as a program. This runs in the caller's process, which has jax already."""

import io
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xla_bench.programs.program import Program
from xla_bench.system.errors import InputError


def lowered_program(function: Callable[..., Any], args: Sequence[Any], platform: str | None) -> Program:
    """jax lowers some ops differently for each platform. None is the caller's own."""
    import jax

    from xla_bench.worker import xla

    name = re.sub("[<>]", "", getattr(function, "__name__", type(function).__name__))
    bytecode, values = xla.lower(function, args, platform)
    abstract = [isinstance(value, jax.ShapeDtypeStruct) for value in values]
    if any(abstract) and not all(abstract):
        raise InputError(
            f"some arguments of {name} are arrays and some only shapes.", "Pass arrays for all, or shapes for all."
        )
    recorded = None if any(abstract) else as_npz(values, same_types=True)
    return Program(name, "stablehlo_bytecode", bytecode, f"<function {name}>", recorded_arguments=recorded)


def as_npz(values: Sequence[Any], *, same_types: bool = False) -> bytes:
    """`same_types` promises that the module takes just these types."""
    archive = io.BytesIO()
    np.savez(archive, *(_on_host(value, same_types) for value in values))
    return archive.getvalue()


def _on_host(value: Any, same_types: bool) -> np.ndarray:
    if str(getattr(value, "dtype", "")).startswith("key<"):
        import jax

        value = jax.random.key_data(value)
    array = np.asarray(value)
    if array.dtype.type.__module__ == "numpy":
        return array
    # numpy cannot load the types that it does not define, so they travel as raw bytes or as a wider type.
    if same_types:
        return array.view(f"V{array.dtype.itemsize}")
    return array.astype(np.int8 if "int" in array.dtype.name else np.float32)
