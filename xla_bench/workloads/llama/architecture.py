"""Reads a Llama's shape from Hugging Face's config.json."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

from xla_bench.models.architecture import Architecture
from xla_bench.system.errors import InputError
from xla_bench.system.files import decode_text, read_input

MAX_CONFIG_BYTES = 1_000_000
MAX_LAYERS = 1_000
MAX_WIDTH = 10_000_000

_Size = Annotated[int, msgspec.Meta(ge=1, le=MAX_WIDTH)]
_Positive = Annotated[float, msgspec.Meta(gt=0)]


class _Rope(msgspec.Struct):
    rope_type: str | None = None
    type: str = "default"  # the same, in older files
    rope_theta: _Positive | None = None
    factor: _Positive | None = None
    low_freq_factor: _Positive | None = None
    high_freq_factor: _Positive | None = None
    original_max_position_embeddings: _Size | None = None
    partial_rotary_factor: float = 1.0


class _Config(msgspec.Struct):
    """The defaults are those of transformers' LlamaConfig."""

    num_hidden_layers: Annotated[int, msgspec.Meta(ge=1, le=MAX_LAYERS)]
    hidden_size: _Size
    intermediate_size: _Size
    num_attention_heads: _Size
    vocab_size: _Size
    num_key_value_heads: _Size | None = None
    head_dim: _Size | None = None
    max_position_embeddings: Annotated[int, msgspec.Meta(ge=1)] = 2048
    rms_norm_eps: _Positive = 1e-6
    rope_theta: _Positive = 10_000.0
    rope_scaling: _Rope | None = None
    rope_parameters: _Rope | None = None  # from transformers 5
    hidden_act: str = "silu"
    tie_word_embeddings: bool = False
    attention_bias: bool = False
    mlp_bias: bool = False


def read_architecture(path: Path) -> Architecture:
    text = decode_text(read_input(path, MAX_CONFIG_BYTES))
    try:
        fields = msgspec.json.decode(text, type=dict[str, Any])
        if fields.get("model_type", "llama") != "llama":
            raise _not_built(path, f"is of the type {fields['model_type']!r}, not 'llama'")
        config = msgspec.convert(fields, _Config, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not a Llama's config: {error}.", "Use the one that transformers saves.") from None
    heads = config.num_attention_heads
    kv_heads, head_size = config.num_key_value_heads or heads, config.head_dim or config.hidden_size // heads
    if heads % kv_heads or head_size % 2 or not head_size:
        raise _not_built(path, f"has {heads} heads of size {head_size} that share {kv_heads} key and value heads")
    if config.hidden_act not in ("silu", "swish"):
        raise _not_built(path, f"has the activation {config.hidden_act!r}, not 'silu'")
    rope = config.rope_scaling or config.rope_parameters or _Rope()
    factor, wavelengths = _rope_scaling(path, rope, config.max_position_embeddings)
    return Architecture(
        layers=config.num_hidden_layers,
        hidden=config.hidden_size,
        intermediate=config.intermediate_size,
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        vocabulary=config.vocab_size,
        max_positions=config.max_position_embeddings,
        norm_epsilon=config.rms_norm_eps,
        rope_theta=rope.rope_theta or config.rope_theta,
        rope_factor=factor,
        rope_wavelengths=wavelengths,
        tied=config.tie_word_embeddings,
        attention_bias=config.attention_bias,
        mlp_bias=config.mlp_bias,
    )


def _rope_scaling(path: Path, rope: _Rope, max_positions: int) -> tuple[float, tuple[float, float] | None]:
    kind = rope.rope_type or rope.type
    if rope.partial_rotary_factor != 1:
        raise _not_built(path, "rotates only a part of each head")
    # Dynamic scaling changes nothing within the positions that the model was made for.
    if kind in ("default", "dynamic"):
        return 1.0, None
    if kind == "linear" and rope.factor:
        return rope.factor, None
    low, high = rope.low_freq_factor, rope.high_freq_factor
    if kind == "llama3" and rope.factor and low and high and low < high:
        original = rope.original_max_position_embeddings or max_positions
        return rope.factor, (original / high, original / low)
    raise _not_built(path, f"scales its rotary embeddings by {kind!r}, not by 'linear' or 'llama3' with their factors")


def _not_built(path: Path, what: str) -> InputError:
    return InputError(f"the model in {path} {what}.", "Name a model of Llama's architecture.")
