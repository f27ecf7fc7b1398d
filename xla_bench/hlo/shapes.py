"""XLA's shapes, read from their text."""

from __future__ import annotations

import dataclasses
import functools
import math
import re

HOST_MEMORY_SPACE = 5

_TOKEN = re.compile(r"/\*.*?\*/|[()]|([a-z]\w*)\[([^\]]*)\](?:\{([^{}]*(?:\{[^{}]*\}[^{}]*)*)\})?")


@dataclasses.dataclass(frozen=True)
class Leaf:
    """An array or a token, at `path` within the tuples around it."""

    text: str
    path: tuple[int, ...]
    element: str
    dims: tuple[int, ...]  # the bound, where a dimension is dynamic
    dynamic: bool
    minor_to_major: tuple[int, ...]
    layout_details: str  # tiles, element size and memory space

    @property
    def is_token(self) -> bool:
        return self.element == "token"

    @property
    def is_integer(self) -> bool:
        return self.element[0] in "su"

    @property
    def bits(self) -> int:
        return bit_width(self.element)

    @property
    def size(self) -> int:
        return 0 if self.is_token else math.prod(self.dims)

    @property
    def bytes(self) -> int:
        return array_bytes(self.size, self.bits)

    @property
    def is_row_major(self) -> bool:
        return self.minor_to_major == tuple(reversed(range(len(self.dims))))

    @property
    def on_host(self) -> bool:
        return f"S({HOST_MEMORY_SPACE})" in self.layout_details

    def __str__(self) -> str:
        return self.text.partition("{")[0]


@functools.lru_cache(maxsize=128)
def bit_width(element: str) -> int:
    """In memory. A token, a tuple and an opaque value have none."""
    width = re.search(r"\d{1,3}", element)
    return int(width.group()) if width else 8 if element == "pred" else 0


def array_bytes(count: int, bits: int) -> int:
    return -(-count * bits // 8)


@functools.lru_cache(maxsize=1 << 16)
def leaves_of(shape: str) -> tuple[Leaf, ...]:
    """In flattened order."""
    leaves = []
    path: list[int] = []
    for token in _TOKEN.finditer(shape):
        if token.group() == "(":
            path.append(0)
            continue
        if token.group() == ")" and path:
            path.pop()
        elif token.group(1):
            leaves.append(_leaf(token, tuple(path)))
        else:
            continue
        if path:
            path[-1] += 1
    return tuple(leaves)


def tuple_elements(shape: str) -> list[str]:
    return split_outside_brackets(without_comments(shape)[1:-1])


def without_comments(shape: str) -> str:
    return re.sub(r"/\*.*?\*/", "", shape)


def without_layouts(shape: str) -> str:
    return _TOKEN.sub(lambda token: token.group().partition("{")[0], without_comments(shape))


def split_outside_brackets(text: str) -> list[str]:
    """Splits at the commas that no bracket or string encloses."""
    parts, depth, start = [], 0, 0
    for mark in re.finditer(r'"(?:[^"\\]|\\.)*"|[()\[\]{},]', text):
        if mark.group() in "([{":
            depth += 1
        elif mark.group() in ")]}":
            depth -= 1
        elif mark.group() == "," and depth == 0:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
    last = text[start:].strip()
    return [*parts, last] if last else parts


def integers_in(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,19}", text)))


def _leaf(token: re.Match[str], path: tuple[int, ...]) -> Leaf:
    element, dims_text, layout = token.groups()
    dims = integers_in(dims_text)
    order, _, details = (layout or "").partition(":")
    return Leaf(
        text=token.group(),
        path=path,
        element=element,
        dims=dims,
        dynamic="<=" in dims_text or "?" in dims_text,
        minor_to_major=integers_in(order) or tuple(reversed(range(len(dims)))),
        layout_details=details,
    )
