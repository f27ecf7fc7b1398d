"""Whole arrays into the pieces that the devices hold, and back."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from xla_bench.hlo.shapes import Leaf
from xla_bench.hlo.text import HloText

from . import xla
from .compiling import is_partitioned
from .reading import ParsedModule
from .topology import Topology


@dataclasses.dataclass(frozen=True)
class Split:
    """How one argument or output is spread over a replica's partitions."""

    whole: Leaf
    piece: Leaf
    regions: list[tuple[slice, ...]] | None  # for each partition; None if each holds an array of the whole's shape
    independent: bool  # the partitions hold unrelated arrays, and no whole is known

    def pieces(self, value: np.ndarray, partitions: int) -> list[np.ndarray]:
        if self.regions is None:
            return [value] * partitions
        return [self._padded(value[region]) for region in self.regions]

    def join(self, on_devices: list[Any], partitions: int) -> np.ndarray:
        """Replicas, and partitions that form no whole, are stacked along a new first axis."""
        on_devices = [xla.to_host(piece) for piece in on_devices]
        if self.independent:
            return np.stack(on_devices)
        replicas = [self._whole(on_devices[at : at + partitions]) for at in range(0, len(on_devices), partitions)]
        return np.stack(replicas) if len(replicas) > 1 else replicas[0]

    def _whole(self, pieces: list[np.ndarray]) -> np.ndarray:
        if self.regions is None:
            return pieces[0]
        whole = np.empty(self.whole.dims, pieces[0].dtype)
        for region, piece in zip(self.regions, pieces, strict=True):
            whole[region] = piece[tuple(map(slice, whole[region].shape))]
        return whole

    def _padded(self, piece: np.ndarray) -> np.ndarray:
        """The last pieces of an uneven split come up short."""
        if piece.shape == self.piece.dims:
            return piece
        padded = np.zeros(self.piece.dims, piece.dtype)
        padded[tuple(map(slice, piece.shape))] = piece
        return padded


def splits_of(which: str, source: ParsedModule, optimized: HloText, shardings: Any, needed: Topology) -> list[Split]:
    """`which` is arguments or outputs. `optimized` has one device's shapes, and `shardings` an entry for each."""
    pairs = zip(getattr(source.structure, which), getattr(optimized, which), strict=True)
    independent = is_partitioned(source, needed)
    splits = []
    for position, (whole, piece) in enumerate(pairs):
        regions = None if whole.dims == piece.dims else _regions(shardings[position], piece, needed.partitions)
        splits.append(Split(whole, piece, regions, independent))
    return splits


def _regions(sharding: Any, piece: Leaf, partitions: int) -> list[tuple[slice, ...]]:
    grid, partition_at = xla.tiles_of(sharding)
    tile_of = {partition: np.unravel_index(index, grid) for index, partition in enumerate(partition_at)}
    # Axes of the grid beyond the array's rank hold copies.
    return [
        tuple(slice(at * size, (at + 1) * size) for at, size in zip(tile_of[partition], piece.dims, strict=False))
        for partition in range(partitions)
    ]
