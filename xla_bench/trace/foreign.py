"""Names a file that is not an xspace for what it is."""

import re
from pathlib import Path

from xla_bench.system.errors import InputError
from xla_bench.system.files import decode_text
from xla_bench.system.units import format_bytes
from xla_bench.trace.wire import CutShortError, DamagedError, Data, Wire

_NAME_A_TRACE = "Name a .xplane.pb file, or the log folder that the profiler wrote."
_RUN_IT = "To time a module and profile it: xla-bench run {path}"
_SIBLING = "Name the .xplane.pb file that the profiler wrote beside it, or their folder."
_MAGIC = (
    (b"PK\x03\x04", "a zip archive", "Unpack it, and name the .xplane.pb file or the folder."),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", "Unpack it; only gzip is read directly."),
    (b"\xfd7zXZ", "compressed with xz", "Unpack it; only gzip is read directly."),
    (b"BZh", "compressed with bzip2", "Unpack it; only gzip is read directly."),
    (b"ML\xefR", "a StableHLO module", _RUN_IT),
    (b"SQLite format 3", "an SQLite database, such as nsys and rocprof export", _NAME_A_TRACE),
    (b"NVIDIA Tegra Profiler", "an Nsight Systems report", _NAME_A_TRACE),
)
_TEXTS = (
    (r'\A\s*[\[{].*"(traceEvents|displayTimeUnit|ph)"', "a Chrome trace (trace.json)", _SIBLING),
    (r'\A\s*\{.*"schema_version"', "an xla-bench result", "Name its folder, or show it: xla-bench report {path}"),
    (r"^\s*(HloModule|ENTRY) ", "an HLO module", _RUN_IT),
    (r"^\s*(module\b.*\{|func\.func )", "a StableHLO module", _RUN_IT),
    (r"^\s*planes\s*:?\s*\{", "an xspace in protobuf's text form", "Name the binary .xplane.pb file."),
    (r"(?i)\A\s*<(!doctype|html)", "a web page", "Download the raw file, not the page that shows it."),
    (r"\A\s*[\[{]", "JSON", _NAME_A_TRACE),
    (r"", "text", _NAME_A_TRACE),
)


def refuse_foreign(path: Path, data: Data) -> None:
    if not data:
        raise InputError(f"{path} is empty.", "The profiler may have been killed before it wrote: record it again.")
    if found := _identify(path, data):
        raise InputError(f"{path} is {found[0]}, not an xspace trace.", found[1].format(path=path))


def damaged_error(path: Path, data: Data) -> InputError:
    if data[0] != 0x0A:
        return InputError(f"{path} is not an xspace trace.", _NAME_A_TRACE)
    try:
        Wire(data).split(0, len(data), 0x0A)
    except CutShortError as cut:
        if cut.needed_bytes < 2**32:
            return InputError(
                f"{path} is a truncated trace: it ends after {format_bytes(len(data))},"
                f" at least {format_bytes(cut.needed_bytes - len(data))} too soon.",
                "Copy it again, or record it again if the profiler was killed or the disk was full.",
            )
    except DamagedError:
        pass
    return InputError(
        f"{path} is a damaged xspace trace, or a protobuf of another kind.",
        "Copy it again as binary data, or record it again.",
    )


def _identify(path: Path, data: Data) -> tuple[str, str] | None:
    for magic, what, remedy in _MAGIC:
        if data[: len(magic)] == magic:
            return what, remedy
    if data[257:262] == b"ustar" and data[0] != 0x0A:
        return "a tar archive", "Unpack it, and name the .xplane.pb file or the folder."
    if ".tfevents." in path.name and data[0] != 0x0A:
        return "a TensorBoard event file", "Name its folder: the trace is under plugins/profile."
    head = decode_text(data[:4096])
    if not re.search(r"[\x00-\x08\x0e-\x1a]", head):
        return next((what, remedy) for pattern, what, remedy in _TEXTS if re.search(pattern, head, re.M | re.S))
    return ("an HLO proto", _RUN_IT) if _is_hlo_proto(Wire(data)) else None


def _is_hlo_proto(wire: Wire) -> bool:
    """A module opens with its name and its entry's, as text. HloProto and HloSnapshot wrap it in their first field."""
    start, end = 0, len(wire.data)
    try:
        for _ in range(3):
            tag, start, stop = wire.field(start, end)
            if tag != 0x0A:
                return False
            if re.fullmatch(rb"[\w.<>()-]+", wire.data[start : min(stop, start + 256)]):
                return wire.field(stop, end)[0] in (0x12, 0x1A)
            end = stop
    except DamagedError:
        pass
    return False
