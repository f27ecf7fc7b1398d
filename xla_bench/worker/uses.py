"""What a module does with each argument, which decides what values make sense for it."""

from __future__ import annotations

import dataclasses
import traceback

from xla_bench.hlo.dataflow import Dataflow, Value
from xla_bench.hlo.integer_ranges import REARRANGING
from xla_bench.hlo.text import HloText

from .indices import Indices, find_indices

_KEEPING_SIGN = ("add", "concatenate", "divide", "maximum", "minimum", "multiply", "pad", "reduce", "sqrt")
_NEEDING_POSITIVE = ("sqrt", "rsqrt", "log", "log-plus-one", "power")


@dataclasses.dataclass(frozen=True)
class Uses:
    """Arguments go by their flat positions."""

    positive: set[int]  # those that a root or a logarithm is taken of
    indices: Indices
    loop_bounds: set[int]  # those that a loop's trip count depends on
    branch_choices: set[int]  # those that a conditional's branch depends on


def find_uses(module: HloText) -> Uses:
    """A module that cannot be followed still runs, with every integer argument as a guess."""
    try:
        return _follow(Dataflow(module))
    except Exception:
        traceback.print_exc()  # to the engine's log
        integers = {position for position, leaf in enumerate(module.arguments) if leaf.is_integer}
        return Uses(positive=set(), indices=Indices({}, integers), loop_bounds=set(), branch_choices=set())


def _follow(flow: Dataflow) -> Uses:
    loops = (loop for loop in flow.sites("while") if "known_trip_count" not in loop.instruction.after)
    return Uses(
        positive=flow.arguments_behind((each.operand(0) for each in flow.sites(*_NEEDING_POSITIVE)), _same_sign),
        indices=find_indices(flow),
        loop_bounds=flow.arguments_behind(loop.callee("condition").root() for loop in loops),
        branch_choices=flow.arguments_behind(each.operand(0) for each in flow.sites("conditional")),
    )


def _same_sign(value: Value) -> list[Value]:
    if value.opcode == "multiply" and value.operand(0) == value.operand(1):
        return []  # a square is positive already
    if value.opcode in ("dynamic-slice", "gather"):
        return [value.operand(0)]
    if value.opcode in ("select", "clamp"):
        return value.inputs()[1:]
    return value.inputs() if value.opcode in (*REARRANGING, *_KEEPING_SIGN, "while", "conditional") else []
