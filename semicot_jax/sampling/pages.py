"""`Pages`, which allocates the pages of one level of the KV cache.

Letters: A replicas, P pages per replica, X new pages per replica, B tokens per page, N KV heads, H
head size.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array

from semicot_jax.model.attention import KV
from semicot_jax.model.decoder import Decoder
from semicot_jax.runtime.mesh import BATCH, constrain, num_replicas, put
from semicot_jax.sampling.attention import Page, as_pages, paginate, take
from semicot_jax.sampling.decode import Paged

NO_OWNER = -1


def abstract_layers(decoder: Decoder, shape: tuple[int, ...], *spec: Any) -> list[KV]:
    """Returns each attention layer's abstract keys and values, with this shape and partition."""
    sharding = NamedSharding(decoder.mesh, PartitionSpec(*spec))
    array: Any = jax.ShapeDtypeStruct(shape, decoder.activation_dtype, sharding=sharding)
    return [KV(array, array)] * decoder.arch.attention_layers


def abstract_pages(decoder: Decoder, count: int) -> list[Page]:
    """Returns the abstract arrays of each attention layer, for `count` pages per replica."""
    shape = (decoder.cache_heads, decoder.platform.page, decoder.arch.head_size)
    layers = abstract_layers(decoder, (num_replicas(decoder.mesh) * count, *shape), BATCH, "model")
    if not layers:
        return []
    page = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=layers[0].keys.sharding),
        jax.eval_shape(functools.partial(as_pages, decoder), layers[0]),
    )
    return [page] * len(layers)


def zeros(layers: list[Any]) -> list[Any]:
    """Returns zeros on the devices, with the shapes, types and shardings of abstract arrays."""
    return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype, device=x.sharding), layers)


def _by_replica(x: Array, replicas: int) -> Array:
    return x.reshape(replicas, -1, *x.shape[1:])


@functools.partial(jax.jit, static_argnums=0)
def _pick(decoder: Decoder, layer: Page, picked: Array) -> Page:
    def one(x: Array) -> Array:
        return jax.lax.collapse(take(_by_replica(x, len(picked)), picked), 0, 2)

    return constrain(jax.tree.map(one, layer), decoder.mesh, BATCH, "model")


def picked_layers(decoder: Decoder, layers: list[Page], picked: np.ndarray) -> Iterator[Page]:
    """Yields a copy of the `picked` pages [A P] of each layer."""
    on_devices = put(picked.astype(np.int32), decoder.mesh, BATCH)
    return (_pick(decoder, layer, on_devices) for layer in layers)


def pick(decoder: Decoder, layers: list[Page], picked: np.ndarray) -> None:
    """Replaces each layer by its `picked` pages [A P], in turn, so that only one is held twice."""
    for index, layer in enumerate(picked_layers(decoder, layers, picked)):
        layers[index] = jax.block_until_ready(layer)


@functools.partial(jax.jit, static_argnums=0)
def from_prefill(decoder: Decoder, layer: KV) -> Page:
    """Turns what prefill computed [A N X*B H] into pages [A*X N B H]."""
    return constrain(paginate(decoder, layer), decoder.mesh, BATCH, "model")


@functools.partial(jax.jit, static_argnums=0, donate_argnames="layer")
def _store(decoder: Decoder, layer: Page, new: Page, places: Array) -> Page:
    store = jax.vmap(lambda old, new, places: old.at[places].set(new, mode="drop"))

    def one(old: Array, new: Array) -> Array:
        stored = store(_by_replica(old, len(places)), _by_replica(new, len(places)), places)
        return jax.lax.collapse(stored, 0, 2)

    return constrain(jax.tree.map(one, layer, new), decoder.mesh, BATCH, "model")


class Pages:
    """The pages of the questions or of the chains, with their keys and values on the devices.

    Attributes:
        layers: Each layer's keys and values.
        owners: The number of the question or chain that owns each page [A P], or `NO_OWNER` for a
            free page. The numbers are unique in the batch, and are kept on the host.
        positions: The position of the token in each slot [A P B], or -1 for an empty slot.
    """

    def __init__(self, decoder: Decoder, count: int) -> None:
        shape = (num_replicas(decoder.mesh), count)
        self.decoder, self.layers = decoder, zeros(abstract_pages(decoder, count))
        self.owners = np.full(shape, NO_OWNER)
        self.positions = np.full((*shape, decoder.platform.page), -1, np.int32)

    @property
    def count(self) -> int:
        """The number of pages per replica."""
        return self.owners.shape[1]

    @property
    def used(self) -> np.ndarray:
        """The number of pages that have an owner, on each replica."""
        return (self.owners != NO_OWNER).sum(1)

    def add(self, layers: Sequence[Page], owners: np.ndarray, positions: np.ndarray) -> None:
        """Copies in those of the pages [A*X ...] that have an owner [A X]. There must be room."""
        places = np.full(owners.shape, self.count, np.int32)
        for replica, wanted in enumerate(owners != NO_OWNER):
            free = np.flatnonzero(self.owners[replica] == NO_OWNER)[: wanted.sum()]
            places[replica, wanted] = free
            self.owners[replica, free] = owners[replica, wanted]
            self.positions[replica, free] = positions[replica, wanted]
        on_devices = put(places, self.decoder.mesh, BATCH)
        for index, new in enumerate(layers):
            self.layers[index] = _store(self.decoder, self.layers[index], new, on_devices)

    def release(self, owner: int) -> None:
        """Frees the pages of `owner`."""
        self.owners[self.owners == owner] = NO_OWNER

    def resize(self, count: int) -> None:
        """Grows or shrinks to `count` pages per replica, which must hold the pages in use."""
        if count == self.count:
            return
        order = np.argsort(self.owners == NO_OWNER, axis=1, kind="stable")
        picked = order[:, np.arange(count) % self.count]
        replica, before = np.arange(len(order))[:, None], self.count
        self.owners, self.positions = self.owners[replica, picked], self.positions[replica, picked]
        self.owners[:, before:] = NO_OWNER
        pick(self.decoder, self.layers, picked)

    def read_by(self, rows: np.ndarray, lanes: int) -> Paged:
        """Returns the pages with their directory, for the decode loop.

        Args:
            rows: The owner whose pages each row reads [A R].
            lanes: The most rows that read the pages of one owner.
        """
        order = np.argsort(rows, axis=None)
        owners = np.pad(rows.flat[order], (0, lanes), constant_values=NO_OWNER)
        places = np.searchsorted(owners[:-lanes], self.owners)[..., None] + np.arange(lanes)
        found = (owners[places] == self.owners[..., None]) & (owners[places] != NO_OWNER)
        count = rows.shape[1]
        readers = np.where(found, np.take(order, places, mode="clip") % count, count)
        directory = np.concatenate([self.positions, readers], -1, dtype=np.int32)
        return Paged(self.layers, put(directory, self.decoder.mesh, BATCH))
