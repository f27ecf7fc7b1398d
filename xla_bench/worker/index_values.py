"""Random integers in the ranges that a module's indexing wants, and what such a guess cannot get right."""

from __future__ import annotations

from typing import Any

import numpy as np

from xla_bench.hlo.shapes import Leaf
from xla_bench.hlo.text import HloText

from .indices import Indices, Wanted

Ints = np.ndarray[Any, np.dtype[np.int64]]

# A smaller table stays in a core's cache, where the order of lookups makes little difference.
_CACHED_BYTES = 1 << 19
# Lookups that move less than this share of a module's bytes cannot change its time by much.
_TELLING_SHARE = 0.05
_FREE_OPCODES = ("bitcast", "broadcast", "call", "constant", "get-tuple-element", "parameter", "reshape", "tuple")


def draw_indices(generator: np.random.Generator, leaf: Leaf, wanted: list[Wanted], at_least: int | None) -> Ints:
    if totals := [want.total for want in wanted if want.total is not None]:
        groups = leaf.dims[-1] if leaf.dims else 1
        return generator.multinomial(min(totals), np.full(groups, 1 / groups), leaf.dims[:-1]).reshape(leaf.dims)
    low, high = _bounds(leaf, wanted)
    low = np.minimum(low if at_least is None else np.maximum(low, at_least), high)
    if any(want.unique for want in wanted) and high.size == 1 and leaf.size <= (choices := (high - low).item() + 1):
        values = generator.choice(choices, leaf.dims, replace=False) + low
    else:
        # Quantized weights index a codebook, and would take eight times their size as int64.
        drawn_as = np.dtype(f"{'i' if leaf.element.startswith('s') else 'u'}{max(leaf.bits // 8, 1)}")
        values = generator.integers(low, high, leaf.dims, dtype=drawn_as, endpoint=True)
    return np.asarray(np.sort(values, axis=None).reshape(leaf.dims) if any(w.sorted for w in wanted) else values)


def unrepresentative(module: HloText, indices: Indices, is_random: bool) -> dict[str, set[int]]:
    """The arguments whose random values may change the time, by the reason why."""
    # Where a single index points makes no difference to the time.
    arrays = {position: leaf for position, leaf in enumerate(module.arguments) if leaf.size > 1}
    strict = {at: [want for want in indices.wanted.get(at, ()) if want.strict] for at in arrays}
    lookups = {at: strict[at] if _is_key(leaf) else indices.wanted.get(at, []) for at, leaf in arrays.items()}
    guessed = {at for at, leaf in arrays.items() if at in indices.guessed or _is_narrowed(leaf, lookups[at])}
    if not is_random:
        return {"is used to index, and has one value throughout": guessed | {at for at in arrays if strict[at]}}
    work = sum(leaf.bytes for each in module.instructions() if each.opcode not in _FREE_OPCODES for leaf in each.leaves)
    uncached = {
        at: sum(want.traffic for want in wants if want.table_bytes > _CACHED_BYTES) for at, wants in lookups.items()
    }
    telling = sum(uncached.values()) > _TELLING_SHARE * work
    return {
        "is used to index in a way that random values may not fit": guessed,
        "has uniform random indices, and real ones that repeat or come in order hit the cache more often": {
            at for at, traffic in uncached.items() if traffic and telling and at not in guessed
        },
    }


def _is_key(leaf: Leaf) -> bool:
    """Indices drawn from a PRNG key are as uniform as the real ones."""
    return leaf.element == "u32" and leaf.dims[-1] in (2, 4)


def _bounds(leaf: Leaf, wanted: list[Wanted]) -> tuple[Ints, Ints]:
    """For each element, or each column of them: what all the strict ranges allow, or else the widest of the others."""
    signed = leaf.element.startswith("s")
    highest = (1 << min(leaf.bits - signed, 63)) - 1
    lowest = -highest - 1 if signed else 0
    low, high, loose_low, loose_high = (np.array(each) for each in (lowest, highest, 0, 0))
    bounded = np.array(False)
    for want in wanted:
        where = np.array(True) if want.elements is None else want.elements
        least, most = (min(max(each, lowest), highest) for each in (want.low, want.high))
        if want.strict:
            low, high = np.where(where, np.maximum(low, least), low), np.where(where, np.minimum(high, most), high)
            bounded = bounded | where
        else:
            wider = where & (most > loose_high)
            loose_low, loose_high = np.where(wider, least, loose_low), np.where(wider, most, loose_high)
    unused = min(100, highest)
    loose_high = np.where(loose_high > 0, loose_high, unused)
    return np.where(bounded, low, loose_low), np.where(bounded, high, loose_high)


def _is_narrowed(leaf: Leaf, wanted: list[Wanted]) -> bool:
    """Whether another use keeps the values to a small part of a large table."""
    low, high = _bounds(leaf, wanted)
    return any(
        ((high - low < (want.high - want.low) // 2) & (want.elements is None or want.elements)).any()
        for want in wanted
        if want.table_bytes > _CACHED_BYTES and want.total is None and want.must_fit
    )
