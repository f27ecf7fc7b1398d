"""A program's file, parsed by XLA."""

from __future__ import annotations

import dataclasses
import math
import re
from pathlib import Path

from xla_bench.hlo.text import Module, read_module

from . import stablehlo, xla
from .failure import Failure, xla_reason

_HLO_ERROR = re.compile(r"was parsing (\d+):(\d+): error: (.*)")
_MLIR_ERROR = re.compile(r'error: (?:loc\()?"-":(\d+):(\d+)\)?: (.*)')
_ELIDED = re.compile(r"^[^/\n]*?%?([\w.\-]+) = \S+ constant\(\{\.\.\.\}\)", re.MULTILINE)
_CONTEXT_COLUMNS = 80


@dataclasses.dataclass(frozen=True)
class ParsedModule:
    origin: str
    parsed: xla.HloModule
    structure: Module
    mlir: xla.MlirModule | None = None  # if it came as StableHLO, which is then what we compile
    elided_constants: tuple[str, ...] = ()


def read_source(path: str, format: str, origin: str, first_line: int) -> ParsedModule:
    data = Path(path).read_bytes()
    text = data.decode() if format in ("hlo", "stablehlo") else ""
    mlir = None
    try:
        if format == "hlo":
            parsed = xla.hlo_from_text(text)
        elif format == "hlo_proto":
            parsed = xla.hlo_from_proto(data)
        else:
            mlir = xla.parse_mlir(text or data)
            stablehlo.name_main(mlir, origin)
            xla.reserve_cpu_devices(math.prod(stablehlo.declared_counts(mlir)))
            parsed = xla.hlo_from_mlir(stablehlo.to_bytes(mlir))
    except Failure:
        raise
    except Exception as error:
        raise _parse_failure(error, text, origin, first_line) from None
    elided = tuple(_ELIDED.findall(text)) if "{...}" in text else ()
    return ParsedModule(origin, parsed, read_module(xla.print_hlo(parsed)), mlir, elided)


def with_constants(module: xla.HloModule) -> Module:
    """The structure to rewrite from: unlike the one to inspect, it keeps every constant's value."""
    return read_module(xla.print_hlo(module, large_constants=True))


def _parse_failure(error: Exception, text: str, origin: str, first_line: int) -> Failure:
    remedy = "Fix the module, or run it with the jax release that wrote it: --jax=VERSION"
    # XLA tries several readings of a line and reports each; the one that got furthest is the one that was meant.
    places = _HLO_ERROR.findall(str(error)) or _MLIR_ERROR.findall(str(error))[:1]
    if not places or not text:
        return Failure("unreadable", f"{origin}: XLA cannot read this module: {xla_reason(error)}", remedy)
    line_text, column_text, reason = places[0]
    lines = text.split("\n")
    line, column = min(int(line_text), len(lines)), int(column_text)
    start = max(0, column - 1 - _CONTEXT_COLUMNS)
    excerpt = lines[line - 1][start : column + _CONTEXT_COLUMNS].replace("\t", " ")
    place = f"{origin}:{line + first_line - 1}:{column}"
    return Failure("unreadable", f"{place}: {reason[:500]}\n  {excerpt}\n  {'^':>{column - start}}", remedy)
