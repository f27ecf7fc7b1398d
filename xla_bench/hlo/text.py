"""A module's structure, read from the text that XLA prints for it. XLA's own parser reads what users write.

It takes any print options, and any text at all without an error: a stored result's HLO may be damaged.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Iterator

from xla_bench.hlo.shapes import Leaf, integers_in, leaves_of, split_outside_brackets, without_comments

_COMPUTATION = re.compile(r"(ENTRY )?%?([\w.\-]+) (?:.* )?\{$")
_INSTRUCTION = re.compile(r" *(ROOT )?%?([\w.\-]+) = (.*?) ([a-z][\w-]*)\((.*)", re.DOTALL)
_NAME = re.compile(r"[\w.\-]+")
_OPERAND = re.compile(r"(?<![^\s%/])[A-Za-z_][\w.\-]*(?=,|$)")  # its shape or a comment may stand before it
_OP_NAME = re.compile(r'\bop_name="((?:[^"\\]|\\.)*)"')
_NUMBERING = re.compile(r"\.(?:\d+|clone)(?![A-Za-z\d])|(?:(?<=region)|(?<=param))_\d+")
CALLING = (
    *("calls", "to_apply", "condition", "body", "select", "scatter", "called_computations"),
    *("true_computation", "false_computation", "branch_computations"),
)
_CALLS = re.compile(f", (?:{'|'.join(CALLING)})=")


@dataclasses.dataclass(frozen=True)
class Instruction:
    name: str
    shape: str
    opcode: str
    inside: str  # between the parentheses: operands, a parameter's number or a constant's value
    after: str = ""  # the attributes, each after a comma

    @functools.cached_property
    def operands(self) -> list[str]:
        if self.opcode in ("parameter", "constant"):
            return []
        return _OPERAND.findall(self.inside)

    @functools.cached_property
    def attributes(self) -> dict[str, str]:
        return _attributes(self.after)

    @functools.cached_property
    def called(self) -> list[str]:
        if not _CALLS.search(self.after):
            return []
        return [name for key in CALLING for name in _NAME.findall(self.attributes.get(key, ""))]

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        return leaves_of(self.shape)

    @property
    def target(self) -> str:
        """A custom call's."""
        return self.attributes.get("custom_call_target", "").strip('"') if self.opcode == "custom-call" else ""

    @property
    def scope(self) -> str:
        """The op_name in its metadata."""
        found = _OP_NAME.search(self.attributes.get("metadata", ""))
        return found.group(1) if found else ""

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
class HloText:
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
            parameters, result = without_comments(declared)[1:-1].split("->")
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

    def callees(
        self, callers: list[Instruction], follows: Callable[[Instruction], bool] = lambda _: True
    ) -> dict[str, Computation]:
        """What `callers` call, at any depth, through the instructions that `follows` accepts."""
        found: dict[str, Computation] = {}
        waiting = callers[::-1]
        while waiting:
            caller = waiting.pop()
            for name in caller.called if follows(caller) else ():
                if name in self.computations and name not in found:
                    found[name] = self.computations[name]
                    waiting += reversed(found[name].instructions.values())
        return found

    def rooted_at(self, entry: Computation, name: str, header: dict[str, str]) -> HloText:
        """A module of `entry` and of whatever it calls."""
        needed = self.callees(list(entry.instructions.values()))
        kept = {each: computation for each, computation in self.computations.items() if each in needed}
        return HloText(name, header, self.source_tables, {**kept, entry.name: entry}, entry.name)

    def __str__(self) -> str:
        header = "".join(f", {key}={value}" for key, value in self.header.items())
        bodies = (f"{'ENTRY ' * (name == self.entry_name)}{each}" for name, each in self.computations.items())
        return "\n".join([f"HloModule {self.name}{header}", self.source_tables, *bodies])


def computation_of(name: str, instructions: list[Instruction]) -> Computation:
    """The last instruction is the root."""
    return Computation(name, {each.name: each for each in instructions}, instructions[-1].name)


def without_numbering(name: str) -> str:
    """XLA numbers instructions and computations anew in each compile."""
    return _NUMBERING.sub("", name)


def read_module(printed: str) -> HloText:
    lines = printed.split("\n")
    name, _, header = (lines.pop(0) if printed.startswith("HloModule ") else "").partition(",")
    tables: list[str] = []
    computations: dict[str, Computation] = {}
    entry_name = ""
    remaining = iter(lines)
    for line in remaining:
        if opening := _COMPUTATION.match(line.strip()):
            computations[opening.group(2)] = _read_computation(opening.group(2), remaining)
            entry_name = opening.group(2) if opening.group(1) else entry_name
        elif not computations:
            tables.append(line)
    return HloText(name.removeprefix("HloModule "), _attributes(header), "\n".join(tables), computations, entry_name)


def read_instruction(line: str) -> Instruction | None:
    """A line that was cut short gives what is left of it."""
    if not (found := _INSTRUCTION.match(line)):
        return None
    _, name, shape, opcode, rest = found.groups()
    end = _closing_parenthesis(rest)
    return Instruction(name, shape, opcode, rest[:end], rest[end + 1 :])


def _read_computation(name: str, lines: Iterator[str]) -> Computation:
    read: list[tuple[Instruction, list[str]]] = []  # each with its attributes, line by line
    root_name = after = ""
    for line in map(str.rstrip, lines):
        if instruction := read_instruction(line):
            read.append((instruction, [instruction.after]))
            root_name = instruction.name if line.lstrip().startswith("ROOT ") else root_name
        elif line.startswith("}") and not (read and _is_open(" ".join(read[-1][1]))):
            after = line[1:]
            break
        elif read and line:  # XLA prints a backend config as it was written, line breaks included.
            read[-1][1].append(line)
    whole = (dataclasses.replace(each, after=" ".join(parts)) if parts[1:] else each for each, parts in read)
    return Computation(name, {each.name: each for each in whole}, root_name, after)


def _closing_parenthesis(text: str) -> int:
    depth = 1
    for mark in re.finditer(r"[()]", text):
        depth += 1 if mark.group() == "(" else -1
        if not depth:
            return mark.start()
    return len(text)


def _is_open(attributes: str) -> bool:
    bare = re.sub(r'"(?:[^"\\]|\\.)*"', "", attributes)
    return bare.count("{") > bare.count("}")


def _attributes(text: str) -> dict[str, str]:
    pairs = (part.partition("=") for part in split_outside_brackets(text))
    return {key: value for key, _, value in pairs if key}
