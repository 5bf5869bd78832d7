"""`Decoder`, whose pure functions embed tokens, run the layers and compute logits from weights.

Weights are `{"embed_tokens", "layers", "norm", "lm_head"?}`. For decoding, `layers` is a list with
a tree per layer, because a scan would copy the cache at each step. For training it is one tree
stacked on a leading axis and scanned, which compiles once and rematerializes.

Letters: B batch, L tokens, D width, V vocabulary.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from semicot_jax.model.architecture import Architecture
from semicot_jax.model.attention import KV
from semicot_jax.model.kernels import Kernels, masked
from semicot_jax.model.layers import Layer, Norm, Rotation
from semicot_jax.model.products import multiply
from semicot_jax.model.sequences import Mask, attend_in_blocks
from semicot_jax.runtime import platforms
from semicot_jax.runtime.mesh import BATCH, constrain

Weights = dict[str, Any]


def rotation(positions: Int[Array, "B L"], frequencies: Any) -> Rotation:
    """Returns the cosines and sines of the rotary position embedding at `positions`."""
    angles = positions[..., None] * jnp.asarray(frequencies, jnp.float32)
    return jnp.cos(angles), jnp.sin(angles)


def as_cache(keys: Float[Array, "B L N H"], values: Float[Array, "B L N H"]) -> KV:
    """Returns keys and values in the layout of the KV cache, [B N L H]."""
    return KV(keys.swapaxes(-2, -3), values.swapaxes(-2, -3))


@dataclasses.dataclass(frozen=True)
class Decoder:
    """A model without its weights. It holds everything that is static under `jit`.

    Attributes:
        arch: The model's sizes and features.
        mesh: The devices that it runs on.
        dtype: The type of the activations and of the KV cache.
        platform: The platform whose layouts and sizes it uses. By default, it is that of the mesh.
        kernels: Which steps use fused attention.
    """

    arch: Architecture
    mesh: Mesh
    dtype: str
    platform: platforms.Platform = None  # type: ignore[assignment]
    kernels: Kernels = Kernels()

    def __post_init__(self) -> None:
        object.__setattr__(self, "platform", self.platform or platforms.of(self.mesh))

    @property
    def cache_heads(self) -> int:
        """The number of heads in the KV cache on this mesh."""
        return self.arch.cache_heads(self.mesh.shape["model"])

    @property
    def head(self) -> str:
        """The name of the weights that compute the logits."""
        return "embed_tokens" if self.arch.tied_embeddings else "lm_head"

    def init(self, key: Array) -> Weights:
        """Returns random float32 weights, with a tree per layer."""
        arch = self.arch
        x = jnp.zeros((1, 1, arch.width))
        rope = rotation(jnp.zeros((1, 1)), arch.rope_frequencies[0])
        keys = jax.random.split(key, arch.num_layers + 2)
        layer = Layer(arch, arch.num_kv_heads, self.platform)
        init_layer = jax.jit(lambda key: layer.init(key, x, rope, lambda q, k, v: (q, None)))
        weights: Weights = {
            "layers": [init_layer(key)["params"] for key in keys[2:]],
            "norm": Norm(arch).init(key, x)["params"],
        }
        tables = ("embed_tokens",) if arch.tied_embeddings else ("embed_tokens", "lm_head")
        for name, key in zip(tables, keys, strict=False):
            weights[name] = {"weight": 0.02 * jax.random.normal(key, (arch.vocab_size, arch.width))}
        return weights

    def embed(self, weights: Weights, tokens: Int[Array, "B L"]) -> Float[Array, "B L D"]:
        x = weights["embed_tokens"]["weight"][tokens].astype(self.dtype)
        return x * jnp.asarray(self.arch.width**0.5, self.dtype) if self.arch.gemma else x

    def logits(self, weights: Weights, hidden: Float[Array, "*B D"]) -> Float[Array, "*B V"]:
        """Returns the float32 logits for the last layer's output, after applying the final norm."""
        hidden = jnp.asarray(Norm(self.arch).apply({"params": weights["norm"]}, hidden))
        table = weights[self.head]["weight"]
        logits = multiply(hidden, table, self.platform, jnp.float32)
        cap = self.arch.logit_cap
        return cap * jnp.tanh(logits / cap) if cap else logits

    def attend_sequences(self, queries: Array, kv: KV, mask: Mask, fused: bool) -> Array:
        """Returns the attention of whole sequences [B L N G H], whose keys are `kv`'s last L."""
        kernel = masked.kernel_for(self.platform.name, self.kernels) if fused else None
        cap = self.arch.score_cap
        return attend_in_blocks(queries, kv, mask, cap, self.mesh, self.platform, kernel)

    def run_cached(
        self,
        weights: Weights,
        tokens: Int[Array, "B L"],
        positions: Int[Array, "B L"],
        attention: Callable[..., tuple[Array, Any]],
        caches: list[Any],
        context: Any,
    ) -> tuple[Float[Array, "B L D"], list[Any]]:
        """Runs unstacked layers. Returns the hidden states and what `attention` kept per layer.

        `attention(decoder, window, cache, context, q, k, v)` gets its layer's entry of `caches`,
        and returns its output and whatever it keeps of the new keys and values.
        """
        x = self.embed(weights, tokens)
        ropes = {f: rotation(positions, f) for f in dict.fromkeys(self.arch.rope_frequencies)}
        kept = []
        for params, window, frequencies, cache in zip(
            weights["layers"], self.arch.windows, self.arch.rope_frequencies, caches, strict=True
        ):
            x, new = _layer(self, attention, window, params, x, ropes[frequencies], cache, context)
            kept.append(new)
        return x, kept

    def run_packed(
        self,
        weights: Weights,
        embeddings: Float[Array, "B L D"],
        positions: Int[Array, "B L"],
        segments: Int[Array, "B L"],
        *,
        remat: bool = False,
        dropout: float = 0.0,
        key: Array | None = None,
    ) -> Float[Array, "B L D"]:
        """Runs stacked layers on packed sequences, in which a token sees only its own segment."""
        arch = self.arch
        layer = Layer(arch, self.cache_heads, self.platform, dropout)

        def step(x: Array, inputs: tuple[Any, Array, Array, Array]) -> tuple[Array, None]:
            params, window, frequencies, key = inputs
            mask = Mask(positions, segments, jnp.zeros_like(positions), window)

            def attention(q: Array, k: Array, v: Array) -> tuple[Array, None]:
                return self.attend_sequences(q, as_cache(k, v), mask, self.kernels.training), None

            x = constrain(x, self.mesh, BATCH)
            rope = rotation(positions, frequencies)
            out: Any = layer.apply({"params": params}, x, rope, attention, rngs={"dropout": key})
            return out

        keys = jax.random.split(jax.random.key(0) if key is None else key, arch.num_layers)
        windows, frequencies = jnp.array(arch.windows), jnp.array(arch.rope_frequencies)
        body = jax.checkpoint(step, prevent_cse=False) if remat else step
        return jax.lax.scan(body, embeddings, (weights["layers"], windows, frequencies, keys))[0]


# This is jitted so that equal layers are traced only once.
@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _layer(
    decoder: Decoder,
    attention: Callable[..., tuple[Array, Any]],
    window: int,
    params: Any,
    x: Array,
    rope: Rotation,
    cache: Any,
    context: Any,
) -> Any:
    bound = functools.partial(attention, decoder, window, cache, context)
    layer = Layer(decoder.arch, decoder.cache_heads, decoder.platform)
    return layer.apply({"params": params}, x, rope, bound)


def stack_layers(weights: Weights) -> Weights:
    """Returns the weights with their layers stacked on a leading axis, as training needs them."""
    return {**weights, "layers": jax.tree.map(lambda *xs: jnp.stack(xs), *weights["layers"])}


def unstack_layers(weights: Weights) -> Weights:
    """Returns the weights with a tree per layer, as decoding needs them."""
    leaves, structure = jax.tree.flatten(weights["layers"])
    layers = [
        jax.tree.unflatten(structure, layer)
        for layer in zip(*map(jnp.unstack, leaves), strict=True)
    ]
    return {**weights, "layers": layers}
