"""Which files of a folder to run: one for each module that XLA dumped, or else every file named like a module."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from xla_bench.system.errors import InputError
from xla_bench.system.files import read_input

MAX_MODULE_BYTES = 2_000_000_000  # protobuf's own limit

_DUMPED = re.compile(
    r"(?P<module>(?:\d+\.)?module_\d+\.(?P<name>.+?))\."
    r"(?P<stage>before_optimizations|(?:[\w.]*_)?after_optimizations)(?P<suffix>\.txt|\.hlo\.pb|\.hlo\.pbtxt)(\.gz)?"
)
_DUMP_COUNTER = re.compile(r"^(?:\d+\.)?module_\d+\.|^jax_ir\d+_")
_DUMP_STAGE = re.compile(r"\.(before_optimizations|(sm_[\w.]+?_|\w+_)?after_optimizations|snapshot\.\d+)$")
_MODULE_SUFFIXES = (".hlo", ".mlir", ".mlirbc", ".stablehlo", ".jaxexport", ".pb", ".pbtxt")
_SUFFIXES = re.compile(r"(?i)(\.(hlo|mlir|mlirbc|stablehlo|jaxexport|pb|pbtxt|txtpb|textproto|txt|log|md|gz))+$")


def name_for(path: Path) -> str:
    """Without its folder, its suffixes or a dump's counter, which change between two runs of the same thing."""
    return _DUMP_STAGE.sub("", _DUMP_COUNTER.sub("", _SUFFIXES.sub("", path.name))) or path.name


def is_dumped(path: Path) -> bool:
    """Whether XLA or jax named the file."""
    return bool(_DUMP_COUNTER.match(path.name))


def named_folder_of(file: Path, named: Collection[Path]) -> Path | None:
    """The folder among the `named` paths that brought in `file`. None for a file that was named itself."""
    return file.parent if file not in named and file.parent in named else None


def module_files(folder: Path) -> list[Path]:
    try:
        files = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}.", "Name a folder that you may read.") from None
    dumps: dict[str, dict[tuple[bool, str], Path]] = defaultdict(dict)
    for path in files:
        if dumped := _DUMPED.fullmatch(path.name):
            dumps[dumped["module"]][dumped["stage"] == "before_optimizations", dumped["suffix"]] = path
    chosen = [_best_form(forms) for forms in dumps.values()]
    chosen = chosen or [path for path in files if path.name.lower().removesuffix(".gz").endswith(_MODULE_SUFFIXES)]
    if not chosen:
        raise InputError(
            f"{folder} holds no HLO or StableHLO module.",
            f"Fill it with: XLA_FLAGS=--xla_dump_to={folder} python your_program.py",
        )
    return chosen


def _best_form(forms: dict[tuple[bool, str], Path]) -> Path:
    """Unoptimized runs on any backend. Text records the device counts, but only a proto keeps large constants."""
    unoptimized = any(is_unoptimized for is_unoptimized, _ in forms)
    text, proto = forms.get((unoptimized, ".txt")), forms.get((unoptimized, ".hlo.pb"))
    if text and not (proto and b"constant({...})" in read_input(text, MAX_MODULE_BYTES)):
        return text
    return proto or forms[unoptimized, ".hlo.pbtxt"]
