"""The shapes that need no download."""

import re
from typing import Any

from xla_bench.models.architecture import Architecture

TINY = "tiny"


def _shape(layers: int, hidden: int, intermediate: int, heads: int, kv_heads: int, **family: Any) -> Architecture:
    return Architecture(layers, hidden, intermediate, heads, kv_heads, head_size=hidden // heads, **family)


_2 = {"vocabulary": 32_000, "max_positions": 4096, "rope_theta": 10_000.0}
_3 = {"vocabulary": 128_256, "max_positions": 8192, "rope_theta": 500_000.0}
_3_1 = {**_3, "max_positions": 131_072, "rope_factor": 8.0, "rope_wavelengths": (2048.0, 8192.0)}
_3_2 = {**_3_1, "rope_factor": 32.0, "tied": True}

SHAPES = {
    TINY: _shape(2, 256, 768, 8, 4, **{**_3_1, "vocabulary": 4096}),
    "llama-2-7b": _shape(32, 4096, 11_008, 32, 32, **_2),
    "llama-2-13b": _shape(40, 5120, 13_824, 40, 40, **_2),
    "llama-2-70b": _shape(80, 8192, 28_672, 64, 8, **_2),
    "llama-3-8b": _shape(32, 4096, 14_336, 32, 8, **_3),
    "llama-3-70b": _shape(80, 8192, 28_672, 64, 8, **_3),
    "llama-3.1-8b": _shape(32, 4096, 14_336, 32, 8, **_3_1),
    "llama-3.1-70b": _shape(80, 8192, 28_672, 64, 8, **_3_1),
    "llama-3.1-405b": _shape(126, 16_384, 53_248, 128, 8, **_3_1),
    "llama-3.2-1b": _shape(16, 2048, 8192, 32, 8, **_3_2),
    "llama-3.2-3b": _shape(28, 3072, 8192, 24, 8, **_3_2),
    "llama-3.3-70b": _shape(80, 8192, 28_672, 64, 8, **_3_1),
}


def short_name(name: str) -> str | None:
    """The key in SHAPES for a name as people write it: Llama3.1-8B, llama_2_7b."""
    key = re.sub(r"^llama-?", "llama-", name.lower().replace("_", "-"))
    return key if key in SHAPES else None


def shape_of_id(model_id: str) -> Architecture | None:
    """For Meta's own repositories. Another's model of the same name may differ, so its config is fetched."""
    found = re.fullmatch(r"meta-llama/(?:meta-)?(llama-[\d.]+-\d+b)(?:-instruct|-chat)?(?:-hf)?", model_id.lower())
    return SHAPES.get(found[1]) if found else None
