"""The entropy gate, which accepts a question whose chains agree on one answer."""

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
_QUESTIONS = 64  # the number of questions in one call of the compiled gate


class Reason(enum.IntEnum):
    """Why the gate accepted or rejected a question."""

    ACCEPTED = 0
    NO_ANSWER = 1
    TIE = 2
    SINGLE_VOTE = 3
    HIGH_ENTROPY = 4
    UNDECIDED = 5  # the question was stopped early, under another threshold
    VETOED = 6  # a user's verifier refused every answer


class Verdict(NamedTuple):
    """The gate's result for one question.

    Attributes:
        entropy: The answer entropy.
        majority_chain: The first chain of a largest cluster that has an answer, or else -1.
        reason: The `Reason` for accepting or rejecting the question.
    """

    entropy: Any
    majority_chain: Any
    reason: Any


def gate(
    answer_ids: Int[Array, " K"], weights: Float[Array, " K"], max_entropy: Float[Array, ""]
) -> Verdict:
    """Returns the verdict on one question, given each chain's cluster id and vote weight.

    The question is accepted if one answer has the most weight, at least two chains give that
    answer, and the entropy is at most `max_entropy`.
    """
    votes = jnp.where(answer_ids >= 0, cluster_sizes(answer_ids, weights), 0)
    most, entropy = votes.max(), answer_entropy(answer_ids, weights)
    majority = answer_ids == answer_ids[votes.argmax()]
    tie = (~majority & (votes >= most * (1 - ROUNDING))).any()
    reason = jnp.select(
        [most == 0, tie, majority.sum() == 1, entropy > max_entropy + ROUNDING],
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
    """Returns the verdict on each question. The questions may differ in their number of chains.

    That number is padded to a power of two, so the gate compiles only once for each power. A chain
    with the weight 0 counts as if it had not been sampled.
    """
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
            block[scales == 0] = NO_CHAIN
            columns = (each.tolist() for each in _gate_many(block, scales, np.float32(max_entropy)))
            for index, entropy, majority_chain, reason in zip(chunk, *columns, strict=False):
                verdicts[index] = Verdict(entropy, majority_chain, Reason(reason))
    return [verdicts[index] for index in range(len(answer_ids))]
