"""A case's memory and work, from its shape alone."""

import bisect
import dataclasses
import math

import msgspec

from xla_bench.hlo.shapes import bit_width
from xla_bench.models.architecture import Architecture
from xla_bench.workloads.llama.cases import MAX_LENGTH, LlamaCase

_QUERY_BLOCK = 1024  # as in models/attention.py
_LIVE_COPIES = 3  # of each large intermediate, in f32, allowed for in the scratch
_TILE_BYTES = 4_000_000  # the parts of weights and cache that a CPU widens to f32


@dataclasses.dataclass(frozen=True)
class Footprint:
    """Bytes on one device. Weights and cache are exact; the scratch is a generous estimate."""

    weights: int
    cache: int
    scratch: int

    @property
    def total(self) -> int:
        return self.weights + self.cache + self.scratch


def parameter_count(architecture: Architecture) -> int:
    return sum(map(math.prod, architecture.tensors().values()))


def footprint(case: LlamaCase) -> Footprint:
    whole, own = case.source.architecture, _one_device(case)
    width = bit_width(case.dtype) // 8
    weights = (2 * whole.layers + 1) * whole.hidden * width  # the norms
    weights += sum(_matrix_bytes(case, *matrix) for matrix in _layer_matrices(own)) * whole.layers
    weights += _matrix_bytes(case, own.vocabulary, own.hidden, False) * (1 if whole.tied else 2)
    cache = 2 * own.layers * case.batch * own.kv_heads * case.length * own.head_size * width
    scores = (min(case.length, _QUERY_BLOCK) if case.phase == "prefill" else case.batch) * own.heads * case.length
    activations = case.tokens * (2 * own.intermediate + 2 * own.hidden) + case.batch * own.vocabulary
    return Footprint(weights, cache, _TILE_BYTES + 4 * _LIVE_COPIES * (scores + activations))


def useful_flops(case: LlamaCase) -> int:
    """The multiply-adds that the model needs, on all devices: none for masked positions, padding or repeated heads."""
    model = case.source.architecture
    in_layers = model.layers * sum(rows * columns for rows, columns, _ in _layer_matrices(model))
    attended = case.length * (case.length + 1) // 2 if case.phase == "prefill" else case.batch * case.length
    attention = 2 * attended * model.layers * model.heads * model.head_size
    return 2 * (case.tokens * in_layers + attention + case.batch * model.vocabulary * model.hidden)


def needed_bytes(case: LlamaCase) -> int:
    """The least that all devices move: the weights once, but for a table that is only looked up, and the cache once."""
    own, size = _one_device(case), footprint(case)
    looked_up = 0 if own.tied else _matrix_bytes(case, own.vocabulary, own.hidden, False)
    return (size.weights - looked_up + size.cache) * case.devices


def largest_that_fits(case: LlamaCase, field: str, room: int) -> int:
    """The largest `batch` or `length` within `room` bytes on each device, or 0."""

    def total(size: int) -> int:
        return footprint(msgspec.structs.replace(case, **{field: size})).total

    return bisect.bisect_right(range(1, MAX_LENGTH + 1), room, key=total)


def _one_device(case: LlamaCase) -> Architecture:
    whole, devices = case.source.architecture, case.devices
    return dataclasses.replace(
        whole,
        heads=whole.heads // devices,
        kv_heads=max(whole.kv_heads // devices, 1),
        intermediate=whole.intermediate // devices,
        vocabulary=-(-whole.vocabulary // devices),
    )


def _layer_matrices(model: Architecture) -> list[tuple[int, int, bool]]:
    """Rows, columns, and whether there is a bias."""
    return [
        ((model.heads + 2 * model.kv_heads) * model.head_size, model.hidden, model.attention_bias),
        (model.hidden, model.heads * model.head_size, model.attention_bias),
        (2 * model.intermediate, model.hidden, model.mlp_bias),
        (model.hidden, model.intermediate, model.mlp_bias),
    ]


def _matrix_bytes(case: LlamaCase, rows: int, columns: int, has_bias: bool) -> int:
    width = bit_width(case.dtype) // 8
    row = columns * width if case.quantize == "none" else columns * bit_width(case.quantize) // 8 + 4  # with its scale
    return rows * (row + has_bias * width)
