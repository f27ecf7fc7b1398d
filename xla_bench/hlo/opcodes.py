"""The families of HLO opcodes."""

from __future__ import annotations

import functools
import re

COLLECTIVES = (
    *("all-reduce", "all-gather", "reduce-scatter"),
    *("ragged-all-to-all", "all-to-all", "collective-permute", "collective-broadcast"),
)
COLLECTIVES_AND_STARTS = (*COLLECTIVES, *(f"{opcode}-start" for opcode in COLLECTIVES))
CONTROL_FLOW = ("while", "call", "conditional")
# These only name, order or pass on buffers, and launch nothing.
NO_WORK = (
    *("parameter", "constant", "tuple", "get-tuple-element", "bitcast"),
    *("after-all", "add-dependency", "opt-barrier", "domain"),
)
ASYNC_SUFFIXES = ("-start", "-update", "-done")

_COLLECTIVE = re.compile("|".join([*COLLECTIVES, r"^send\b", r"^recv\b"]))


@functools.lru_cache(maxsize=256)
def collective_in(text: str) -> str | None:
    """The collective that an opcode, an op's name or a profiler's category mentions. send and recv count."""
    found = _COLLECTIVE.search(text)
    return found.group() if found else None
