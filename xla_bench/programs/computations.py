"""Computations that were pasted from a module, without its header and its entry."""

import re
from collections.abc import Iterator, Sequence

from xla_bench.hlo.text import CALLING

_NAME = re.compile(r"[\w.\-]+")
_CALLEES = re.compile(rf"\b(?:{'|'.join(CALLING)})=(\{{[^}}]*\}}|%?[\w.\-]+)")


def modules_of(lines: Sequence[str], computations: Sequence[range]) -> Iterator[tuple[str, list[str], int]]:
    """One for each computation that no other calls: its name, its lines, and where its header would stand in `lines`.

    XLA would run only the last computation, and wants each after those that it calls.
    """
    spans = {_NAME.findall(lines[each.start])[0]: each for each in computations}
    if len(spans) < len(computations):
        return  # two have one name, which XLA will point out
    calls = {name: _callees_in([lines[at] for at in span], spans) for name, span in spans.items()}
    called = {callee for callees in calls.values() for callee in callees}
    for root in [name for name in spans if name not in called] or [*spans][-1:]:
        kept = [at for name in _callees_first(root, calls, set()) for at in spans[name]]
        if kept == sorted(kept):
            # Blank lines stand in for the other computations, so that an error names the right line.
            wanted = set(kept)
            body = [lines[at] if at in wanted else "" for at in range(kept[0], kept[-1] + 1)]
        else:
            body = [lines[at] for at in kept]
        yield root, [f"HloModule {root}", *body], kept[0] - 1


def _callees_in(lines: list[str], known: dict[str, range]) -> list[str]:
    """In the order in which they stand."""
    named = {name for line in lines for found in _CALLEES.findall(line) for name in _NAME.findall(found)}
    return sorted(named & known.keys(), key=lambda name: known[name].start)


def _callees_first(name: str, calls: dict[str, list[str]], seen: set[str]) -> Iterator[str]:
    seen.add(name)
    for callee in calls[name]:
        if callee not in seen:
            yield from _callees_first(callee, calls, seen)
    yield name
