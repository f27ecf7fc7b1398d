"""Time intervals, with overlaps counted once. Every function takes them ordered by start."""

import numpy as np

from xla_bench.trace.arrays import Ints, Mask


def non_overlapping_time(start: Ints, end: Ints) -> Ints:
    """How much of each no earlier one covers."""
    reach = np.maximum.accumulate(end)
    begins = start.copy()
    np.maximum(begins[1:], reach[:-1], out=begins[1:])
    reach -= begins
    return reach


def covered_time(start: Ints, end: Ints) -> int:
    return int(non_overlapping_time(start, end).sum())


def merged(start: Ints, end: Ints) -> tuple[Ints, Ints]:
    if not len(start):
        return start, end
    reach = np.maximum.accumulate(end)
    gaps = np.flatnonzero(start[1:] > reach[:-1])
    return start[np.append(0, gaps + 1)], reach[np.append(gaps, -1)]


def covered_within(start: Ints, end: Ints, window_start: Ints, window_end: Ints) -> Ints:
    """How much of each window they cover."""
    if not len(start):
        return np.zeros(len(window_start), np.int64)
    start, end = merged(start, end)
    totals, moments = np.cumsum(end - start), np.concatenate([window_start, window_end])
    last = np.searchsorted(start, moments, "right") - 1
    before, after = np.split(np.where(last < 0, 0, totals[last] - np.maximum(end[last] - moments, 0)), 2)
    return after - before


def outermost(end: Ints) -> Mask:
    """Those that no earlier one encloses. Here and below, of two with the same start the longer comes first."""
    chosen = np.ones(len(end), bool)
    chosen[1:] = end[1:] > np.maximum.accumulate(end)[:-1]
    return chosen


def parents(end: Ints) -> Ints:
    """For each, the nearest earlier one that ends no sooner, or -1."""
    parent = np.where(outermost(end), -1, np.arange(-1, len(end) - 1))
    # Each round jumps to the candidate's candidate.
    open_rows = np.flatnonzero(parent >= 0)
    while len(open_rows := open_rows[end[parent[open_rows]] < end[open_rows]]):
        parent[open_rows] = parent[parent[open_rows]]
    return parent


def innermost(start: Ints, end: Ints, moments: Ints) -> Ints:
    """For each moment, the last to start of those that hold it, or -1."""
    found, parent = np.searchsorted(start, moments, "right") - 1, parents(end)
    open_rows = np.flatnonzero(found >= 0)
    while len(open_rows := open_rows[end[found[open_rows]] <= moments[open_rows]]):
        found[open_rows] = parent[found[open_rows]]
        open_rows = open_rows[found[open_rows] >= 0]
    return found
