"""An xspace file as planes and lines. Events stay in the file's bytes until they are asked for."""

import contextlib
import dataclasses
import mmap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from xla_bench.system.errors import InputError
from xla_bench.system.files import read_input
from xla_bench.system.protos import text_of
from xla_bench.trace.arrays import Ints, joined
from xla_bench.trace.boundaries import split_line
from xla_bench.trace.decode import EventColumns, StatValue, decode_events, stat_values
from xla_bench.trace.foreign import damaged_error, refuse_foreign
from xla_bench.trace.schema import XSPACE
from xla_bench.trace.wire import DamagedError, Data, Wire

# Twice what protobuf can write as one message.
SIZE_LIMIT = 4 * 2**30
_LARGE_BYTES = 2**21
_PLANE_TAG, _LINE_TAG = 0x0A, 0x1A


@dataclasses.dataclass(frozen=True)
class Line:
    name: str
    display_name: str
    timestamp_ns: int
    starts: Ints  # where each event's length lies in the file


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
    data = _read_large(path) or read_input(path, SIZE_LIMIT)
    refuse_foreign(path, data)
    try:
        space = parse_xspace(data)
        if not (space.planes or space.errors or space.hostnames):
            raise InputError(f"{path} is not an xspace trace: it has no planes.", "Name a .xplane.pb file.")
        yield space
    except (DamagedError, DecodeError):
        raise damaged_error(path, data) from None


def _read_large(path: Path) -> Data | None:
    """A large plain trace, in huge pages: faulting in small ones takes longer than the reading itself."""
    with contextlib.suppress(OSError, AttributeError, ValueError):
        if _LARGE_BYTES <= (size := path.stat().st_size) <= SIZE_LIMIT:
            memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
            memory.madvise(mmap.MADV_HUGEPAGE)
            with path.open("rb") as stream:
                if stream.peek(1)[:1] == bytes([_PLANE_TAG]) and stream.readinto(memory) == size:
                    return memory
    return None


def parse_xspace(data: Data) -> XSpace:
    wire = Wire(data)
    planes, rest = wire.split(0, len(data), _PLANE_TAG)
    header = XSPACE.parse("SpaceHeader", rest)
    errors, warnings, hostnames = (
        list(map(text_of, texts)) for texts in (header.errors, header.warnings, header.hostnames)
    )
    return XSpace([_plane(wire, *bounds) for bounds in planes], errors, warnings, hostnames)


def _plane(wire: Wire, start: int, end: int) -> Plane:
    lines, rest = wire.split(start, end, _LINE_TAG)
    header = XSPACE.parse("PlaneHeader", rest)
    stat_names = {entry.key: text_of(entry.value.name) for entry in header.stat_metadata}
    return Plane(
        name=text_of(header.name),
        lines=[_line(wire, *bounds) for bounds in lines],
        stats=stat_values(header.stats, stat_names),
        stat_names=stat_names,
        raw_metadata={entry.key: entry.value for entry in header.event_metadata},
        wire=wire,
    )


def _line(wire: Wire, start: int, end: int) -> Line:
    starts, rest = split_line(wire, start, end)
    header = XSPACE.parse("LineHeader", rest)
    return Line(
        name=text_of(header.name),
        display_name=text_of(header.display_name or header.name),
        timestamp_ns=header.timestamp_ns,
        starts=starts,
    )
