"""The values that keep a module's indices in range, found by following each index back to the arguments.

XLA clamps or drops an index that is out of range, so random integers would read one row over and over, far too fast.
"""

from __future__ import annotations

import dataclasses
import hashlib
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from xla_bench.hlo.dataflow import Dataflow, Value
from xla_bench.hlo.integer_ranges import REARRANGING, IntegerRanges, before_rearranging
from xla_bench.hlo.shapes import integers_in

from .element_masks import Mask, across_shards, along, operand_elements

_MOST_RANGES_FOR_A_VALUE = 4096
_CACHE_LINE_BYTES = 64
_L1_CACHE_BYTES = 1 << 15
_FOLLOWED_BY_ELEMENT = (*REARRANGING, "all-gather", "concatenate", "dynamic-slice", "gather", "pad")
_NO_ARITHMETIC = (
    *_FOLLOWED_BY_ELEMENT,
    *("compare", "constant", "dynamic-update-slice", "iota", "parameter", "reduce", "scatter", "select", "while"),
)
_SOLVERS = ("lapack_", "cusolver_", "hipsolver_", "LuDecomposition")


@dataclasses.dataclass(frozen=True)
class Wanted:
    """The range that some elements of a value must cover."""

    low: int
    high: int
    elements: Mask | None = None  # broadcasts to the value's shape; None is all of them
    strict: bool = True  # False where other values do no harm, as before a remainder or a clamp
    wraps: bool = False  # before a remainder, where a wider range is as good
    total: int | None = None  # for sizes of groups: what they add up to
    sorted: bool = False
    unique: bool = False
    table_bytes: int = 0  # the size of what is indexed
    traffic: int = 0  # the bytes that the lookups move

    @property
    def must_fit(self) -> bool:
        """Whether other values would end up in one row, as they do at a clamp too."""
        return self.strict or self.total is not None or (self.table_bytes > 0 and not self.wraps)

    def within(self, low: int, high: int) -> Wanted:
        return dataclasses.replace(self, low=low, high=high)

    def at(self, elements: Mask | None) -> Wanted:
        return dataclasses.replace(self, elements=None if elements is None or elements.all() else elements)


@dataclasses.dataclass(frozen=True)
class Indices:
    """Arguments go by their flat positions."""

    wanted: dict[int, list[Wanted]]
    guessed: set[int]  # those that indices come from in a way that could not be followed


def find_indices(dataflow: Dataflow) -> Indices:
    search = _Search(dataflow)
    waiting = [*_indexing(dataflow), *_group_sizes(dataflow), *search.comparisons()]
    seen: dict[Value, set[object]] = defaultdict(set)
    wanted: dict[int, dict[Wanted, Wanted]] = defaultdict(dict)
    while waiting:
        value, want = waiting.pop()
        if not value.shape.size:
            continue
        mask = None
        if want.elements is not None:
            elements = across_shards(want.elements, value.shape.dims)
            want, mask = want.at(elements), (elements.shape, hashlib.sha256(np.packbits(elements)).digest())
        if (key := (want.at(None), mask)) in seen[value]:
            continue
        seen[value].add(key)
        if want.low > want.high or len(seen[value]) > _MOST_RANGES_FOR_A_VALUE or not value.shape.is_integer:
            # Random floats are small, so no remainder spreads them over a table.
            search.give_up(value, dataclasses.replace(want, wraps=want.wraps and value.shape.is_integer))
        elif value in dataflow.arguments:
            _merge(wanted[dataflow.arguments[value]], want)
        elif not search.ranges.known(value) or value.opcode == "while":
            waiting += search.step_back(value, want)
    return Indices({at: list(each.values()) for at, each in wanted.items()}, search.guessed | _opaque_uses(dataflow))


def _merge(wanted: dict[Wanted, Wanted], want: Wanted) -> None:
    """An unrolled loop wants one range of each of many slices, and each mask may be as large as the argument."""
    key = dataclasses.replace(want, elements=None, traffic=0)
    if earlier := wanted.get(key):
        both = None if earlier.elements is None or want.elements is None else earlier.elements | want.elements
        want = dataclasses.replace(want.at(both), traffic=earlier.traffic + want.traffic)
    wanted[key] = want


def _indexing(dataflow: Dataflow) -> Iterator[tuple[Value, Wanted]]:
    """Each index, with the highest value that is neither clamped nor dropped."""
    for site in dataflow.sites("gather", "scatter"):
        attributes, table = site.instruction.attributes, site.operand_shape(0)
        index = site.operand(len(site.instruction.operands) // 2)
        if site.opcode == "gather":
            axes, window = integers_in(attributes["start_index_map"]), integers_in(attributes["slice_sizes"])
        else:
            axes, window = integers_in(attributes["scatter_dims_to_operand_dims"]), _scatter_window(site)
        moved = site.shape if site.opcode == "gather" else site.operand_shape(-1)
        traffic = max(moved.bytes, index.shape.size * _CACHE_LINE_BYTES)
        for component, axis in enumerate(axes):
            want = Wanted(0, table.dims[axis] - window[axis], table_bytes=table.bytes, traffic=traffic)
            if len(axes) > 1:
                chosen = np.arange(len(axes)) == component
                yield index, want.at(along(int(attributes["index_vector_dim"]), chosen, index))
            else:
                promised = (attributes.get(name) == "true" for name in ("indices_are_sorted", "unique_indices"))
                yield index, dataclasses.replace(want, sorted=next(promised), unique=next(promised))
    for site in dataflow.sites("dynamic-slice", "dynamic-update-slice"):
        table, operands = site.operand_shape(0), site.instruction.operands
        update = site.shape if site.opcode == "dynamic-slice" else site.operand_shape(1)
        for axis, (dim, size) in enumerate(zip(table.dims, update.dims, strict=True)):
            if dim > size and len(operands) > len(table.dims):
                yield site.operand(len(operands) - len(table.dims) + axis), Wanted(0, dim - size)


def _scatter_window(site: Value) -> tuple[int, ...]:
    attributes, updates = site.instruction.attributes, site.operand_shape(-1).dims
    single = integers_in(attributes["inserted_window_dims"] + attributes.get("input_batching_dims", ""))
    sizes = (updates[axis] for axis in integers_in(attributes["update_window_dims"]))
    return tuple(1 if axis in single else next(sizes) for axis in range(len(site.operand_shape(0).dims)))


def _group_sizes(dataflow: Dataflow) -> Iterator[tuple[Value, Wanted]]:
    for site in dataflow.sites("ragged-dot"):
        rows = site.operand_shape(0).dims[integers_in(site.instruction.attributes["lhs_ragged_dims"])[0]]
        yield site.operand(2), Wanted(0, rows, total=rows)


def _opaque_uses(dataflow: Dataflow) -> set[int]:
    """A kernel of the user's own may index with any integers that it is given. Narrow ones are quantized weights."""
    opaque = (site for site in dataflow.sites("custom-call", "ragged-all-to-all") if site.origin() == site)
    return dataflow.arguments_behind([each for site in opaque for each in _possible_indices(site)], _possible_indices)


def _possible_indices(value: Value) -> list[Value]:
    return [each for each in value.inputs() if each.shape.element in ("s32", "s64")]


class _Search:
    def __init__(self, dataflow: Dataflow) -> None:
        self.dataflow = dataflow
        self.ranges = IntegerRanges()
        self.guessed: set[int] = set()
        self._given_up: set[Value] = set()

    def give_up(self, value: Value, want: Wanted) -> None:
        is_harmless = not want.strict and 0 < want.table_bytes <= _L1_CACHE_BYTES  # as in a codebook
        is_count = want.total is not None and value.shape.element == "pred"  # as in positions from an attention mask
        if want.must_fit and not is_harmless and not is_count:
            self.guessed |= self.dataflow.arguments_behind([value], _value_inputs, self._given_up)

    def comparisons(self) -> Iterator[tuple[Value, Wanted]]:
        """What is compared with a position is a class, a length or the end of a group."""
        for site in self.dataflow.sites("compare"):
            for side in (0, 1):
                value, positions = site.operand(side), self.ranges.known(site.operand(1 - side))
                if positions and positions[0] == 0 < positions[1] and value.shape.is_integer:
                    is_class = site.instruction.attributes["direction"] in ("EQ", "NE")
                    lowest = 0 if is_class else 1  # a length counts from one
                    yield value, Wanted(lowest, lowest + positions[1], strict=False)

    def step_back(self, value: Value, want: Wanted) -> list[tuple[Value, Wanted]]:
        """What the operands must be for the value to be as wanted."""
        opcode = value.opcode
        if opcode in _FOLLOWED_BY_ELEMENT:
            want = dataclasses.replace(want, sorted=want.sorted and opcode != "gather")
            return [(operand, want.at(mask)) for operand, mask in operand_elements(value, want.elements)]
        if opcode == "select":
            return [(branch, want) for branch in _branches(value)]
        if opcode == "conditional":
            return [(branch, want) for branch in value.inputs()]
        if opcode in ("sort", "all-to-all", "collective-permute") or self._only_moves(value):
            moved = dataclasses.replace(want, elements=None, sorted=False)
            return [(each, moved) for each in _value_inputs(value)]
        if want.total is not None and opcode == "scatter" and self.ranges.constant(value.operand(-1)) == 1:
            return []  # a bincount adds up by itself
        if want.total is not None and (offsets := _differenced(value)):
            return [(offsets, each) for each in _as_offsets(offsets.shape.size, want.total)]
        if opcode == "reduce-window" and _reduces_with(value) == "add":  # a cumulative sum
            total = want.high + want.strict
            return [(value.operand(0), Wanted(0, total, strict=want.strict, total=total))]
        if steps := self._arithmetic(value, want):
            return steps
        if not (opcode == "while" and self.ranges.known(value)):
            self.give_up(value, want)
        # In a hash, or in a loop that moves a position on, the range is still the best guess.
        loosely = dataclasses.replace(want, elements=None, strict=want.strict and opcode == "while", total=None)
        return [(each, loosely) for each in _value_inputs(value)[: 1 if opcode == "while" else None]]

    def _only_moves(self, value: Value) -> bool:
        """Whether it overwrites elements, or is a loop's variable that no iteration computes from its last value."""
        if value.opcode != "while":
            overwrites = value.opcode == "scatter" and _reduces_with(value) == "parameter"
            return overwrites or value.opcode == "dynamic-update-slice"
        behind: set[Value] = set()
        self.dataflow.arguments_behind(value.inputs()[1:], lambda v: [] if v == value else _value_inputs(v), behind)
        return value not in behind or all(each.opcode in _NO_ARITHMETIC for each in behind)

    def _arithmetic(self, value: Value, want: Wanted) -> list[tuple[Value, Wanted]]:
        opcode, low, high = value.opcode, want.low, want.high
        if want.total is not None or len(value.instruction.operands) not in (2, 3):
            return []
        if not want.wraps and (product := self.ranges.factor(value)):
            return [(product[0], want.within(-(-low // product[1]), high // product[1]))]
        if not want.wraps and opcode in ("add", "subtract"):
            return self._sum(value, want)
        free = [each for each in value.inputs() if not self.ranges.known(each)]
        if opcode in ("clamp", "minimum") and len(free) == 1:
            return [(free[0], dataclasses.replace(want, strict=False))]
        if opcode in ("minimum", "maximum"):
            return [(each, want) for each in free]
        constant = self.ranges.constant(value.operand(1)) or 0
        if opcode in ("divide", "shift-right-logical", "shift-right-arithmetic") and constant > 0:
            divisor = constant if opcode == "divide" else 1 << min(constant, 63)
            want = want.within(low * divisor, (high + 1) * divisor - 1)
            if want.high - want.low + 1 >= 1 << value.shape.bits:  # a hash's top bits, which any value fits
                want = dataclasses.replace(want, strict=False, wraps=True)
            return [(value.operand(0), want)]
        if opcode == "remainder" or (opcode == "and" and constant > 0):
            wrapped = want.within(0, constant - (opcode == "remainder") if constant > 0 else high)
            return [
                (value.operand(0), dataclasses.replace(wrapped, strict=False, wraps=True)),
                (value.operand(1), Wanted(high + 1, high + 1, strict=want.strict)),
            ]
        return []

    def _sum(self, value: Value, want: Wanted) -> list[tuple[Value, Wanted]]:
        left, right = value.operand(0), value.operand(1)
        if value.opcode == "add" and self.ranges.known(left):
            left, right = right, left
        if offsets := self.ranges.known(right):
            # Each element has a table of its own, of unknown size.
            if before_rearranging(right).opcode == "constant" and offsets[0] != offsets[1]:
                self.give_up(left, want)
            least, most = offsets if value.opcode == "add" else (-offsets[1], -offsets[0])
            return [(left, want.within(want.low - least, want.high - most))]
        if value.opcode == "subtract":
            start = self.ranges.known(left)
            return [(right, want.within(start[1] - want.high, start[0] - want.low))] if start else []
        minor, major = sorted((left, right), key=self.ranges.stride)
        span = self.ranges.stride(major) - self.ranges.stride(minor)
        if not span:  # an offset and a position: how the range is split between them is unknown
            self.give_up(value, want)
            span = (want.high - want.low) // 2
        span, unordered = min(span, want.high - want.low), dataclasses.replace(want, sorted=False, unique=False)
        return [(major, want.within(want.low, want.high - span)), (minor, unordered.within(0, span))]


def _value_inputs(value: Value) -> list[Value]:
    """Without what only chooses among values: ranks from a sort, a top-k or an argmax are in range by themselves."""
    if value.opcode in ("sort", "reduce", "gather", "dynamic-slice"):
        return [value.operand(value.leaf)]
    if value.opcode in ("scatter", "dynamic-update-slice"):
        return [value.operand(value.leaf), value.operand(1 if value.opcode != "scatter" else -1)]
    if value.instruction.target.startswith(_SOLVERS):  # its pivots are a permutation
        return []
    if value.opcode == "bitcast-convert" and not value.shape.is_integer:  # random bits are uniform for any key
        return []
    if value.opcode == "topk" or value.instruction.target in ("TopK", "ApproxTopK", "PartialReduce"):
        return [] if value.leaf else [value.operand(0)]
    return [] if value.shape.element == "pred" and value.opcode == "compare" else value.inputs()


def _differenced(value: Value) -> Value | None:
    """The offsets of which the value is the `diff`."""
    parts = value.inputs() if value.opcode == "subtract" else []
    if parts and all(each.opcode == "slice" for each in parts) and parts[0].operand(0) == parts[1].operand(0):
        offsets = parts[0].operand(0)
        return offsets if offsets.shape.dims == (value.shape.size + 1,) else None
    return None


def _as_offsets(count: int, total: int) -> list[Wanted]:
    places = np.arange(count)
    return [Wanted(0, total, sorted=True), Wanted(0, 0, places == 0), Wanted(total, total, places == count - 1)]


def _branches(select: Value) -> list[Value]:
    """jax corrects a negative index, a quotient or a remainder with `select(wrong, x + n, x)`. Only x counts there."""
    one, other = select.operand(1), select.operand(2)
    for plain, corrected in ((one, other), (other, one)):
        if corrected.opcode in ("add", "subtract") and plain in corrected.inputs():
            return [plain]
    return [one, other]


def _reduces_with(value: Value) -> str:
    return value.call.module.computations[value.instruction.callee("to_apply")].root.opcode
