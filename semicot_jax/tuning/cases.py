"""Random attention problems on which a fused kernel is compared with the plain path.

They have what a real run has: uneven lengths, pages in no order, empty slots, free pages, rows with
no chain, and padding. Each problem is a `Case`, which pairs a function `run(decoder, *arrays)` with
its arrays.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from semicot_jax.model.attention import KV
from semicot_jax.model.decoder import Decoder
from semicot_jax.model.sequences import Mask
from semicot_jax.sampling import attention, fused_attention
from semicot_jax.sampling.attention import Directory, Layout, Levels


class Size(NamedTuple):
    """The size of the problems.

    Attributes:
        rows: The number of rows that are decoded at once.
        lanes: The number of rows per question.
        prefix_pages: The number of pages in the prefix.
        most_pages: The most pages that a question, or a chain, can have.
        steps: The number of decode steps in one call.
        prefill_length: The number of tokens in a row for prefill.
        training_lengths: The lengths of rows for training. The first is timed, and the others are
            only compared.
    """

    rows: int
    lanes: int
    prefix_pages: int
    most_pages: int
    steps: int
    prefill_length: int
    training_lengths: tuple[int, ...]


TIMED = Size(
    rows=256,
    lanes=8,
    prefix_pages=16,
    most_pages=4,
    steps=16,
    prefill_length=1024,
    training_lengths=(2048, 5120),  # the second is long enough for its blocks to run in a loop
)
INTERPRETED = Size(
    rows=5,
    lanes=2,
    prefix_pages=2,
    most_pages=3,
    steps=1,
    prefill_length=256,
    training_lengths=(256,),
)

Case = tuple[Callable[..., Any], tuple[Any, ...]]


def _normal(decoder: Decoder, rng: np.random.Generator, *shape: int, scale: float = 1) -> Any:
    return (scale * rng.standard_normal(shape, np.float32)).astype(decoder.dtype)


def _queries(decoder: Decoder, rng: np.random.Generator, *lead: int) -> Any:
    heads, size = decoder.cache_heads, decoder.arch.head_size
    group = decoder.arch.num_heads // heads
    return _normal(decoder, rng, *lead, heads, group, size, scale=2 / size**0.5)


def _pair(decoder: Decoder, rng: np.random.Generator, *lead: int) -> KV:
    return KV(*_normal(decoder, rng, 2, *lead, decoder.arch.head_size))


def _layout(rng: np.random.Generator, size: Size, page: int) -> Layout:
    """Assigns random questions and chains to all rows but one. A third of the pages stay free."""
    rows, slot = size.rows, page // 2
    positions, shared = np.zeros((2, rows), np.int32)
    cached = np.full((rows, page), -1, np.int32)
    questions: list[tuple[np.ndarray, Any]] = []
    chains: list[tuple[np.ndarray, Any]] = []

    def fill(level: list[Any], readers: Any, start: Any, tokens: Any, skip: Any = 0) -> int:
        slots = np.pad(
            start + np.arange(tokens),
            (skip, -(skip + tokens) % page),
            "constant",
            constant_values=-1,
        )
        level += [(held, readers) for held in slots.reshape(-1, page)]
        return start + tokens

    active, most = rng.permutation(rows)[1:], size.most_pages * page
    for first in range(0, len(active), size.lanes):
        own = active[first : first + size.lanes]
        shared[own] = start = size.prefix_pages * page - rng.integers(page)
        readers = np.pad(own, (0, size.lanes - len(own)), constant_values=rows)
        prompt_end = fill(questions, readers, start, rng.integers(most))
        for row in own:
            skip = rng.integers(page)
            end = fill(chains, [row], prompt_end, rng.integers(most - page), skip)
            cached[row, : slot + 1], positions[row] = end + np.arange(slot + 1), end + slot

    def directory(level: list[Any], lanes: int) -> Directory:
        level = level + [(np.arange(page), [rows] * lanes)] * (1 + len(level) // 2)
        columns = zip(*(level[at] for at in rng.permutation(len(level))), strict=True)
        return Directory(*(np.array([column], np.int32) for column in columns))  # type: ignore

    arrays: Any = positions[None], shared[None], cached[None], np.int32(slot)
    return Layout(*arrays, directory(questions, size.lanes), directory(chains, 1))  # type: ignore


def decoding(decoder: Decoder, size: Size, window: int, seed: int = 0) -> Case:
    """Returns a problem that runs some decode steps, and gives the first step's attention output.

    The output of the row with no chain is zero.
    """
    rng, page, heads = np.random.default_rng(seed), decoder.platform.page, decoder.cache_heads
    layout = _layout(rng, size, page)
    counts = len(layout.questions.readers[0]), len(layout.chains.readers[0]), size.rows
    levels = Levels(
        _pair(decoder, rng, heads, size.prefix_pages * page),
        *(attention.as_pages(decoder, _pair(decoder, rng, n, heads, page)) for n in counts),
    )

    def run(decoder: Decoder, levels: Levels, layout: Any, q: Array, new: KV) -> Array:
        attend, active = attention.shared_attention, (layout.cached >= 0).any(-1)
        if decoder.kernels.decode:
            directories = [layout.questions, layout.chains]
            (prefix,), tables = fused_attention.prepare(
                decoder, [levels.prefix], directories, size.rows
            )
            attend, levels = fused_attention.shared_attention, levels._replace(prefix=prefix)
            layout = layout._replace(questions=tables[0], chains=tables[1])

        def step(state: tuple[Array, Any], _: None) -> tuple[tuple[Array, Any], Array]:
            queries, newest = state
            out, newest = attend(
                decoder, window, levels._replace(newest=newest), layout, queries, *new
            )
            out = jnp.where(active[..., None, None, None], out, 0).astype(q.dtype)
            return (q + out / 64, newest), out  # so that XLA cannot skip any step

        return jax.lax.scan(step, (q, levels.newest), length=size.steps)[1][0]

    new = _pair(decoder, rng, 1, size.rows, heads)
    return run, (levels, layout, _queries(decoder, rng, 1, size.rows), new)


def _sequences(decoder: Decoder, length: int, prefix: int, seed: int) -> tuple[Any, ...]:
    """Returns the mask's arrays, queries and KV of two rows, with three segments and padding."""
    rng, slots = np.random.default_rng(seed), np.arange(length, dtype=np.int32)
    ends = np.sort(rng.integers(1, length, (2, 1, 3), np.int32))
    segments = (slots[:, None] >= ends).sum(-1, np.int32)
    shared = np.maximum(0, prefix - 9 * segments)
    positions = shared + slots - np.where(slots[:, None] >= ends, ends, 0).max(-1)
    places = np.where(segments < 3, positions, -1), segments, shared
    kv = _pair(decoder, rng, 2, decoder.cache_heads, prefix + length)
    return places, _queries(decoder, rng, 2, length), kv


def _attend(decoder: Decoder, fused: bool, window: int, places: Any, q: Array, kv: KV) -> Array:
    out = decoder.attend_sequences(q, kv, Mask(*places, window=window), fused)  # type: ignore[misc]
    return jnp.where(places[0][..., None, None, None] >= 0, out, 0)


def prefill(decoder: Decoder, size: Size, window: int, seed: int = 0) -> Case:
    """Returns a problem that computes the attention of packed questions after a prefix."""

    def run(decoder: Decoder, *arrays: Any) -> Array:
        return _attend(decoder, decoder.kernels.prefill, window, *arrays)

    return run, _sequences(
        decoder, size.prefill_length, size.prefix_pages * decoder.platform.page, seed
    )


def training(decoder: Decoder, size: Size, window: int, seed: int = 0) -> Case:
    """Returns a problem that computes the attention of packed examples, and its gradients."""

    def run(decoder: Decoder, places: Any, q: Array, kv: KV) -> Any:
        fused = decoder.kernels.training
        out, pull = jax.vjp(lambda q, kv: _attend(decoder, fused, window, places, q, kv), q, kv)
        return out, pull(jnp.flip(q, 1))

    return run, _sequences(decoder, size.training_lengths[0], 0, seed)


CASES = {"decode": decoding, "prefill": prefill, "training": training}
