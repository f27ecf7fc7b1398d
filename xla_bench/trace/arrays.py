"""Grouping whole numbers, in time that grows no faster than their count."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.signedinteger[Any]]
Words = NDArray[np.uint64]
Octets = NDArray[np.uint8]
Mask = NDArray[np.bool_]

Part = TypeVar("Part")
Outcome = TypeVar("Outcome")

ABSENT = np.iinfo(np.int64).min
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def factorize(columns: Sequence[NDArray[Any]]) -> tuple[Ints, Ints]:
    """A code for each row, equal where the rows are equal, and for each code the index of one of its rows."""
    count = len(columns[0])
    columns = [column for column in columns if (column != column[:1]).any()]
    if len(columns) == 1 and int(columns[0].max()) - int(least := columns[0].min()) < 4 * count:
        return _factorize_dense((columns[0] - least).astype(np.int64))
    hashes = np.zeros(count, np.uint64)
    for column in columns:
        hashes += column.view(np.uint64) if column.itemsize == 8 else column.astype(np.uint64)
        hashes *= _MIXER
        hashes ^= hashes >> np.uint64(29)
    # Rows race for the slots of a hash table. Those that differ from their slot's winner are settled by sorting.
    bits = min(count.bit_length() + 2, 22)
    slots = (hashes >> np.uint64(64 - bits)).view(np.int64)
    table = np.empty(1 << bits, np.int32)
    rows = np.arange(count, dtype=np.int32)
    table[slots] = rows
    leaders = table.take(slots).astype(np.int64)
    differs = np.zeros(count, bool)
    for column in columns:
        differs |= column.take(leaders) != column
    if len(losers := np.flatnonzero(differs)):
        losers = losers[np.lexsort([column[losers] for column in columns])]
        fresh = np.logical_or.reduce([changes(column[losers]) for column in columns])
        leaders[losers] = losers[fresh][np.cumsum(fresh) - 1]
    examples = np.flatnonzero(leaders == rows)
    rows[examples] = np.arange(len(examples))
    return rows.take(leaders), examples


def _factorize_dense(values: Ints) -> tuple[Ints, Ints]:
    table = np.full(values.max() + 1, -1, np.int32)
    table[values] = np.arange(len(values), dtype=np.int32)
    present = table >= 0
    return (np.cumsum(present, dtype=np.int32) - 1).take(values), table[present].astype(np.int64)


def changes(values: NDArray[Any]) -> Mask:
    """True at the first value, and wherever one differs from the one before."""
    fresh = np.ones(len(values), bool)
    fresh[1:] = values[1:] != values[:-1]
    return fresh


def stable_order(codes: Ints) -> Ints:
    # numpy sorts 16-bit keys by radix.
    narrow = len(codes) and codes.min() >= -1 and codes.max() < 2**15
    return np.argsort(codes.astype(np.int16) if narrow else codes, kind="stable")


def nesting_order(start: Ints, end: Ints) -> Ints:
    """By start, and the longest first among those that start together, which are too few to sort all twice."""
    order = np.argsort(start, kind="stable")
    fresh = changes(start.take(order))
    tied = np.flatnonzero(~fresh | ~np.append(fresh[1:], True))
    rows = order[tied]
    order[tied] = rows[np.lexsort((-end[rows], start[rows]))]
    return order


def groups(codes: Ints) -> Iterator[tuple[int, Ints]]:
    """Each code with the indices that hold it, both ascending."""
    order = stable_order(codes)
    ordered = codes[order]
    firsts = np.flatnonzero(changes(ordered))
    return zip(ordered[firsts].tolist(), np.split(order, firsts[1:]), strict=False)


def sums(codes: Ints, values: Ints, size: int) -> Ints:
    totals = np.zeros(size, np.int64)
    np.add.at(totals, codes, values)
    return totals


def in_threads(work: Callable[[Part], Outcome], parts: Sequence[Part]) -> list[Outcome]:
    """For work that is nearly all numpy's, which lets other threads run."""
    if len(parts) < 2:
        return list(map(work, parts))
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, parts))


def joined(parts: Sequence[Ints]) -> Ints:
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.zeros(0, np.int64)])
