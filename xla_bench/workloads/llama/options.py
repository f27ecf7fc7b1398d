"""What the user asks for, on the command line or in a suite file."""

from typing import Annotated, Literal

import msgspec

_Count = Annotated[int, msgspec.Meta(ge=1)]


class LlamaOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """None leaves a choice to us. No prompt lengths skip prefill, and no batch sizes skip decode."""

    model: str = "tiny"  # a built-in shape, a Hugging Face id or a folder
    dtype: Literal["f32", "bf16", "f16"] | None = None
    quantize: Literal["none", "int8", "fp8"] = "none"
    tensor_parallel: _Count | None = None
    random_weights: bool | None = None
    prompt_lengths: tuple[_Count, ...] | None = None
    batch_sizes: tuple[_Count, ...] | None = None
    context_lengths: tuple[_Count, ...] | None = None
    mix: str | None = None  # a file of prompt and answer lengths
