"""`Architecture`, and the functions that read it from a transformers config or refuse that."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from semicot_jax.errors import UserError

FAMILIES = ("llama", "mistral", "qwen2", "qwen3", "gemma2", "gemma3_text")
ACTIVATIONS = ("silu", "gelu_pytorch_tanh", "gelu")
NO_WINDOW = 2**30


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The sizes and features of a decoder. It is hashable, to be a static argument of `jit`.

    Attributes:
        windows: Each layer's attention window in tokens, or `NO_WINDOW` for full attention.
        rope_frequencies: Each layer's frequencies of the rotary position embedding (RoPE).
        gemma: Whether the embeddings are scaled, norms are stored as their weight minus 1, and a
            norm follows each branch.
        score_cap: The soft cap on attention scores, if there is one.
        logit_cap: The soft cap on the output logits, if there is one.
    """

    vocab_size: int
    width: int
    mlp_width: int
    num_heads: int
    num_kv_heads: int
    head_size: int
    max_positions: int
    windows: tuple[int, ...]
    rope_frequencies: tuple[tuple[float, ...], ...]
    query_scale: float
    norm_eps: float
    activation: str
    tied_embeddings: bool
    qkv_bias: bool
    output_bias: bool
    mlp_bias: bool
    qk_norm: bool
    gemma: bool
    score_cap: float | None
    logit_cap: float | None

    @property
    def num_layers(self) -> int:
        return len(self.windows)

    @property
    def matrix_weights(self) -> int:
        """The number of weights that multiply each token, in the layers and the output head."""
        attention = 2 * (self.num_heads + self.num_kv_heads) * self.head_size
        return self.width * (self.num_layers * (attention + 3 * self.mlp_width) + self.vocab_size)

    def cache_heads(self, model_axis: int) -> int:
        """Returns the number of heads in the KV cache, for a model axis of `model_axis` devices.

        The model's KV heads are repeated until each of those devices has a whole number of them.
        """
        heads = math.lcm(self.num_kv_heads, model_axis)
        if self.num_heads % heads:
            fit = [n for n in range(1, self.num_heads + 1) if self.num_heads % n == 0]
            raise UserError(
                f"mesh.model={model_axis} does not divide the model's {self.num_heads} attention "
                f"heads. Choose one of {fit}."
            )
        return heads


def check_family(config: Mapping[str, Any]) -> None:
    """Raises a `UserError` if a raw `config.json` describes a model that is not supported."""
    family = config.get("model_type")
    if family not in (*FAMILIES, "gemma3"):
        raise UserError(f"The model type {family!r} is not supported. Use {', '.join(FAMILIES)}.")
    for name in config.get("architectures") or ():
        if not name.endswith(("ForCausalLM", "ForConditionalGeneration")):
            raise UserError(f"The architecture {name} is not supported: it does not write text.")
    features = ("quantization_config", "auto_map", "rope_interleaved", "per_layer_config")
    for feature in (*features, "use_bidirectional_attention"):
        if config.get(feature) or config.get("text_config", {}).get(feature):
            raise UserError(
                f"The model's config sets {feature}, which is not supported. Use the plain, "
                "unquantized release of the model."
            )


def from_config(config: Mapping[str, Any]) -> Architecture:
    """Returns the architecture for a transformers text config, as a dict with its defaults."""
    family = config["model_type"]
    gemma = family.startswith("gemma")
    activation = config["hidden_activation" if gemma else "hidden_act"]
    if activation not in ACTIVATIONS:
        raise UserError(f"The activation {activation!r} is not supported: only {ACTIVATIONS}.")
    if family == "gemma3_text" and config["attn_logit_softcapping"]:
        raise UserError("attn_logit_softcapping is not supported in a Gemma 3 config.")
    head_size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    kinds = _layer_kinds(config)
    rope = config["rope_parameters"]
    bias = family not in ("mistral", "qwen2") and config["attention_bias"]
    return Architecture(
        vocab_size=config["vocab_size"],
        width=config["hidden_size"],
        mlp_width=config["intermediate_size"],
        num_heads=config["num_attention_heads"],
        num_kv_heads=config["num_key_value_heads"],
        head_size=head_size,
        max_positions=config["max_position_embeddings"],
        windows=tuple(
            config["sliding_window"] if kind == "sliding_attention" else NO_WINDOW for kind in kinds
        ),
        rope_frequencies=tuple(_frequencies(rope.get(kind, rope), head_size) for kind in kinds),
        query_scale=(config["query_pre_attn_scalar"] if gemma else head_size) ** -0.5,
        norm_eps=config["rms_norm_eps"],
        activation=activation,
        tied_embeddings=config["tie_word_embeddings"],
        qkv_bias=bias or family == "qwen2",
        output_bias=bias,
        mlp_bias=family == "llama" and config["mlp_bias"],
        qk_norm=family in ("qwen3", "gemma3_text"),
        gemma=gemma,
        score_cap=config["attn_logit_softcapping"] if gemma else None,
        logit_cap=config["final_logit_softcapping"] if gemma else None,
    )


def _layer_kinds(config: Mapping[str, Any]) -> list[str]:
    family = config["model_type"]
    sliding = family == "mistral" and config["sliding_window"]
    kinds = ["sliding_attention" if sliding else "full_attention"] * config["num_hidden_layers"]
    if family in ("llama", "mistral") and (config.get("layer_types") or kinds) != kinds:
        raise UserError(f"layer_types is not supported in a {family} config.")
    kinds = config.get("layer_types") or kinds
    if unknown := set(kinds) - {"sliding_attention", "full_attention"}:
        raise UserError(f"The layer type {unknown.pop()!r} is not supported.")
    return kinds


def _frequencies(rope: Mapping[str, Any], head_size: int) -> tuple[float, ...]:
    """Returns a layer's RoPE frequencies, after any scaling that its config asks for."""
    if rope.get("partial_rotary_factor", 1) != 1:
        raise UserError("The model's config sets partial_rotary_factor, which is not supported.")
    frequencies = rope["rope_theta"] ** -(np.arange(0, head_size, 2) / head_size)
    kind = rope["rope_type"]
    if kind == "linear":
        frequencies /= rope["factor"]
    elif kind == "llama3":
        # Low frequencies are divided by `factor`, high ones are kept, and the rest are blended.
        turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        kept = np.clip((turns - low) / (high - low), 0, 1)
        frequencies *= kept + (1 - kept) / rope["factor"]
    elif kind != "default":
        raise UserError(
            f"The rope scaling {kind!r} is not supported: only linear and llama3 are. Use a "
            "release of the model without it."
        )
    return tuple(frequencies.tolist())
