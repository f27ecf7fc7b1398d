"""A Llama's sizes and types, and the weights that follow from them."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np

from xla_bench.models.architecture import Architecture

AXIS = "tensor"  # of the mesh

_TYPES = {"f32": jnp.float32, "bf16": jnp.bfloat16, "f16": jnp.float16, "int8": jnp.int8, "fp8": jnp.float8_e4m3fn}


@dataclasses.dataclass(frozen=True)
class Matrix:
    """A weight as [outputs, inputs]. Projections of one input are stacked, or XLA would join them on every step."""

    parts: tuple[tuple[str, int], ...]  # each one's name in a checkpoint, and its rows
    columns: int
    split: str  # rows or columns
    has_bias: bool = False
    block: int = 1  # rows that stay on one device together: an attention head

    def row_order(self, devices: int) -> np.ndarray:
        """For each row here, its row in the stacked parts. Each device's rows hold its share of every part."""
        shares, start = [], 0
        for _, count in self.parts:
            rows = np.arange(start, start + count, dtype=np.int32)
            start += count
            if self.split == "columns":
                return rows
            if count // self.block < devices:  # several devices hold the same key and value head
                rows = np.repeat(rows.reshape(-1, self.block), devices * self.block // count, axis=0).ravel()
            shares.append(np.pad(rows, (0, -len(rows) % devices), mode="edge").reshape(devices, -1))
        return np.concatenate(shares, axis=1).ravel()


@dataclasses.dataclass(frozen=True)
class Model(Architecture):
    dtype: str = "f32"
    quantize: str = "none"
    devices: int = 1
    platform: str = "cpu"

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Model:
        wavelengths = fields["rope_wavelengths"]
        return cls(**{**fields, "rope_wavelengths": wavelengths and tuple(wavelengths)})

    @property
    def activation_type(self) -> np.dtype[Any]:
        return np.dtype(_TYPES[self.dtype])

    @property
    def weight_type(self) -> np.dtype[Any]:
        return np.dtype(_TYPES[self.quantize if self.is_quantized else self.dtype])

    @property
    def is_quantized(self) -> bool:
        return self.quantize != "none"

    @property
    def local_kv_heads(self) -> int:
        return max(self.kv_heads // self.devices, 1)

    def cache_shape(self, batch: int, length: int) -> tuple[int, int, int, int]:
        """Of one layer's keys or values, on all the devices together."""
        return (batch, self.local_kv_heads * self.devices, length, self.head_size)

    def layout(self) -> dict[str, Any]:
        """The tree of weights, with a Matrix for each projection and a checkpoint's name for each norm."""
        tree = {
            "embedding": Matrix((("model.embed_tokens", self.vocabulary),), self.hidden, "rows"),
            "layers": [self._layer(f"model.layers.{number}") for number in range(self.layers)],
            "norm": "model.norm",
        }
        return tree if self.tied else {**tree, "head": Matrix((("lm_head", self.vocabulary),), self.hidden, "rows")}

    def _layer(self, name: str) -> dict[str, Matrix | str]:
        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        rows = zip("qkv", (queries, keys, keys), strict=True)
        qkv = tuple((f"{name}.self_attn.{letter}_proj", count) for letter, count in rows)
        gate_up = tuple((f"{name}.mlp.{part}_proj", self.intermediate) for part in ("gate", "up"))
        return {
            "attention_norm": f"{name}.input_layernorm",
            "qkv": Matrix(qkv, self.hidden, "rows", self.attention_bias, self.head_size),
            "out": Matrix(((f"{name}.self_attn.o_proj", self.hidden),), queries, "columns", self.attention_bias),
            "mlp_norm": f"{name}.post_attention_layernorm",
            "gate_up": Matrix(gate_up, self.hidden, "rows", self.mlp_bias),
            "down": Matrix(((f"{name}.mlp.down_proj", self.hidden),), self.intermediate, "columns", self.mlp_bias),
        }
