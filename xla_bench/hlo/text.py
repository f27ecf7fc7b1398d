"""A module's structure, read from the text that XLA prints for it. XLA's own parser reads what users write."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterator

from xla_bench.hlo.shapes import Leaf, integers_in, leaves_of, split_outside_brackets

_COMPUTATION = re.compile(r"(ENTRY )?%([\w.\-]+) .*\{$")
_INSTRUCTION = re.compile(r"  (ROOT )?%([\w.\-]+) = (.*?) ([a-z][\w-]*)\((.*)")
_NAME = re.compile(r"%([\w.\-]+)")
_CALLING = (
    *("calls", "to_apply", "condition", "body", "select", "scatter", "called_computations"),
    *("true_computation", "false_computation", "branch_computations"),
)


@dataclasses.dataclass(frozen=True)
class Instruction:
    name: str
    shape: str
    opcode: str
    inside: str  # between the parentheses: operands, a parameter's number or a constant's value
    after: str = ""  # the attributes, each after a comma

    @functools.cached_property
    def operands(self) -> list[str]:
        return _NAME.findall(self.inside)

    @functools.cached_property
    def attributes(self) -> dict[str, str]:
        return _attributes(self.after)

    @functools.cached_property
    def called(self) -> list[str]:
        if "%" not in self.after:
            return []
        return [name for key in _CALLING for name in _NAME.findall(self.attributes.get(key, ""))]

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return leaves_of(self.shape)

    @property
    def target(self) -> str:
        """A custom call's."""
        return self.attributes.get("custom_call_target", "").strip('"') if self.opcode == "custom-call" else ""

    def callee(self, role: str) -> str:
        return self.attributes[role].lstrip("%")

    def __str__(self) -> str:
        return f"%{self.name} = {self.shape} {self.opcode}({self.inside}){self.after}"


@dataclasses.dataclass(frozen=True)
class Computation:
    name: str
    instructions: dict[str, Instruction]  # in the order of the schedule, if there is one
    root_name: str
    after: str = ""

    @property
    def root(self) -> Instruction:
        return self.instructions[self.root_name]

    @functools.cached_property
    def parameters(self) -> list[Instruction]:
        found = (instruction for instruction in self.instructions.values() if instruction.opcode == "parameter")
        return sorted(found, key=lambda parameter: int(parameter.inside))

    def __str__(self) -> str:
        lines = (f"  {'ROOT ' * (name == self.root_name)}{each}\n" for name, each in self.instructions.items())
        return f"%{self.name} {{\n{''.join(lines)}}}{self.after}\n"


@dataclasses.dataclass(frozen=True)
class Module:
    name: str
    header: dict[str, str]
    source_tables: str
    computations: dict[str, Computation]  # callees before callers
    entry_name: str

    @property
    def entry(self) -> Computation:
        return self.computations[self.entry_name]

    @property
    def is_scheduled(self) -> bool:
        return self.header.get("is_scheduled") == "true"

    def instructions(self, *opcodes: str) -> Iterator[Instruction]:
        for computation in self.computations.values():
            yield from (each for each in computation.instructions.values() if not opcodes or each.opcode in opcodes)

    def has(self, *opcodes: str) -> bool:
        return any(self.instructions(*opcodes))

    @functools.cached_property
    def signature(self) -> tuple[list[str], str]:
        """The shapes of the parameters and of the result, with the layouts that a caller must keep to."""
        if declared := self.header.get("entry_computation_layout"):
            parameters, result = re.sub(r"/\*.*?\*/", "", declared)[1:-1].split("->")
            return split_outside_brackets(parameters.strip()[1:-1]), result.strip()
        return [parameter.shape for parameter in self.entry.parameters], self.entry.root.shape

    @functools.cached_property
    def arguments(self) -> list[Leaf]:
        return [leaf for shape in self.signature[0] for leaf in leaves_of(shape)]

    @functools.cached_property
    def outputs(self) -> list[Leaf]:
        return list(leaves_of(self.signature[1]))

    @functools.cached_property
    def donations(self) -> dict[int, int | None]:
        """For each donated argument, the output that takes its buffer, if that is settled. Both are flat positions."""
        paths = ((number, leaf.path) for number, shape in enumerate(self.signature[0]) for leaf in leaves_of(shape))
        argument_at = {path: position for position, path in enumerate(paths)}
        output_at = {leaf.path: position for position, leaf in enumerate(self.outputs)}
        declared = self.header.get("buffer_donor", "") + self.header.get("input_output_alias", "")
        return {
            argument_at[int(number), integers_in(path)]: output_at[integers_in(output)] if output else None
            for output, number, path in re.findall(r"(?:(\{[\d, ]*\}): )?\((\d+), (\{[\d, ]*\})", declared)
        }

    def rooted_at(self, entry: Computation, name: str, header: dict[str, str]) -> Module:
        """A module of `entry` and of whatever it calls."""
        needed, waiting = set(), [entry]
        while waiting:
            for instruction in waiting.pop().instructions.values():
                fresh = [callee for callee in instruction.called if callee not in needed]
                needed.update(fresh)
                waiting += (self.computations[callee] for callee in fresh)
        kept = {each: computation for each, computation in self.computations.items() if each in needed}
        return Module(name, header, self.source_tables, {**kept, entry.name: entry}, entry.name)

    def __str__(self) -> str:
        header = "".join(f", {key}={value}" for key, value in self.header.items())
        bodies = (f"{'ENTRY ' * (name == self.entry_name)}{each}" for name, each in self.computations.items())
        return "\n".join([f"HloModule {self.name}{header}", self.source_tables, *bodies])


def computation_of(name: str, instructions: list[Instruction]) -> Computation:
    """The last instruction is the root."""
    return Computation(name, {each.name: each for each in instructions}, instructions[-1].name)


def read_module(printed: str) -> Module:
    first_line, *lines = printed.split("\n")
    name, _, header = first_line.removeprefix("HloModule ").partition(",")
    tables: list[str] = []
    computations: dict[str, Computation] = {}
    entry_name = ""
    remaining = iter(lines)
    for line in remaining:
        if opening := _COMPUTATION.match(line):
            computations[opening.group(2)] = _read_computation(opening.group(2), remaining)
            entry_name = opening.group(2) if opening.group(1) else entry_name
        elif not computations:
            tables.append(line)
    return Module(name, _attributes(header), "\n".join(tables), computations, entry_name)


def _read_computation(name: str, lines: Iterator[str]) -> Computation:
    instructions: dict[str, Instruction] = {}
    root_name = last = ""
    for line in lines:
        if found := _INSTRUCTION.match(line):
            is_root, last, shape, opcode, rest = found.groups()
            end = _end_of_constant(rest) if opcode == "constant" else rest.index(")")
            instructions[last] = Instruction(last, shape, opcode, rest[:end], rest[end + 1 :])
            root_name = last if is_root else root_name
        elif line.startswith("}") and not _is_open(instructions[last].after):
            return Computation(name, instructions, root_name, line[1:])
        else:  # XLA prints a backend config as it was written, line breaks included.
            instructions[last] = dataclasses.replace(instructions[last], after=f"{instructions[last].after} {line}")
    raise ValueError(f"the computation {name} does not end")


def _end_of_constant(rest: str) -> int:
    attribute = re.search(r"\), [a-z_-]+=", rest)
    return attribute.start() if attribute else rest.rindex(")")


def _is_open(attributes: str) -> bool:
    bare = re.sub(r'"(?:[^"\\]|\\.)*"', "", attributes)
    return bare.count("{") > bare.count("}")


def _attributes(text: str) -> dict[str, str]:
    pairs = (part.partition("=") for part in split_outside_brackets(text))
    return {key: value for key, _, value in pairs if key}
