"""What a module does with each argument, which decides what values make sense for it."""

from __future__ import annotations

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from xla_bench.hlo.shapes import integers_in
from xla_bench.hlo.text import Computation, Instruction, Module

# One array or token in the module: its computation, its instruction, and its flat position in that one's result.
_Value = tuple[str, str, int]

_REARRANGING = {"bitcast", "broadcast", "convert", "copy", "reshape", "reverse", "slice", "transpose"}
_SELECTING = {"dynamic-slice", "gather"}
_KEEPING_SIGN = {"add", "concatenate", "divide", "maximum", "minimum", "multiply", "pad", "reduce", "sqrt"}
_NEEDING_POSITIVE = ("sqrt", "rsqrt", "log", "log-plus-one", "power")
_TRANSPARENT_CALLS = ("Sharding", "SPMDFullToShardShape", "SPMDShardToFullShape", "xla.sdy.", "LayoutConstraint")


@dataclasses.dataclass(frozen=True)
class Uses:
    """Arguments go by their flat positions."""

    positive: set[int]  # those that a root or a logarithm is taken of
    index_limits: dict[int, int]  # the highest index that is in range
    loop_bounds: set[int]  # those that a loop's trip count depends on
    branch_choices: set[int]  # those that a conditional's branch depends on


def find_uses(module: Module) -> Uses:
    graph = _Graph(module)
    roots = [(body.name, each.operands[0], 0) for body, each in graph.sites(*_NEEDING_POSITIVE)]
    index_limits: dict[int, int] = {}
    seen: set[_Value] = set()
    for limit, index in sorted(_indices(graph)):
        index_limits.update(dict.fromkeys(graph.arguments_behind([index], _index_operands, seen), limit))
    conditions = [
        module.computations[loop.callee("condition")]
        for _, loop in graph.sites("while")
        if "known_trip_count" not in loop.after
    ]
    choices = [(body.name, each.operands[0], 0) for body, each in graph.sites("conditional")]
    return Uses(
        positive=graph.arguments_behind(roots, _sign_keeping_operands, set()),
        index_limits=index_limits,
        loop_bounds=graph.arguments_behind(
            [(each.name, each.root_name, 0) for each in conditions], lambda each: each.operands, set()
        ),
        branch_choices=graph.arguments_behind(choices, lambda each: each.operands, set()),
    )


class _Graph:
    def __init__(self, module: Module) -> None:
        self.module = module
        entry = module.entry
        arguments = (value for parameter in entry.parameters for value in _values(entry, parameter.name))
        self._arguments = {value: position for position, value in enumerate(arguments)}
        # Where a value is another one passed along, through a tuple, a call or a loop.
        self._same_as: dict[_Value, list[_Value]] = defaultdict(list)
        self._elements: dict[tuple[str, str], dict[int, list[_Value]]] = {}
        for body, each in self.sites():
            for targets, sources in self._passes(body, each):
                for target, source in zip(targets, sources, strict=False):
                    self._same_as[target].append(source)

    def sites(self, *opcodes: str) -> Iterator[tuple[Computation, Instruction]]:
        for body in self.module.computations.values():
            yield from ((body, each) for each in body.instructions.values() if not opcodes or each.opcode in opcodes)

    def arguments_behind(
        self, values: list[_Value], followed: Callable[[Instruction], list[str]], seen: set[_Value]
    ) -> set[int]:
        found, waiting = set(), list(values)
        while waiting:
            value = waiting.pop()
            if value in seen:
                continue
            seen.add(value)
            if value in self._arguments:
                found.add(self._arguments[value])
            elif value in self._same_as:
                waiting += self._same_as[value]
            else:
                body = self.module.computations[value[0]]
                waiting += _all_values(body, followed(body.instructions[value[1]]))
        return found

    def _passes(self, body: Computation, each: Instruction) -> Iterator[tuple[Iterable[_Value], Iterable[_Value]]]:
        if each.opcode in ("tuple", "opt-barrier") or each.target.startswith(_TRANSPARENT_CALLS):
            yield _values(body, each.name), _all_values(body, each.operands)
        elif each.opcode == "get-tuple-element":
            yield _values(body, each.name), self._element(body, each.operands[0], int(each.attributes["index"]))
        elif each.opcode in ("call", "fusion", "while", "conditional"):
            for position, name in enumerate(each.called):
                callee = self.module.computations[name]
                parameters = _all_values(callee, [parameter.name for parameter in callee.parameters])
                operands = [each.operands[position + 1]] if each.opcode == "conditional" else each.operands
                yield parameters, _all_values(body, operands)
                if each.opcode == "while":
                    yield parameters, _values(body, each.name)
                if each.opcode != "while" or name == each.callee("body"):
                    yield _values(body, each.name), _values(callee, callee.root_name)

    def _element(self, body: Computation, name: str, index: int) -> list[_Value]:
        if (body.name, name) not in self._elements:
            groups = itertools.groupby(enumerate(body.instructions[name].leaves), lambda pair: pair[1].path[0])
            self._elements[body.name, name] = {key: [(body.name, name, at) for at, _ in run] for key, run in groups}
        return self._elements[body.name, name].get(index, [])


def _values(body: Computation, name: str) -> list[_Value]:
    return [(body.name, name, leaf) for leaf in range(len(body.instructions[name].leaves))]


def _all_values(body: Computation, names: list[str]) -> list[_Value]:
    return [value for name in names for value in _values(body, name)]


def _sign_keeping_operands(each: Instruction) -> list[str]:
    if each.opcode == "multiply" and len(set(each.operands)) == 1:
        return []  # a square is positive already
    if each.opcode in _SELECTING:
        return each.operands[:1]
    if each.opcode in ("select", "clamp"):
        return each.operands[1:]
    return each.operands if each.opcode in _REARRANGING or each.opcode in _KEEPING_SIGN else []


def _index_operands(each: Instruction) -> list[str]:
    return _sign_keeping_operands(each) if each.leaves and each.leaves[0].is_integer else []


def _indices(graph: _Graph) -> Iterator[tuple[int, _Value]]:
    """Each value that is used as an index, with the highest index that is neither clamped nor dropped."""
    for body, each in graph.sites("dynamic-slice", "dynamic-update-slice", "gather", "scatter"):
        dims = body.instructions[each.operands[0]].leaves[0].dims
        if each.opcode == "gather":
            sizes = integers_in(each.attributes["slice_sizes"])
            limits = [dims[axis] - sizes[axis] for axis in integers_in(each.attributes["start_index_map"])]
            yield min(limits, default=0), (body.name, each.operands[1], 0)
        elif each.opcode == "scatter":
            limits = [dims[axis] - 1 for axis in integers_in(each.attributes["scatter_dims_to_operand_dims"])]
            yield min(limits, default=0), (body.name, each.operands[len(each.operands) // 2], 0)
        else:
            window = each if each.opcode == "dynamic-slice" else body.instructions[each.operands[1]]
            starts = each.operands[len(each.operands) - len(dims) :]
            for dim, size, start in zip(dims, window.leaves[0].dims, starts, strict=False):
                if dim > size:
                    yield dim - size, (body.name, start, 0)
