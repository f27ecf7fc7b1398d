"""What is inside an op whose name, such as "call" or "fusion.12", does not say."""

from xla_bench.hlo.opcodes import CONTROL_FLOW, NO_WORK
from xla_bench.hlo.text import Instruction, Module, read_module

_ENCLOSING = ("fusion", *CONTROL_FLOW)
_NOT_LISTED = {*_ENCLOSING, *NO_WORK, "reshape", "broadcast"}
_MOST_CONTENTS = 4


def contents_of(hlo_text: str, names: set[str]) -> dict[str, list[str]]:
    """For each named fusion, call or loop, the opcodes inside it that write the most elements, the largest first."""
    module = read_module(hlo_text)
    return {each.name: _contents(module, each) for each in module.instructions(*_ENCLOSING) if each.name in names}


def _contents(module: Module, caller: Instruction) -> list[str]:
    bodies = module.callees([caller], lambda each: each.opcode in _ENCLOSING).values()
    inside = [each for body in bodies for each in body.instructions.values() if each.opcode not in _NOT_LISTED]
    inside.sort(key=lambda each: -sum(leaf.size for leaf in each.leaves))
    return list(dict.fromkeys(each.opcode for each in inside))[:_MOST_CONTENTS]
