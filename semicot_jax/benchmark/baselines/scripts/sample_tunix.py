"""Times Tunix's own JAX sampler on its Llama model.

That sampler has no prompt sharing (Tunix leaves it to vLLM), so each chain prefills and stores its
own prompt. It gets a cache without a spare slot, no padding beyond the longest prompt, and logits
for the last prompt token alone. Only its two compiled programs are timed, none of its host work.
"""

import importlib.metadata
import json
import sys
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from tunix.generate import sampler as sampler_lib
from tunix.models.llama3 import model as llama
from tunix.models.llama3 import params


class LastLogits(nnx.Module):
    """Wraps Tunix's Llama to add `decode_only_last_token`, which the sampler can use."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def __call__(
        self,
        tokens: jax.Array,
        positions: jax.Array,
        cache: Any,
        attention_mask: jax.Array,
        decode_only_last_token: bool = True,
    ) -> tuple[jax.Array, Any]:
        x, cache = self.model(tokens, positions, cache, attention_mask, skip_lm_head=True)
        return self.model.compute_final_logits(x[:, -1:]), cache


class NoTokenizer:
    """A stub for the tokenizer that the sampler requires. Its stop token is never sampled."""

    def encode(self, text: str) -> list[int]:
        return []

    def decode(self, tokens: list[int]) -> str:
        return ""

    def eos_id(self) -> int:
        return -1

    def pad_id(self) -> int:
        return 0

    bos_id = pad_id


class Timed:
    """Wraps a jitted function, compiles it before the first call, and times each call."""

    def __init__(self, jitted: Any) -> None:
        self.jitted = jitted
        self.compiled: Any = None
        self.seconds = 0.0

    def __call__(self, *arrays: Any, **static: Any) -> Any:
        if self.compiled is None:
            self.compiled = self.jitted.lower(*arrays, **static).compile()
        static.pop("echo", None)  # the other keywords are empty inputs, which stay arguments
        jax.block_until_ready(arrays)
        start = time.perf_counter()
        result = jax.block_until_ready(self.compiled(*arrays, **static))
        self.seconds = time.perf_counter() - start
        return result


def read_config(folder: str) -> Any:
    """Returns Tunix's config for the Hugging Face Llama in `folder`."""
    config = json.loads(Path(folder, "config.json").read_text())
    if config["model_type"] != "llama" or config.get("attention_bias") or config.get("mlp_bias"):
        sys.exit("Tunix is timed on Llama models without biases only: use one, or leave it out")
    heads = config["num_attention_heads"]
    return llama.ModelConfig(
        num_layers=config["num_hidden_layers"],
        vocab_size=config["vocab_size"],
        embed_dim=config["hidden_size"],
        hidden_dim=config["intermediate_size"],
        num_heads=heads,
        head_dim=config.get("head_dim") or config["hidden_size"] // heads,
        num_kv_heads=config.get("num_key_value_heads") or heads,
        rope_theta=(config.get("rope_parameters") or config).get("rope_theta", 10_000),
        norm_eps=config["rms_norm_eps"],
        weight_tying=config.get("tie_word_embeddings", False),
    )


def load(work: dict[str, Any], config: Any) -> Any:
    dtype = jnp.dtype(work["dtype"])
    if not work["random_weights"]:
        return params.create_model_from_safe_tensors(work["folder"], config, dtype=dtype)
    graph, shapes = nnx.split(nnx.eval_shape(lambda: llama.Llama3(config, rngs=nnx.Rngs(0))))
    key = jax.random.key(0)
    weights = jax.tree.map(lambda x: 0.02 * jax.random.normal(key, x.shape, dtype), shapes)
    return nnx.merge(graph, weights)


def main() -> None:
    work = json.load(sys.stdin)
    config = read_config(work["folder"])
    width = max(map(len, work["prompts"]))
    cache = sampler_lib.CacheConfig(
        cache_size=width + work["new_tokens"],
        num_layers=config.num_layers,
        num_kv_heads=config.num_kv_heads,
        head_dim=config.head_dim,
    )
    sampler = sampler_lib.Sampler(LastLogits(load(work, config)), NoTokenizer(), cache)
    prefill = sampler._compiled_prefill_fn = Timed(sampler._compiled_prefill_fn)
    decode = sampler._compiled_decode_fn = Timed(sampler._compiled_decode_fn)
    tunix = importlib.metadata.version("google-tunix")
    for seed in range(work["repeats"]):
        output = sampler(
            prompt_token_ids=[row for row in work["prompts"] for _ in range(work["num_chains"])],
            max_generation_steps=work["new_tokens"],
            max_prompt_length=width,
            temperature=work["temperature"],
            top_p=1.0 if work["temperature"] else None,  # None is greedy; 1 skips the sort
            seed=seed,
        )
        record = {
            "prefill": prefill.seconds,
            "decode": decode.seconds,
            "chains": [chain.tolist() for chain in output.tokens],
            "version": f"tunix {tunix}, jax {jax.__version__}, {jax.default_backend()}",
        }
        print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main()
