"""Collects all the errors in a suite file, each with its line."""

import contextlib
import functools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from xla_bench.jobs.values import suggestion
from xla_bench.system.errors import InputError

Place = tuple[str | int, ...]  # keys, and positions in lists
Reader = Callable[[object], Any]  # raises ValueError

_MOST_SHOWN = 50
_HEADER = re.compile(r"""\s*(\[\[?)\s*([\w\-. "']+?)\s*\]\]?\s*(#.*)?$""")
_KEY = re.compile(r"""\s*([\w\-."']+)\s*=""")
_LINES_IN_A_VALUE = 500


class Validator:
    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._lines = text.split("\n")
        self._found: dict[tuple[Place, str], None] = {}

    def add(self, place: Place, message: str) -> None:
        self._found[place, message] = None

    @contextlib.contextmanager
    def at(self, place: Place) -> Iterator[None]:
        """Records an error that the block raises, and continues after the block."""
        try:
            yield
        except ValueError as error:
            self.add(place, str(error))
        except InputError as error:
            self.add(place, f"{error.cause} {error.remedy}")

    def table(self, place: Place, value: object, keys: Collection[str]) -> dict[str, Any]:
        """The entries whose keys are among `keys`, in any letter case and with hyphens or underscores."""
        if not isinstance(value, dict):
            self.add(place, "it must be a table.")
            return {}
        known = {}
        for spelled, entry in value.items():
            key = _plain(spelled)
            if key in known:
                self.add((*place, key), "it is given twice.")
            elif key in keys:
                known[key] = entry
            else:
                self.add((*place, key), f"unknown key. {suggestion(key, keys)}")
        return known

    def read(self, place: Place, table: Mapping[str, object], readers: Mapping[str, Reader]) -> dict[str, Any]:
        """The valid values among those that have a reader."""
        valid = {}
        for key in (key for key in table if key in readers):
            with self.at((*place, key)):
                valid[key] = readers[key](table[key])
        return valid

    def read_table(self, place: Place, value: object, readers: Mapping[str, Reader]) -> dict[str, Any]:
        return self.read(place, self.table(place, value, readers), readers)

    def raise_if_any(self) -> None:
        if not self._found:
            return
        shown = [(self._line_of(place), place, message) for place, message in list(self._found)[:_MOST_SHOWN]]
        lines = [
            f"{self._path}:{line}: {_spelled(place)}{': ' * bool(place)}{message}"
            for line, place, message in sorted(shown, key=lambda each: each[0])
        ]
        if len(lines) == 1:
            raise InputError(lines[0])
        first = f" The first {_MOST_SHOWN}:" if len(self._found) > _MOST_SHOWN else ""
        raise InputError(f"{self._path} has {len(self._found)} errors.{first}", "\n".join(lines))

    def _line_of(self, place: Place) -> int:
        depth = next(depth for depth in range(len(place), -1, -1) if place[:depth] in self._starts)
        start = self._starts[place[:depth]]
        rest = "\n".join(_plain(line).partition("#")[0] for line in self._lines[start : start + _LINES_IN_A_VALUE])
        at = 0
        # Inside an inline table or a list of them, the text is searched.
        for step in place[depth:]:
            pattern = r"\{" if isinstance(step, int) else rf"\b{re.escape(_plain(step))}\W?\s*="
            matches = list(re.compile(pattern).finditer(rest, at))[step if isinstance(step, int) else 0 :]
            at = matches[0].start() if matches else at
        return start + rest.count("\n", 0, at) + 1

    @functools.cached_property
    def _starts(self) -> dict[Place, int]:
        """Where each table and each key that begins a line is. tomllib keeps no positions."""
        starts: dict[Place, int] = {(): 0}
        lengths: Counter[Place] = Counter()
        table: Place = ()
        for number, line in enumerate(self._lines):
            if header := _HEADER.match(line[:500]):
                table = ()
                for key in (keys := _keys(header[2])):
                    table += (key,)
                    starts.setdefault(table, number)
                    lengths[table] += header[1] == "[[" and key is keys[-1]
                    table += (lengths[table] - 1,) if lengths[table] else ()
                starts.setdefault(table, number)
            elif assignment := _KEY.match(line):
                keys = _keys(assignment[1])
                for count in range(1, len(keys) + 1):
                    starts.setdefault((*table, *keys[:count]), number)
        return starts


def _plain(key: str) -> str:
    return key.lower().replace("-", "_")


def _keys(dotted: str) -> list[str]:
    return [_plain(key.strip(" \"'")) for key in dotted.split(".")]


def _spelled(place: Place) -> str:
    return ".".join(step for step in place if isinstance(step, str))
