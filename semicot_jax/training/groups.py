"""Sums and means over runs of tokens, in memory that is about linear in the row's length.

A run is a stretch of neighboring tokens that agree in every given id, so the ids [7 7 0 8 0] make
four runs. `pack` lays out each group of chains, each segment of either view and each step of a
chain as one run. The id 0 marks padding and the gaps before shorter prompts. It makes many runs,
but no loss gives them weight.

In shapes, R is rows, L is tokens, and D is any further axes.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped


def total(values: Shaped[Array, "R L *D"], *ids: Int[Array, "R L"]) -> Float[Array, "R L *D"]:
    """Returns for each token the sum of `values` over its run, in float32.

    For example, the values [1 2 3 4] with the ids [7 7 8 7] give [3 3 3 4].
    """
    agrees = jnp.stack([each == jnp.roll(each, 1, axis=1) for each in ids]).all(0)
    follows = agrees.at[:, 0].set(False)
    precedes = jnp.roll(follows, -1, axis=1)
    sums = _running_sums(values.astype(jnp.float32), follows, 1)
    # A run's last token has the whole sum, which the backward scan copies to the others.
    return _running_sums(_masked(sums, ~precedes), precedes, -1)


def mean(
    values: Float[Array, "R L *D"], *ids: Int[Array, "R L"], where: Bool[Array, "R L"]
) -> Float[Array, "R L *D"]:
    """Returns for each token the mean over its run's tokens in `where`, or 0 if there are none."""
    sizes = jnp.maximum(total(where, *ids), 1)
    return total(_masked(values, where), *ids) / _like(sizes, values)


def _running_sums(
    values: Float[Array, "R L *D"], linked: Bool[Array, "R L"], direction: int
) -> Float[Array, "R L *D"]:
    """Returns cumulative sums along a row, which restart at each token that is not `linked`.

    A token is linked if it continues the one before it in `direction`, which is 1 or -1. This is
    the scan of Hillis and Steele (1986), in which every step doubles the reach of the sums. It adds
    in a fixed order, which a scatter on a GPU does not, and never subtracts. Unlike
    `associative_scan`, it compiles to one loop body at any length.
    """

    # Without the checkpoint, the gradient would keep each step's mask at the size of the values.
    @jax.checkpoint
    def double(carry: tuple[Array, Array], shift: Array) -> tuple[tuple[Array, Array], None]:
        sums, linked = carry
        sums += _masked(jnp.roll(sums, shift, axis=1), linked)
        return (sums, linked & jnp.roll(linked, shift, axis=1)), None

    shifts = direction * 2 ** jnp.arange((values.shape[1] - 1).bit_length())
    (sums, _), _ = jax.lax.scan(double, (values, linked), shifts)
    return sums


def _masked(values: Float[Array, "R L *D"], kept: Bool[Array, "R L"]) -> Float[Array, "R L *D"]:
    return jnp.where(_like(kept, values), values, 0)


def _like(array: Shaped[Array, "R L"], values: Float[Array, "R L *D"]) -> Shaped[Array, "R L ..."]:
    """Returns `array` with trailing axes added, so that it broadcasts against `values`."""
    return jnp.expand_dims(array, range(2, values.ndim))
