"""`Decoder`, whose pure functions embed tokens, run the layers and compute logits from weights.

Weights are `{"embed_tokens", "layers", "norm", "lm_head"?}`. For decoding, `layers` is a list with
a tree per layer, because a scan would copy the cache at each step. For training it is one tree
stacked on a leading axis and scanned, which compiles once and rematerializes.

Letters: B batch, L tokens, D width, V vocabulary.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from semicot_jax.model import delta_rule
from semicot_jax.model.architecture import Architecture, LayerKind
from semicot_jax.model.attention import KV
from semicot_jax.model.bits import all_but_weights, as_bits, from_bits
from semicot_jax.model.decoder_layer import Layer
from semicot_jax.model.experts import USAGE, Usage
from semicot_jax.model.kernels import Kernels, masked
from semicot_jax.model.layers import Norm, Rotation
from semicot_jax.model.products import multiply
from semicot_jax.model.sequences import Mask, attend_in_blocks
from semicot_jax.model.stacking import Weights, in_periods, period, unstack_layers
from semicot_jax.runtime import platforms
from semicot_jax.runtime.mesh import BATCH, constrain


def rotation(positions: Int[Array, "B L"], frequencies: Any) -> Rotation:
    """Returns the cosines and sines of the rotary position embedding at `positions`."""
    angles = positions[..., None] * jnp.asarray(frequencies, jnp.float32)
    # Without the barrier, XLA computes them again for every head.
    return jax.lax.optimization_barrier((jnp.cos(angles), jnp.sin(angles)))


def as_cache(keys: Float[Array, "B L N H"], values: Float[Array, "B L N H"]) -> KV:
    """Returns keys and values in the layout of the KV cache, [B N L H]."""
    return KV(keys.swapaxes(-2, -3), values.swapaxes(-2, -3))


@dataclasses.dataclass(frozen=True)
class Decoder:
    """A model without its weights. It holds everything that is static under `jit`.

    Attributes:
        arch: The model's sizes and features.
        mesh: The devices that it runs on.
        dtype: The type of the weights, and of the factors of their products.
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
    def activation_dtype(self) -> str:
        """The type of the activations and of the KV cache."""
        return "float32" if self.platform.float32_activations else self.dtype

    @property
    def activation_bytes(self) -> int:
        """The size of one number of `activation_dtype`."""
        return jnp.dtype(self.activation_dtype).itemsize

    @property
    def moves_bits(self) -> bool:
        """Whether bfloat16 weights are sliced as integers, which XLA:CPU does not convert."""
        return self.dtype != self.activation_dtype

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

        def mix(first: Any, *others: Array) -> tuple[Array, None]:
            if not (rule := arch.delta_rule) or others:
                return first, None
            return jnp.zeros((1, 1, rule.value_heads, rule.value_size)), None

        @functools.partial(jax.jit, static_argnums=0)
        def init_layer(kind: LayerKind, key: Array) -> Any:
            layer = Layer(arch, kind, arch.num_kv_heads, self.platform, self.mesh, self.kernels)
            return layer.init(key, x, rope, mix, jnp.ones((1, 1), bool))["params"]

        weights: Weights = {
            "layers": list(map(init_layer, arch.kinds, keys[2:])),
            "norm": Norm(arch).init(key, x)["params"],
        }
        tables = ("embed_tokens",) if arch.tied_embeddings else ("embed_tokens", "lm_head")
        for name, key in zip(tables, keys, strict=False):
            weights[name] = {"weight": 0.02 * jax.random.normal(key, (arch.vocab_size, arch.width))}
        return weights

    def embed(self, weights: Weights, tokens: Int[Array, "B L"]) -> Float[Array, "B L D"]:
        table = weights["embed_tokens"]["weight"]
        x = from_bits((as_bits(table) if self.moves_bits else table)[tokens])
        x = x.astype(self.activation_dtype)
        return (
            x * jnp.asarray(self.arch.width**0.5, self.dtype) if self.arch.scaled_embeddings else x
        )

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
        caches: Sequence[Any],
        context: Any,
        recurrence: Any = None,
        states: Sequence[Any] = (),
    ) -> tuple[Float[Array, "B L D"], list[Any], list[Any]]:
        """Runs unstacked layers. Returns the hidden states, and what the two functions kept.

        `attention(decoder, window, cache, context, q, k, v)` gets one of the `caches`, of which
        each attention layer has one. It returns its output and what it keeps of the new keys and
        values. `recurrence(decoder, state, context, inputs)` does the same for a recurrent layer.
        A negative position marks padding.
        """
        arch, x, real = self.arch, self.embed(weights, tokens), positions >= 0
        ropes = {f: rotation(positions, f) for f in dict.fromkeys(arch.rope_frequencies)}
        given, kept = (caches, states), list[list[Any]]([[], []])
        for params, kind, window, frequencies in zip(
            weights["layers"], arch.kinds, arch.windows, arch.rope_frequencies, strict=True
        ):
            own, mix = kept[kind.recurrent], recurrence if kind.recurrent else attention
            cache = given[kind.recurrent][len(own)]
            inputs = x, ropes[frequencies], real, cache, context
            x, new = _layer(self, kind, mix, window, params, *inputs)
            own.append(new)
        return x, kept[False], kept[True]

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
        inputs = weights, embeddings, positions, segments, segments >= 0
        return self.run_routed(*inputs, remat=remat, dropout=dropout, key=key)[0]

    def run_routed(
        self,
        weights: Weights,
        embeddings: Float[Array, "B L D"],
        positions: Int[Array, "B L"],
        segments: Int[Array, "B L"],
        real: Bool[Array, "B L"],
        *,
        remat: bool = False,
        dropout: float = 0.0,
        key: Array | None = None,
    ) -> tuple[Float[Array, "B L D"], Usage | None]:
        """Returns the result of `run_packed`, and how the `real` tokens used any experts.

        The usage is summed over the layers. The other tokens get no expert.
        """
        arch, kinds = self.arch, period(self.arch.kinds)

        def run_layer(place: int, x: Array, own: Weights, inputs: Any) -> tuple[Array, Any]:
            own = from_bits(own)
            # Sliced outside of this function, all the weights would be copied for the gradient.
            params = unstack_layers({"layers": own}, kinds)["layers"][place] if kinds[1:] else own
            kind, (window, frequencies, key) = kinds[place], (array[place] for array in inputs)
            mask = Mask(positions, segments, jnp.zeros_like(positions), window)

            def attention(q: Array, k: Array, v: Array) -> tuple[Array, None]:
                return self.attend_sequences(q, as_cache(k, v), mask, self.kernels.training), None

            def recur(inputs: delta_rule.Inputs) -> tuple[Array, Any]:
                assert arch.delta_rule
                return delta_rule.sequences(arch.delta_rule, inputs, segments)

            x, rope = constrain(x, self.mesh, BATCH), rotation(positions, frequencies)
            layer, mix = self._layer(kind, dropout), recur if kind.recurrent else attention
            (x, _), left = layer.apply(
                {"params": params}, x, rope, mix, real, rngs={"dropout": key}, mutable=USAGE
            )
            return x, left[USAGE]["mlp"]["router"] if kind.sparse else None

        run: Any = run_layer
        if remat:
            # Without `prevent_cse`, a period's layers could all be recomputed before any is used.
            run = jax.checkpoint(run, prevent_cse=len(kinds) > 1, static_argnums=(0,))
        elif self.moves_bits:
            run = jax.checkpoint(
                run, prevent_cse=False, static_argnums=(0,), policy=all_but_weights
            )

        def run_period(x: Array, each: tuple[Weights, Any]) -> tuple[Array, list[Usage]]:
            usages = []
            for place, kind in enumerate(kinds):
                x, usage = run(place, x, *each)
                usages += [usage] * kind.sparse
            return x, usages

        keys = jax.random.split(jax.random.key(0) if key is None else key, arch.num_layers)
        inputs = jnp.array(arch.windows), jnp.array(arch.rope_frequencies), keys
        periods = arch.num_layers // len(kinds)
        stacks = in_periods(weights["layers"], periods) if kinds[1:] else weights["layers"]
        stacks = as_bits(stacks) if self.moves_bits else stacks
        x, usages = jax.lax.scan(run_period, embeddings, (stacks, in_periods(inputs, periods)))
        return x, jax.tree.map(lambda *x: jnp.concatenate(x).sum(0), *usages) if usages else None

    def _layer(self, kind: LayerKind, dropout: float = 0.0) -> Layer:
        place = self.platform, self.mesh, self.kernels
        return Layer(self.arch, kind, self.cache_heads, *place, dropout)


# This is jitted so that equal layers are traced only once.
@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _layer(
    decoder: Decoder,
    kind: LayerKind,
    mix: Callable[..., tuple[Array, Any]],
    window: int,
    params: Any,
    x: Array,
    rope: Rotation,
    real: Array,
    cache: Any,
    context: Any,
) -> Any:
    bound = functools.partial(mix, decoder, *[window] * (not kind.recurrent), cache, context)
    return decoder._layer(kind).apply({"params": params}, x, rope, bound, real)
