"""What is known of an integer value whatever the arguments are: its range, and a number that divides it."""

from __future__ import annotations

import itertools
import math
import operator
import re
from collections.abc import Callable

from xla_bench.hlo.dataflow import Value

REARRANGING = ("bitcast", "broadcast", "convert", "reshape", "reverse", "slice", "transpose")

Range = tuple[int, int]  # the lowest and the highest value

_OPERATIONS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "minimum": min,
    "maximum": max,
    "clamp": lambda low, value, high: min(max(value, low), high),
}
_DEEPEST = 40  # ops looked back through; index arithmetic takes far fewer


class IntegerRanges:
    def __init__(self) -> None:
        self._known: dict[Value, Range | None] = {}

    def known(self, value: Value, depth: int = 0) -> Range | None:
        # A constant is shared, so one that lies too deep for this value may lie next to another.
        in_reach = depth < _DEEPEST or (depth < 2 * _DEEPEST and value.opcode in (*REARRANGING, "constant", "iota"))
        if value not in self._known and in_reach and (value.shape.is_integer or value.shape.element == "pred"):
            self._known[value] = None  # a loop may lead back here
            self._known[value] = self._derive(value, depth + 1)
        return self._known.get(value)

    def constant(self, value: Value) -> int | None:
        known = self.known(value)
        return known[0] if known and known[0] == known[1] else None

    def factor(self, value: Value) -> tuple[Value, int] | None:
        """A product's other operand, and the positive constant that it is multiplied by."""
        if value.opcode == "shift-left" and (bits := self.constant(value.operand(1))) is not None and 0 <= bits < 63:
            return value.operand(0), 1 << bits
        for side in (1, 0) if value.opcode == "multiply" else ():
            if (constant := self.constant(value.operand(side)) or 0) > 0:
                return value.operand(1 - side), constant
        return None

    def stride(self, value: Value, depth: int = 0) -> int:
        """A number that divides each element: 4000 for `row * 4000`."""
        value = before_rearranging(value)
        if depth < _DEEPEST and (product := self.factor(value)):
            return product[1] * self.stride(product[0], depth + 1)
        if depth < _DEEPEST and value.opcode == "add":
            return math.gcd(*(self.stride(value.operand(side), depth + _DEEPEST // 8) for side in (0, 1)))
        return 1

    def _derive(self, value: Value, depth: int) -> Range | None:
        each = value.instruction
        if each.opcode == "constant":
            spelled = re.sub(r"/\*.*?\*/", "", each.inside).replace("true", "1").replace("false", "0")
            numbers = list(map(int, re.findall(r"-?\d+", spelled)))  # none where a large one is printed as {...}
            return (min(numbers), max(numbers)) if numbers else None
        if each.opcode == "iota":
            return 0, value.shape.dims[int(each.attributes["iota_dimension"])] - 1
        if each.opcode in (*REARRANGING, "dynamic-slice", "gather"):
            return self.known(value.operand(0), depth)
        if each.opcode == "sort":
            return self.known(value.operand(value.leaf), depth)
        if each.opcode == "while":
            return self._counter(value, depth)
        if each.opcode == "select":
            condition, *branches = (self.known(value.operand(number), depth) for number in range(3))
            return branches[1 - condition[0]] if condition and condition[0] == condition[1] else _union(branches)
        if each.opcode == "concatenate":
            return _union([self.known(operand, depth) for operand in value.inputs()])
        if each.opcode not in _OPERATIONS and each.opcode != "compare":
            return None
        operands = [known for operand in value.inputs() if (known := self.known(operand, depth))]
        if len(operands) < len(each.operands):
            return None
        if each.opcode == "compare":
            left, right = operands
            apart = left[1] < right[0] or right[1] < left[0]
            return (0, 0) if apart and each.attributes["direction"] == "EQ" else (0, 1)
        corners = [_OPERATIONS[each.opcode](*corner) for corner in itertools.product(*operands)]
        return min(corners), max(corners)

    def _counter(self, loop: Value, depth: int) -> Range | None:
        """The range of `i` in `for (i = start; i < stop; ...)`."""
        test = loop.callee("condition").root().origin()
        if test.opcode != "compare" or test.instruction.attributes["direction"] != "LT" or test.operand(0) != loop:
            return None
        start, stop = self.known(loop.inputs()[0], depth), self.known(test.operand(1), depth)
        return (start[0], max(stop[1] - 1, start[0])) if start and stop else None


def before_rearranging(value: Value) -> Value:
    while value.opcode in REARRANGING:
        value = value.operand(0)
    return value


def _union(ranges: list[Range | None]) -> Range | None:
    known = [each for each in ranges if each]
    return (min(low for low, _ in known), max(high for _, high in known)) if len(known) == len(ranges) else None
