"""Arguments into, and outputs out of, the forms that hlo_runner_main uses."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from xla_bench.hlo.dataflow import Dataflow
from xla_bench.hlo.packing import pack
from xla_bench.hlo.shapes import Leaf, leaves_of
from xla_bench.hlo.text import HloText, read_module

from . import arguments, npz, xla
from .failure import Failure, Notice
from .placement import Split, splits_of
from .reading import ParsedModule
from .topology import Topology
from .uses import find_uses
from .values import dtype_of

# A shape, the true sizes of a dynamic one, and then the values up to the next shape.
_LITERAL_HEAD = re.compile(rb"([a-z][a-z0-9]*)\[([0-9,<=]*)\](?:\(([0-9,]*)\))? ")
_COMMENT_OR_NAN_PAYLOAD = re.compile(rb"/\*[^*]*\*/|\(0x[0-9a-f]+\)|token")
_PUNCTUATION_TO_SPACES = bytes.maketrans(b"{}(),", b"     ")


class Exchange:
    """`optimized_path` is the runner's own optimized module, which says how it split each array, if it split any."""

    def __init__(self, source: ParsedModule, needed: Topology) -> None:
        self._source = source
        self._needed = needed

    def random_input_warnings(self, mode: str) -> list[Notice]:
        module, splits = self._source.structure, self._splits("arguments", None)
        warnings = arguments.generate(module, splits, self._needed, mode, 0)[1]
        indexing = _unbounded_indices(module, mode) if "random" in mode else []
        if not (unbounded := [at for at in indexing if splits[at].whole.size > 1]):
            return warnings
        cause = "argument {} is used to index, and the runner's random values for it are likely to be out of range"
        message = f"{arguments.unrealistic(cause, unbounded, splits)}, or use --engine=embedded."
        others = [each for each in warnings if each["code"] != "unrepresentative_inputs"]
        return [*others, Notice(code="unrepresentative_inputs", message=message)]

    def write_arguments(self, path: str, label: str, optimized_path: str | None, folder: str) -> list[list[int]]:
        """Writes `module.pb`, and for each device a file of its arguments' elements. Returns one device's shapes."""
        splits = self._splits("arguments", optimized_path)
        if any(split.whole.is_token for split in splits):
            cause = f"{self._source.origin} takes a token, which hlo_runner_main's snapshots cannot hold."
            raise Failure("unsupported", cause, "Use --engine=embedded, or random inputs.")
        Path(folder, "module.pb").write_bytes(xla.hlo_to_proto(self._source.parsed))
        values = arguments.from_file(path, label, self._source.kept_arguments, splits, self._needed)
        for split, pieces in zip(splits, values, strict=True):
            for device, piece in enumerate(pieces):
                with Path(folder, f"device_{device}.bin").open("ab") as file:
                    file.write(pack(piece, split.piece.element).data)
        return [list(split.piece.dims) for split in splits]

    def save_outputs(self, literal_paths: list[list[str]], optimized_path: str | None, path: str) -> None:
        """`literal_paths` has each device's text files, in order."""
        splits = [split for split in self._splits("outputs", optimized_path) if not split.whole.is_token]
        readers = [
            (array for file in files for array in read_literals(Path(file).read_bytes())) for files in literal_paths
        ]

        def wholes() -> Iterator[tuple[np.ndarray, Leaf]]:
            for number, split in enumerate(splits):
                pieces = [piece for reader in readers if (piece := next(reader, None)) is not None]
                if len(pieces) != self._needed.devices or not all(_fits(piece, split.piece) for piece in pieces):
                    raise Failure("error", f"hlo_runner_main did not write output {number} ({split.piece}) in full.")
                yield split.join(pieces, self._needed.partitions), split.whole

        npz.save(path, wholes())

    def _splits(self, which: str, optimized_path: str | None) -> list[Split]:
        structure, shardings = self._source.structure, None
        if optimized_path:
            optimized = xla.hlo_from_proto(Path(optimized_path).read_bytes())
            structure = read_module(xla.print_hlo(optimized))
            stated = optimized.spmd_parameters_shardings if which == "arguments" else [optimized.spmd_output_sharding]
            shardings = [leaf for sharding in stated or () if sharding is not None for leaf in _flattened(sharding)]
        return splits_of(which, self._source, structure, shardings, self._needed)


def _unbounded_indices(module: HloText, mode: str) -> list[int]:
    """The runner's integers cover their type's range, unless a gather or a scatter takes them as they are."""
    indices = find_uses(module).indices
    positions = indices.guessed | {
        position for position, wanted in indices.wanted.items() if any(want.must_fit for want in wanted)
    }
    if indices.wanted and mode != "use_random_normal_inputs":
        flow = Dataflow(module)
        taken = (site.operand(len(site.instruction.operands) // 2) for site in flow.sites("gather", "scatter"))
        positions -= {flow.arguments[value] for value in taken if value in flow.arguments}
    return sorted(positions)


def read_literals(text: bytes) -> Iterator[np.ndarray]:
    """The arrays in what XLA's Literal::ToString prints."""
    heads: list[re.Match[bytes]] = []
    # A search for the bracket alone is many times faster than one for the whole head.
    at = text.find(b"[")
    while at >= 0:
        heads.append(_LITERAL_HEAD.search(text, max(at - 20, heads[-1].end() if heads else 0)) or _malformed())
        at = text.find(b"[", heads[-1].end())
    for head, end in zip(heads, [*(later.start() for later in heads[1:]), len(text)], strict=False):
        element, bounds, sizes = (group and group.decode() for group in head.groups())
        leaf = leaves_of(f"{element}[{sizes or bounds or ''}]")[0]
        yield _values(text[head.end() : end], leaf)


def _values(text: bytes, leaf: Leaf) -> np.ndarray:
    if leaf.element == "pred":
        text = text.replace(b"true", b"1").replace(b"false", b"0")
    numbers = _COMMENT_OR_NAN_PAYLOAD.sub(b"", text).translate(_PUNCTUATION_TO_SPACES)
    wide = {"s": np.int64, "u": np.uint64, "p": np.int64}.get(leaf.element[0], np.float64)
    try:
        flat = np.fromstring(numbers, wide, sep=" ") if leaf.size else np.zeros(0, wide)
        flat = flat.view(np.complex128) if leaf.element[0] == "c" else flat
        return flat.astype(dtype_of(leaf)).reshape(leaf.dims)
    except ValueError:
        _malformed()


def _malformed() -> NoReturn:
    raise Failure("error", "hlo_runner_main wrote an output that cannot be read.", "Check the free disk space.")


def _fits(piece: np.ndarray, leaf: Leaf) -> bool:
    return piece.dtype == dtype_of(leaf) and (leaf.dynamic or piece.shape == leaf.dims)


def _flattened(sharding: Any) -> list[Any]:
    return [leaf for inner in sharding.tuple_shardings for leaf in _flattened(inner)] or [sharding]
