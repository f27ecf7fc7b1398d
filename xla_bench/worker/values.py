"""Random inputs: seeded, and in the range that the module's use of them calls for."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from xla_bench.hlo.shapes import Leaf

from .failure import Failure
from .index_values import draw_indices
from .uses import Uses

# Larger arrays repeat a block. Its length is prime, so that no row repeats another.
_BLOCK = 4_194_301
_SMALL_INTEGER = 100
_LARGE_INTEGER = 32_767
_KINDS = {"s": "int", "u": "uint", "f": "float", "c": "complex"}


def dtype_of(leaf: Leaf) -> np.dtype[Any]:
    if leaf.element in ("pred", "token"):
        return np.dtype(bool)  # jaxlib passes a token as an empty array
    width, _, float_format = leaf.element[1:].partition("e")
    name = f"{_KINDS.get(leaf.element[0])}{width}{'_e' * bool(float_format)}{float_format}"
    try:
        return np.dtype(jnp.bfloat16 if leaf.element == "bf16" else name)
    except TypeError:
        raise Failure("unsupported", f"this jax release has no arrays of {leaf.element}.", "Use a newer one.") from None


def host_shape(leaf: Leaf) -> tuple[int, ...]:
    return (0,) if leaf.is_token else leaf.dims


def make_value(leaf: Leaf, position: int, uses: Uses, mode: str, seed: int, device: int) -> np.ndarray:
    """The same seed, position and shape give the same value in every process and release."""
    dtype, shape = dtype_of(leaf), host_shape(leaf)
    if mode in ("use_zeros_as_input", "uninitialized") or leaf.size == 0:
        return np.zeros(shape, dtype)
    if mode == "use_device_id_as_input":
        return np.full(shape, np.array(device).astype(dtype))
    generator = np.random.default_rng([seed, position, device])
    if leaf.element == "pred":
        return generator.integers(0, 2, shape, dtype=np.uint8).astype(dtype)
    wanted = uses.indices.wanted.get(position, [])
    if wanted := [want for want in wanted if want.strict or leaf.size > 1 or want.low == want.high]:
        # Zero would end a loop at once.
        return draw_indices(generator, leaf, wanted, 1 if position in uses.loop_bounds else None).astype(dtype)
    if leaf.is_integer:
        low, high = _integer_range(leaf, position, uses)
        drawn_as = np.int16 if leaf.bits <= 8 else np.int64
        count = min(leaf.size, _BLOCK)
        return _repeated(generator.integers(low, high, count, dtype=drawn_as, endpoint=True).astype(dtype), shape)
    positive = position in uses.positive or "e8m0" in leaf.element
    block = _floats(generator, leaf, positive, normal=mode == "use_random_normal_inputs")
    if leaf.element.startswith("c"):
        block = block + 1j * _floats(generator, leaf, positive, normal=mode == "use_random_normal_inputs")
    return _repeated(block.astype(dtype), shape)


def stand_in_constant(leaf: Leaf, seed: int) -> np.ndarray:
    """For one whose values are lost. They differ, or XLA would fold it away, and they are safe to index with."""
    generator = np.random.default_rng(seed)
    if leaf.element[0] in "psu":
        block = generator.integers(0, 2, min(leaf.size, _BLOCK), dtype=np.uint8)
    else:
        block = _floats(generator, leaf, positive=len(leaf.dims) < 2, normal=False)  # a vector may be a variance
    return _repeated(block.astype(dtype_of(leaf)), leaf.dims)


def _integer_range(leaf: Leaf, position: int, uses: Uses) -> tuple[int, int]:
    signed = leaf.element.startswith("s")
    highest = (1 << (leaf.bits - signed)) - 1
    # Zero would end a loop at once, or divide by zero.
    if position in uses.loop_bounds or leaf.size == 1:
        return min(1, highest), min(_SMALL_INTEGER, highest)
    if leaf.bits <= 8:
        return (-highest - 1 if signed else 0), highest
    return 1, _LARGE_INTEGER


def _floats(generator: np.random.Generator, leaf: Leaf, positive: bool, normal: bool) -> np.ndarray:
    count = min(leaf.size, _BLOCK)
    drawn_as: Any = np.float64 if leaf.element in ("f64", "c128") else np.float32
    if normal:
        return np.asarray(generator.standard_normal(count, dtype=drawn_as))
    uniform: np.ndarray = generator.random(count, dtype=drawn_as)
    if positive:
        return np.asarray(uniform * 0.5 + 0.5)
    # Scaled as weights are at the start of training, so that a deep stack of products neither overflows nor dies out.
    # The narrowest types would round such values to zero.
    fan_in = math.prod(leaf.dims[:-1]) if leaf.bits > 8 else 1
    return np.asarray((uniform * 2 - 1) * min(1.0, max(math.sqrt(3 / fan_in), 0.01)))


def _repeated(block: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return block.reshape(shape) if block.size == math.prod(shape) else np.resize(block, shape)
