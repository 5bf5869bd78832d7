"""What each step trains on: a pure function of the step, so that resuming needs no reader state.

Letters: M microbatches, R rows over all replicas, L tokens per row.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from semicot_jax.model.tokenizer import Tokenizer
from semicot_jax.records import Prompt


class Example(NamedTuple):
    tokens: np.ndarray
    prompt_length: int  # the tokens after it are learned


class Microbatches(NamedTuple):
    """Packed rows, [M R L] each. Padding has the segment 0 and the weight 0."""

    tokens: Any
    targets: Any
    positions: Any
    segments: Any
    weights: Any  # of each target in the step's loss, so that microbatches simply add up


def encode(tokenizer: Tokenizer, prompt: Prompt, completion: str) -> Example:
    """Tokenizes the parts apart, as sampling sees them: joined, a token could straddle them."""
    given = tokenizer.encode_prompt(prompt)
    end = tokenizer.end_token(chat=not isinstance(prompt, str))
    tokens = [*given, *tokenizer.encode_continuation(completion), end]
    return Example(np.array(tokens, np.int32), len(given))


@functools.lru_cache(maxsize=8)
def _epoch_order(seed: tuple[int, ...], epoch: int, size: int) -> np.ndarray:
    return np.random.default_rng([*seed, epoch]).permutation(size)


def take(
    questions: Sequence[Sequence[Example]], count: int, step: int, seed: tuple[int, ...]
) -> list[Example]:
    """The step's stretch of endless shuffled epochs. An epoch shows one chain of each question."""
    taken = []
    for position in range(step * count, (step + 1) * count):
        epoch, place = divmod(position, len(questions))
        chains = questions[_epoch_order(seed, epoch, len(questions))[place]]
        taken.append(chains[epoch % len(chains)])
    return taken


@dataclasses.dataclass(frozen=True)
class Mixture:
    """One round's examples, by question."""

    labeled: Sequence[Sequence[Example]]
    pseudo: Sequence[Sequence[Example]]
    pool_size: int  # unlabeled questions, accepted or not

    def pseudo_count(self, size: int, share: float) -> int:
        """Kept chains in a batch of `size`. Each kind that there is gets a place."""
        if self.pseudo and self.labeled:
            return min(max(1, round(size * share)), size - 1)
        return size if self.pseudo else 0

    def used(self, draws: int) -> float:
        """The share of all unlabeled questions that so many draws of kept chains reach."""
        return min(draws, len(self.pseudo)) / max(1, self.pool_size)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for chains in (*self.labeled, *self.pseudo):
            digest.update(b"".join(example.tokens.tobytes() for example in chains))
        return digest.hexdigest()

    @functools.cached_property
    def longest(self) -> int:
        return max(len(e.tokens) for chains in (*self.labeled, *self.pseudo) for e in chains)

    def batch(
        self, step: int, size: int, pseudo_share: float, pseudo_weight: float, seed: tuple[int, ...]
    ) -> list[tuple[Example, float]]:
        """Examples with their weight per token: mean labeled loss + weight × mean unlabeled loss.

        A rejected question counts as a loss of 0 in the second mean. It is never drawn; the
        accepted ones are scaled by their share instead.
        """
        pseudo, coverage = self.pseudo_count(size, pseudo_share), self.used(len(self.pseudo))
        parts = (
            (take(self.labeled, size - pseudo, step, (*seed, 0)), 1.0),
            (take(self.pseudo, pseudo, step, (*seed, 1)), pseudo_weight * coverage),
        )
        weighted = []
        for examples, weight in parts:
            learned = sum(len(example.tokens) - example.prompt_length for example in examples)
            weighted += [(example, weight / learned) for example in examples]
        return weighted


def pack(
    examples: Sequence[tuple[Example, float]], rows: int, length: int
) -> tuple[Microbatches, int]:
    """First-fit packing, longest first. Returns room for the worst case, and the M in use."""
    most = -(-len(examples) // rows) * rows
    batch = Microbatches(
        *(np.zeros((most, length), np.int32) for _ in range(4)),
        weights=np.zeros((most, length), np.float32),  # type: ignore[misc]
    )
    used = np.zeros(most, int)
    ordered = sorted(examples, key=lambda pair: -len(pair[0].tokens))
    for segment, ((tokens, prompt_length), weight) in enumerate(ordered, 1):
        size = len(tokens) - 1
        row = np.flatnonzero(used + size <= length)[0]
        span = row, slice(used[row], used[row] + size)
        batch.tokens[span], batch.targets[span] = tokens[:-1], tokens[1:]
        batch.positions[span], batch.segments[span] = np.arange(size), segment
        batch.weights[span] = weight * (np.arange(1, size + 1) >= prompt_length)
        used[row] += size
    shaped = Microbatches(*(array.reshape(-1, rows, length) for array in batch))
    return shaped, -(-int(np.count_nonzero(used)) // rows)
