"""Each argument's value on each device, from a file or generated."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from xla_bench.hlo.text import HloText

from .failure import Failure, Notice, listed
from .index_values import unrepresentative
from .npz import Inputs
from .placement import Split
from .topology import Topology
from .uses import find_uses
from .values import host_shape, make_value


def generate(
    module: HloText, splits: list[Split], needed: Topology, mode: str, seed: int
) -> tuple[Iterator[list[np.ndarray]], list[Notice]]:
    uses = find_uses(module)

    def on_devices(position: int, split: Split) -> list[np.ndarray]:
        # Devices that disagree on a trip count or a branch would wait for each other's collectives forever.
        is_shared = mode == "use_shared_random_inputs" or position in uses.loop_bounds | uses.branch_choices
        if mode == "use_device_id_as_input" or (split.independent and not is_shared):
            return [make_value(split.piece, position, uses, mode, seed, device) for device in range(needed.devices)]
        if is_shared:
            value = make_value(split.whole, position, uses, mode, seed, 0)
            return split.pieces(value, needed.partitions) * needed.replicas
        wholes = (make_value(split.whole, position, uses, mode, seed, replica) for replica in range(needed.replicas))
        return [piece for whole in wholes for piece in split.pieces(whole, needed.partitions)]

    generated = "depends on argument {}, whose value was generated"
    indexing = unrepresentative(module, uses.indices, is_random="random" in mode)
    causes = [
        ("data_dependent_loop", f"a loop's trip count {generated}", uses.loop_bounds),
        ("data_dependent_branch", f"which branch of a conditional runs {generated}", uses.branch_choices),
        *(("unrepresentative_inputs", "argument {} " + reason, positions) for reason, positions in indexing.items()),
    ]
    warnings = [Notice(code=code, message=f"{unrealistic(cause, at, splits)}.") for code, cause, at in causes if at]
    return (on_devices(position, split) for position, split in enumerate(splits)), warnings


def unrealistic(cause: str, positions: Iterable[int], splits: list[Split]) -> str:
    """A warning's text. The arguments are named where `cause` has {}."""
    named = listed([f"{at} ({splits[at].whole})" for at in sorted(positions)])
    return f"{cause.format(named)}, so the time may be far from the real one. Pass real arguments with --inputs"


def from_file(
    path: str, label: str, kept: Sequence[bool], splits: list[Split], needed: Topology
) -> Iterator[list[np.ndarray]]:
    inputs = Inputs(path, label, sum(not split.whole.is_token for split in splits), kept)
    number = 0
    for split in splits:
        if split.whole.is_token:
            yield [np.zeros(host_shape(split.whole), bool)] * needed.devices
        else:
            yield _spread(inputs.read(number, split.whole), inputs.describe(number), split, needed)
            number += 1


def _spread(value: np.ndarray, label: str, split: Split, needed: Topology) -> list[np.ndarray]:
    if value.shape == split.whole.dims:
        return split.pieces(value, needed.partitions) * needed.replicas
    if needed.replicas > 1 and value.shape == (needed.replicas, *split.whole.dims):
        return [piece for at in range(needed.replicas) for piece in split.pieces(value[at, ...], needed.partitions)]
    if needed.devices > 1 and value.shape == (needed.devices, *split.piece.dims):
        return [value[at, ...] for at in range(needed.devices)]
    stacked = f", or stack one {split.piece} for each of the {needed.devices} devices" if needed.devices > 1 else ""
    raise Failure(
        "input",
        f"{label} has the shape {list(value.shape)}, but the module takes {split.whole}.",
        f"Save the arguments in the module's order and shapes{stacked}.",
    )
