"""An xspace file as planes and lines. Events stay in the file's bytes until they are asked for."""

import contextlib
import dataclasses
import functools
import itertools
import mmap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from xla_bench.system.errors import InputError
from xla_bench.system.files import read_input
from xla_bench.system.protos import text_of
from xla_bench.trace.arrays import Ints, joined
from xla_bench.trace.boundaries import EVENT_TAG, EventFinder
from xla_bench.trace.decode import EventColumns, StatValue, decode_events, stat_values
from xla_bench.trace.foreign import damaged_error, refuse_foreign
from xla_bench.trace.schema import XSPACE
from xla_bench.trace.wire import DamagedError, Data, Wire

# Twice what protobuf can write as one message.
SIZE_LIMIT = 4 * 2**30
_LARGE_BYTES = 2**21
_PLANE_TAG, _NAME_TAG, _LINE_TAG = 0x0A, 0x12, 0x1A


class Line:
    """Only its name is read until more is asked for, because many lines are derived from others and never needed."""

    def __init__(self, finder: EventFinder, start: int, end: int) -> None:
        self._finder, self._start, self._end = finder, start, end

    @functools.cached_property
    def name(self) -> str:
        fields = self._finder.wire.fields(self._start, self._end, self._end)
        leading = itertools.takewhile(lambda field: field[0] != EVENT_TAG, fields)
        names = [self._finder.wire.data[start:stop] for tag, start, stop in leading if tag == _NAME_TAG]
        return text_of(names[-1] if names else self._header.name)

    @property
    def display_name(self) -> str:
        return text_of(self._header.display_name) or self.name

    @property
    def timestamp_ns(self) -> int:
        return int(self._header.timestamp_ns)

    @property
    def starts(self) -> Ints:
        """Where each event's length lies in the file."""
        return self._parts[0]

    @functools.cached_property
    def _header(self) -> Any:
        return XSPACE.parse("LineHeader", self._parts[1])

    @functools.cached_property
    def _parts(self) -> tuple[Ints, bytes]:
        return self._finder.split_line(self._start, self._end)


@dataclasses.dataclass(frozen=True)
class EventMetadata:
    name: str
    display_name: str
    stats: dict[str, StatValue]


@dataclasses.dataclass(frozen=True)
class Plane:
    name: str
    lines: list[Line]
    stats: dict[str, StatValue]
    stat_names: dict[int, str]
    raw_metadata: dict[int, Any]
    wire: Wire

    def metadata(self, key: int) -> EventMetadata:
        if (raw := self.raw_metadata.get(key)) is None:
            return EventMetadata(f"(event {key})", "", {})
        stats = stat_values(raw.stats, self.stat_names)
        return EventMetadata(text_of(raw.name), text_of(raw.display_name), stats)

    def events(self, lines: Sequence[Line], labels: Sequence[str] = (), numbers: Sequence[str] = ()) -> EventColumns:
        """The events of `lines`, one line after another."""
        return decode_events(self.wire, joined([line.starts for line in lines]), self.stat_names, labels, numbers)


@dataclasses.dataclass(frozen=True)
class XSpace:
    planes: list[Plane]
    errors: list[str]
    warnings: list[str]
    hostnames: list[str]

    def plane(self, name: str) -> Plane | None:
        return next((plane for plane in self.planes if plane.name == name), None)


@contextlib.contextmanager
def open_xspace(path: Path) -> Iterator[XSpace]:
    """Damage that shows only when the block decodes events is reported as that of the file too."""
    data = _map_large(path) or read_input(path, SIZE_LIMIT)
    refuse_foreign(path, data)
    try:
        space = parse_xspace(data)
        if not (space.planes or space.errors or space.hostnames):
            raise InputError(f"{path} is not an xspace trace: it has no planes.", "Name a .xplane.pb file.")
        yield space
    except (DamagedError, DecodeError):
        raise damaged_error(path, data) from None


def _map_large(path: Path) -> Data | None:
    """A large plain trace is mapped, which spares copying it."""
    with contextlib.suppress(OSError, ValueError):
        if _LARGE_BYTES <= path.stat().st_size <= SIZE_LIMIT:
            with path.open("rb") as stream:
                if stream.read(1) == bytes([_PLANE_TAG]):
                    return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    return None


def parse_xspace(data: Data) -> XSpace:
    finder = EventFinder(Wire(data))
    planes, rest = finder.wire.split(0, len(data), _PLANE_TAG)
    header = XSPACE.parse("SpaceHeader", rest)
    errors, warnings, hostnames = (
        list(map(text_of, texts)) for texts in (header.errors, header.warnings, header.hostnames)
    )
    return XSpace([_plane(finder, *bounds) for bounds in planes], errors, warnings, hostnames)


def _plane(finder: EventFinder, start: int, end: int) -> Plane:
    lines, rest = finder.wire.split(start, end, _LINE_TAG)
    header = XSPACE.parse("PlaneHeader", rest)
    stat_names = {entry.key: text_of(entry.value.name) for entry in header.stat_metadata}
    return Plane(
        name=text_of(header.name),
        lines=[Line(finder, *bounds) for bounds in lines],
        stats=stat_values(header.stats, stat_names),
        stat_names=stat_names,
        raw_metadata={entry.key: entry.value for entry in header.event_metadata},
        wire=finder.wire,
    )
