"""Runs the recurrent layers of a model within the jitted prefill and decode programs.

Letters: A replicas, R rows and X states per replica, L tokens prefilled at once, E questions among
them, H value heads, V value size. As in the KV cache, A shares an axis with X.
"""

import math
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array, Float

from semicot_jax.model import delta_rule
from semicot_jax.model.decoder import Decoder
from semicot_jax.model.delta_rule import Handover, Inputs, State
from semicot_jax.runtime.mesh import BATCH, num_replicas
from semicot_jax.sampling.attention import Layout


def shardings(decoder: Decoder) -> Any:
    """Returns the shardings of one layer's states, whose channels and heads `model` may split."""
    rule, mesh = decoder.arch.delta_rule, decoder.mesh
    assert rule
    channels, heads = (
        None if size % mesh.shape["model"] else "model"
        for size in (rule.channels, rule.value_heads)
    )
    specs = PartitionSpec(BATCH, None, channels), *[PartitionSpec(BATCH, heads)] * 4
    return State._make(NamedSharding(mesh, spec) for spec in specs)


def abstract_states(decoder: Decoder, count: int) -> list[State]:
    """Returns the abstract states [A*X ...] of every recurrent layer, for `count` per replica."""
    if not (rule := decoder.arch.delta_rule):
        return []
    size = num_replicas(decoder.mesh) * count
    state = jax.tree.map(
        lambda x, sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
        jax.eval_shape(lambda: delta_rule.empty_state(rule, decoder.activation_dtype, size)),
        shardings(decoder),
    )
    return [state] * decoder.arch.recurrent_layers


def over_segments(
    decoder: Decoder, prefix: State, packed: Any, inputs: Inputs
) -> tuple[Float[Array, "A L H V"], State]:
    """Runs the segments of a `Packed`, and returns the state after each [A*E ...].

    A segment that comes after the prefix continues from its state [A ...].
    """
    rule = decoder.arch.delta_rule
    assert rule
    handover = Handover(prefix, packed.shared > 0, packed.ends)
    chunk = math.gcd(decoder.platform.page, delta_rule.CHUNK)  # each segment begins a page
    out, last = delta_rule.sequences(rule, inputs, packed.segments, handover, chunk)
    last = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), last)
    return out, jax.lax.with_sharding_constraint(last, shardings(decoder))


def over_rows(
    decoder: Decoder, state: State, layout: Layout, inputs: Inputs
) -> tuple[Float[Array, "A R H V"], State]:
    """Advances the states [A*R ...] of the live rows by their new tokens."""
    rule = decoder.arch.delta_rule
    assert rule
    tokens = Inputs._make(x if x is inputs.taps else jax.lax.collapse(x, 0, 2) for x in inputs)
    live = layout.live.ravel()
    out, state = delta_rule.step(rule, tokens, state, live, decoder.platform)
    state = jax.lax.with_sharding_constraint(state, shardings(decoder))
    return out.reshape(*layout.positions.shape, *out.shape[1:]), state
