"""What a batch needs of each device's memory, and the largest batch that fits."""

import dataclasses

import numpy as np

from semicot_jax.model.decoder import Decoder
from semicot_jax.sampling import shapes
from semicot_jax.sampling.shapes import Demand, Shape

FLOAT32_BYTES = 4
_USABLE = 0.75  # of free memory: working memory is an estimate, and growing pages fragment it


def token_bytes(decoder: Decoder) -> int:
    """Of one token's keys and values, on one device."""
    arch, heads = decoder.arch, decoder.cache_heads // decoder.mesh.shape["model"]
    return 2 * arch.num_layers * heads * arch.head_size * np.dtype(decoder.dtype).itemsize


def layer_bytes(decoder: Decoder, tokens: int, keys: int) -> int:
    """Working memory of one layer: float32 scores with their exponentials, and the MLP's."""
    arch = decoder.arch
    split = 3 * arch.num_heads * keys + 3 * arch.mlp_width
    return tokens * FLOAT32_BYTES * (split // decoder.mesh.shape["model"] + 4 * arch.width)


def largest_shape(decoder: Decoder, demand: Demand, most_rows: int) -> Shape:
    """The batch once every chain in it has run to the length limit, at its longest question."""
    shape = shapes.first_shape(demand, most_rows, decoder.platform)
    pages = shapes.pages_per_chain(demand.longest_chain, decoder.platform.page)
    prefill = max(shape.prefill, shapes.power_of_two(demand.longest_question))
    return dataclasses.replace(shape, prefill=prefill, chain_pages=shape.rows * pages)


def batch_bytes(decoder: Decoder, shape: Shape) -> dict[str, int]:
    page, token = decoder.platform.page, token_bytes(decoder)
    keys = page * (shape.question_pages * shape.lanes + shape.chain_pages) // shape.rows
    logits = 4 * shape.rows * decoder.arch.vocab_size * FLOAT32_BYTES
    return {
        "prompt cache": token * (shape.prefix + page * shape.question_pages),
        "completion cache": token * page * (shape.rows + shape.chain_pages),
        "working memory (estimate)": max(
            layer_bytes(decoder, shape.prefill, shape.prefix + shape.prefill)
            + token * shape.prefill,
            layer_bytes(decoder, shape.rows, shape.prefix + 2 * keys) + logits,
        ),
    }


def rows_that_fit(decoder: Decoder, demand: Demand, free_bytes: int) -> int:
    """The largest useful batch that cannot outgrow `free_bytes`; at least one row."""
    sizes = {shapes.bucket(n) for n in range(1, decoder.platform.most_rows + 1)}
    for rows in sorted(sizes, reverse=True):
        needed = sum(batch_bytes(decoder, largest_shape(decoder, demand, rows)).values())
        if needed <= _USABLE * free_bytes:
            return rows
    return 1
