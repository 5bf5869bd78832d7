"""The gate: accept a question whose chains agree on one answer."""

import collections
import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from semicot_jax.consensus.entropy import NO_CHAIN, answer_entropy, cluster_sizes

ROUNDING = 1e-6  # so that an entropy of exactly 0.5 passes a threshold of 0.5 in float32
_QUESTIONS = 64  # per call


class Reason(enum.IntEnum):
    ACCEPTED = 0
    NO_ANSWER = 1
    TIE = 2
    SINGLE_VOTE = 3
    HIGH_ENTROPY = 4
    UNDECIDED = 5  # it was stopped early, for another threshold


class Verdict(NamedTuple):
    entropy: Any
    majority_chain: Any  # the first chain of a largest cluster with an answer, or -1
    reason: Any


def gate(
    answer_ids: Int[Array, " K"], weights: Float[Array, " K"], max_entropy: Float[Array, ""]
) -> Verdict:
    votes = jnp.where(answer_ids >= 0, cluster_sizes(answer_ids, weights), 0)
    most, entropy = votes.max(), answer_entropy(answer_ids, weights)
    leading = answer_ids == answer_ids[votes.argmax()]
    tie = (~leading & (votes >= most * (1 - ROUNDING))).any()
    reason = jnp.select(
        [most == 0, tie, leading.sum() == 1, entropy > max_entropy + ROUNDING],
        [r.value for r in (Reason.NO_ANSWER, Reason.TIE, Reason.SINGLE_VOTE, Reason.HIGH_ENTROPY)],
        Reason.ACCEPTED.value,
    )
    return Verdict(entropy, jnp.where(most > 0, votes.argmax(), -1), reason)


_gate_many = jax.jit(jax.vmap(gate, in_axes=(0, 0, None)))


def gate_all(
    answer_ids: Sequence[Sequence[int]],
    max_entropy: float,
    weights: Sequence[Sequence[float]] | None = None,
) -> list[Verdict]:
    """Gates questions with any numbers of chains, compiling once per power of two of K."""
    by_width = collections.defaultdict(list)
    for index, ids in enumerate(answer_ids):
        by_width[max(8, 1 << (len(ids) - 1).bit_length())].append(index)
    verdicts = {}
    for width, indices in by_width.items():
        for start in range(0, len(indices), _QUESTIONS):
            block = np.full((_QUESTIONS, width), NO_CHAIN, np.int32)
            scales = np.ones((_QUESTIONS, width), np.float32)
            chunk = indices[start : start + _QUESTIONS]
            for row, index in enumerate(chunk):
                block[row, : len(answer_ids[index])] = answer_ids[index]
                if weights is not None:
                    scales[row, : len(weights[index])] = weights[index]
            columns = (each.tolist() for each in _gate_many(block, scales, np.float32(max_entropy)))
            for index, entropy, majority_chain, reason in zip(chunk, *columns, strict=False):
                verdicts[index] = Verdict(entropy, majority_chain, Reason(reason))
    return [verdicts[index] for index in range(len(answer_ids))]
