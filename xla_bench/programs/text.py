"""Finds the modules in a text that may also hold test comments, Markdown or a log."""

import dataclasses
import itertools
import re
from collections.abc import Iterator

from xla_bench.programs.computations import modules_of

_SEPARATOR = re.compile(r"\s*(//\s*-{5,}\s*$|```|~~~)")
_LOG_PREFIX = re.compile(
    r"(?:\d{4}-\d\d-\d\dT[\d:.]+Z )?"  # GitHub Actions
    r"(?:(?:[IWEF]\d{4} [\d:.]+ +\d+|\d{4}-\d\d-\d\d [\d:.]+: [IWEF]) \S+:\d+\] ?)?"  # Abseil and TensorFlow
    r"(?:> ?)?"  # a quotation
)
_PYTHON_LOG = re.compile(r"(DEBUG|INFO|WARNING|ERROR):")
_COMMENT = re.compile(r"\s*(//|#\s)")
_HLO_HEADER = re.compile(r"\bHloModule\s+%?([\w.\-]+):?\s*(?:,|$|//|/\*|ENTRY\b)")
_HLO_COMPUTATION = re.compile(r"\s*(ENTRY\s+)?%?[\w.\-]+\s*(\(.*\)\s*->.*)?\{\s*(//.*)?$|\s*ENTRY\s+\S+.*\{")
_HLO_INSTRUCTION = re.compile(r"(?:^|\{)\s*(?:ROOT\s+)?%?[\w.\-]+\s*=\s*(?:\(|[a-z]\w*\[|[a-z][\w-]*\()")
_MLIR_START = re.compile(r'\s*(module\b[^{]*\{|func\.func\b|"builtin\.module"|"func\.func"|sdy\.mesh @|[#!]\w+ = )')
_MLIR_CODE = re.compile(r'\s*(func\.func\b.*@|"func\.func"|module\b.*func\.func)')
_MLIR_END = re.compile(r"\s*(\}|#\w+ = |\{-#|#-\}|%|(func\.)?return\b|func\.func\b|module\b.*\{)")
_MLIR_NAME = re.compile(r"\s*module @([\w.$-]+)")
_STRING_COMMENT_OR_BRACE = re.compile(r'"(?:[^"\\]|\\.)*"|//.*|[{}]')
# Whatever marks a line stands near its start, and a constant can make a line megabytes long.
_HEAD = 400


@dataclasses.dataclass(frozen=True)
class ModuleText:
    format: str
    name: str | None
    text: str
    first_line: int


def find_modules(text: str) -> list[ModuleText]:
    sections = _sections(_without_log_marks(text.split("\n")))
    return [module for start, lines in sections for module in _find_in(lines, start)]


def _without_log_marks(lines: list[str]) -> list[str]:
    """A module that was logged loses each line's prefix. Log lines that fell into another module go blank."""
    cleaned = []
    module_is_logged = True
    for line in lines:
        prefix = _LOG_PREFIX.match(line)
        bare = line[prefix.end() :] if prefix else line
        is_logged = bool(prefix and "]" in prefix.group())
        if _header_in(bare) or _MLIR_CODE.match(bare[:_HEAD]):
            module_is_logged = is_logged
        elif (is_logged and not module_is_logged) or _PYTHON_LOG.match(bare):
            bare = ""
        # Browsers and chat programs indent with no-break spaces, which a legacy code page leaves undecodable.
        cleaned.append(bare.replace("\xa0", " ").replace("\ufffd", " ").replace("\ufeff", ""))
    return cleaned


def _sections(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    starts = [at for at, line in enumerate(lines) if _SEPARATOR.match(line) or _header_in(line)]
    for start, end in itertools.pairwise([0, *starts, len(lines)]):
        if start < end:
            yield start, lines[start:end]


def _header_in(line: str) -> re.Match[str] | None:
    return _HLO_HEADER.search(line[:_HEAD]) if "HloModule" in line[:_HEAD] and not _COMMENT.match(line) else None


def _find_in(lines: list[str], offset: int) -> list[ModuleText]:
    heads = ["" if _COMMENT.match(line) else line[:_HEAD] for line in lines]
    if any(map(_MLIR_CODE.match, heads)):
        start = next(at for at, head in enumerate(heads) if _MLIR_START.match(head))
        end = max(at for at, head in enumerate(heads) if at == start or _MLIR_END.match(head))
        name = next(filter(None, map(_MLIR_NAME.match, heads)), None)
        return [ModuleText("stablehlo", name and name.group(1), _joined(lines[start : end + 1]), offset + start + 1)]
    instructions = [at for at, head in enumerate(heads) if _HLO_INSTRUCTION.search(head)]
    openings = [at for at, line in enumerate(lines) if "{" in line and _HLO_COMPUTATION.match(_ends_of(line))]
    header = _header_in(lines[0])
    if header and (instructions or openings):
        lines = [lines[0][header.start() :], *lines[1:]]
        start = 0
    elif instructions and openings and openings[0] <= instructions[-1]:
        start = max((at for at in openings if at <= instructions[0]), default=openings[0])
    else:
        return []
    end = _end_of_hlo(lines, openings, instructions)
    has_entry = header or any(head.lstrip().startswith("ENTRY") for head in heads[start:end])
    if not has_entry and (pasted := [*modules_of(lines, _computations(lines, openings, start, end))]):
        return [ModuleText("hlo", name, _joined(module), offset + at + 1) for name, module, at in pasted]
    # Without a header, XLA would take a computation with a signature for an instruction.
    added = [] if header or "ENTRY" in lines[start] or "->" not in lines[start] else ["HloModule module"]
    text = _joined([*added, *lines[start:end]])
    return [ModuleText("hlo", header and header.group(1), text, offset + start + 1 - len(added))]


def _computations(lines: list[str], openings: list[int], start: int, end: int) -> list[range]:
    """Each reaches to the next, less any prose after its last brace."""
    return [
        range(first, max((at + 1 for at in range(first, stop) if lines[at].lstrip().startswith("}")), default=stop))
        for first, stop in itertools.pairwise([*(at for at in openings if start <= at < end), end])
    ]


def _ends_of(line: str) -> str:
    """A computation's first line, without the middle of a long signature."""
    return line if len(line) < 2 * _HEAD else f"{line[:_HEAD].partition('(')[0]}() -> {line[-20:]}"


def _end_of_hlo(lines: list[str], openings: list[int], instructions: list[int]) -> int:
    """The line after the last computation. If that never closes, all is kept, for XLA to report."""
    if not openings or not instructions:
        return len(lines)
    last_opening = max((at for at in openings if at <= instructions[-1] or "ENTRY" in lines[at]), default=openings[0])
    depth = 0
    for at in range(last_opening, len(lines)):
        marks = _STRING_COMMENT_OR_BRACE.findall(lines[at])
        depth += marks.count("{") - marks.count("}")
        if depth <= 0 and "}" in marks:
            # Code after the brace is a computation with a damaged first line. Dropping it would time another module.
            rest = lines[at + 1 :]
            damaged = at < instructions[-1] and any(line.strip() == "}" for line in rest)
            cut_off = any(re.match(r"\s*(ENTRY\b|%[\w.\-]+ \()", line) for line in rest)
            return len(lines) if damaged or cut_off else at + 1
    return len(lines)


def _joined(lines: list[str]) -> str:
    return "\n".join(line.rstrip() for line in lines).rstrip() + "\n"
