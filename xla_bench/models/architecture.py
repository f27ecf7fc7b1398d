"""A Llama's shape. The command's own process loads this too, so it imports only the standard library."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Architecture:
    layers: int
    hidden: int
    intermediate: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    max_positions: int
    rope_theta: float
    norm_epsilon: float = 1e-5
    rope_factor: float = 1.0  # by which the slow frequencies are stretched
    # Llama 3 stretches none below the first, and all above the second.
    rope_wavelengths: tuple[float, float] | None = None
    tied: bool = False
    attention_bias: bool = False
    mlp_bias: bool = False

    def splits_over(self, devices: int) -> bool:
        """Past one key and value head for each device, several devices hold the same one."""
        shares_kv_heads = self.kv_heads % devices == 0 or devices % self.kv_heads == 0
        return self.heads % devices == 0 and self.intermediate % devices == 0 and shares_kv_heads

    def device_counts(self) -> list[int]:
        return [count for count in range(1, self.heads + 1) if self.splits_over(count)]

    def tensors(self) -> dict[str, tuple[int, ...]]:
        """What a checkpoint holds, by name."""
        hidden, queries, keys = self.hidden, self.heads * self.head_size, self.kv_heads * self.head_size
        attention = {"q": (queries, hidden), "k": (keys, hidden), "v": (keys, hidden), "o": (hidden, queries)}
        mlp = {
            "gate": (self.intermediate, hidden),
            "up": (self.intermediate, hidden),
            "down": (hidden, self.intermediate),
        }
        layer: dict[str, tuple[int, ...]] = {f"{at}_layernorm.weight": (hidden,) for at in ("input", "post_attention")}
        for block, matrices, biased in (("self_attn", attention, self.attention_bias), ("mlp", mlp, self.mlp_bias)):
            layer |= {f"{block}.{name}_proj.weight": shape for name, shape in matrices.items()}
            layer |= {f"{block}.{name}_proj.bias": shape[:1] for name, shape in matrices.items() if biased}
        return {
            "model.embed_tokens.weight": (self.vocabulary, hidden),
            **{f"model.layers.{n}.{name}": shape for n in range(self.layers) for name, shape in layer.items()},
            "model.norm.weight": (hidden,),
            **({} if self.tied else {"lm_head.weight": (self.vocabulary, hidden)}),
        }
