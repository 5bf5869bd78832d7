"""Estimates the memory that a batch needs on each device, and finds the largest batch that fits."""

import bisect
import dataclasses
import functools
import math

from semicot_jax.model.decoder import Decoder
from semicot_jax.model.delta_rule import CHUNK
from semicot_jax.model.sequences import scores_at_once
from semicot_jax.runtime.memory import bytes_per_device
from semicot_jax.sampling import shapes
from semicot_jax.sampling.recurrence import abstract_states
from semicot_jax.sampling.shapes import Demand, Shape

FLOAT32_BYTES = 4
WORKING = "working memory (estimate)"
# The share of free memory to use. Working memory is an estimate, and adding pages fragments memory.
_USABLE = 0.75
# The shares of the length limit that the pages hold for each row: in a batch of the default size,
# and in any batch. A running chain is half done on average, so the second suffices for chains that
# all end at a quarter of the limit, and the first also if their lengths vary widely.
_USUAL_SHARE, _LEAST_SHARE = 1 / 4, 1 / 8


def token_bytes(decoder: Decoder) -> int:
    """Returns the bytes of one token's keys and values on one device."""
    arch, heads = decoder.arch, decoder.cache_heads // decoder.mesh.shape["model"]
    return 2 * arch.attention_layers * heads * arch.head_size * decoder.activation_bytes


@functools.cache
def state_bytes(decoder: Decoder) -> int:
    """Returns the bytes of one sequence's recurrent state, over all layers, on one device."""
    return bytes_per_device(abstract_states(decoder, 1))


def largest_shape(decoder: Decoder, demand: Demand, most_rows: int, free_bytes: int) -> Shape:
    """Returns the largest shape that a batch can grow to in `free_bytes`.

    It does so when it prefills the longest question, and its chains use all the pages that fit.
    The shape may not fit, since every row needs some pages.
    """
    least = _shape_with(decoder, demand, most_rows, _LEAST_SHARE)

    def needed(pages: int) -> int:
        return sum(batch_bytes(decoder, dataclasses.replace(least, chain_pages=pages)).values())

    # The plain attention's working memory grows with the pages too, so they are searched for.
    counts = range(least.chain_pages, least.most_chain_pages + 1)
    pages = counts[max(0, bisect.bisect_right(counts, _USABLE * free_bytes, key=needed) - 1)]
    if pages < counts[-1]:  # rounded, so that a similar amount of memory needs no new compilation
        pages = max(counts[0], pages - pages % max(1, shapes.power_of_two(pages) // 32))
    return dataclasses.replace(least, chain_pages=pages, most_chain_pages=pages)


def _shape_with(decoder: Decoder, demand: Demand, most_rows: int, share: float) -> Shape:
    """Returns a shape for the longest question, with pages for `share` of each row's limit."""
    shape = shapes.first_shape(demand, most_rows, decoder.platform)
    full, prefill = shape.most_chain_pages, shapes.power_of_two(demand.longest_question)
    pages = max(shape.chain_pages, full // shape.rows, math.ceil(full * share))
    pages = full if demand.endless else pages
    return dataclasses.replace(shape, prefill=max(shape.prefill, prefill), chain_pages=pages)


def _layer_bytes(decoder: Decoder, tokens: int, scores: int) -> int:
    """Estimates a layer's working memory, which the larger of its attention and its MLP sets.

    The attention holds `scores` scores per head, and their softmax weights.
    """
    arch, size = decoder.arch, decoder.activation_bytes
    attention = arch.num_heads * scores * (FLOAT32_BYTES + size)
    split = max(attention, 2 * tokens * arch.mlp_width * size) // decoder.mesh.shape["model"]
    # Each of a token's choices of an expert has its own input, hidden values and output.
    routed = arch.experts.active * 2 * (arch.width + arch.experts.width) if arch.experts else 0
    return split + tokens * (4 * arch.width + routed) * size


def _recurrence_bytes(decoder: Decoder, tokens: int) -> int:
    """Estimates the working memory of a recurrent layer's prefill, which is in float32."""
    if not (rule := decoder.arch.delta_rule):
        return 0
    # Each head has about eight arrays of keys and eight of values, and a memory for each chunk.
    chunks = rule.key_size * rule.value_size // math.gcd(decoder.platform.page, CHUNK)
    heads = shapes.ceil_div(rule.value_heads, decoder.mesh.shape["model"])
    each = 8 * (rule.key_size + rule.value_size) + chunks
    # XLA's GPU compiler makes room for the outputs of all layers' scans before the first runs.
    each += decoder.arch.recurrent_layers * rule.value_size
    return FLOAT32_BYTES * tokens * heads * each


def prefill_bytes(decoder: Decoder, shape: Shape) -> int:
    """Estimates the working memory of prefill, without the cache and states that it returns."""
    scores = scores_at_once(shape.prefill, shape.prefix + shape.prefill, decoder.platform)
    layer = _layer_bytes(decoder, shape.prefill, 0 if decoder.kernels.prefill else scores)
    carried = state_bytes(decoder) * shape.prefill_states  # by the scans, beside their results
    return max(layer, _recurrence_bytes(decoder, shape.prefill)) + carried


def decode_bytes(decoder: Decoder, shape: Shape, truncates: bool) -> int:
    """Estimates the working memory of decoding. Top-k and top-p need two copies of the logits."""
    arch, fused = decoder.arch, decoder.kernels.decode
    reads = shape.question_pages * shape.lanes + shape.chain_pages + shape.rows
    # Besides the scores, XLA keeps a part of each reader's query and partial output for each page.
    scores = shape.rows * shape.prefix + reads * (decoder.platform.page + arch.head_size // 8)
    logits = (1 + 2 * truncates) * shape.rows * arch.vocab_size * FLOAT32_BYTES
    paged_prefix = token_bytes(decoder) * shape.prefix * fused
    flags = shape.penalizes * shape.rows * arch.vocab_size
    layer = _layer_bytes(decoder, shape.rows, 0 if fused else scores)
    return paged_prefix + flags + max(logits, layer)


def batch_bytes(decoder: Decoder, shape: Shape, truncates: bool = True) -> dict[str, int]:
    """Returns the bytes that a batch of this shape needs on each device, by what they hold."""
    page, token = decoder.platform.page, token_bytes(decoder)
    prefill = prefill_bytes(decoder, shape) + 2 * token * shape.prefill  # as a row, and as pages
    state = state_bytes(decoder)
    prefill += state * shape.prefill_states
    states = {
        "prompt states": state * (1 + shape.question_states),
        "completion states": state * shape.rows,
    }
    return {
        "prompt cache": token * (shape.prefix + page * shape.question_pages),
        "completion cache": token * page * (shape.rows + shape.chain_pages),
        **(states if state else {}),
        WORKING: max(prefill, decode_bytes(decoder, shape, truncates)),
    }


def rows_that_fit(decoder: Decoder, demand: Demand, free_bytes: int) -> int:
    """Returns the default batch size: the largest useful one for `free_bytes`, and at least 1."""
    sizes = {shapes.bucket(n) for n in range(1, decoder.platform.most_rows + 1)}
    for rows in sorted(sizes, reverse=True):
        shape = _shape_with(decoder, demand, rows, _USUAL_SHARE)
        if sum(batch_bytes(decoder, shape).values()) <= _USABLE * free_bytes:
            return rows
    return 1
