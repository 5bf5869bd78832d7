"""What each step trains on: a pure function of the step, so that resuming needs no reader state.

Letters: M microbatches, R rows over all replicas, L tokens per row.
"""

import dataclasses
import functools
import hashlib
import itertools
import math
import operator
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from semicot_jax.training.examples import Example

ExampleGroup = tuple[Example, ...]  # chains that a loss compares, and that therefore share a row


class TokenAnnotations(NamedTuple):
    """What a loss other than the cross entropy may ask about each token."""

    weak_tokens: Any  # the same chains in the same places, after their plain prompts
    weak_positions: Any
    weak_segments: Any
    learned: Any  # the target is a token of the chain
    unlabeled: Any
    values: Any  # from the gate
    groups: Any
    answers: Any  # the target is a token of the final answer
    steps: Any  # the number of the target's sentence or line


class Microbatches(NamedTuple):
    """Packed rows, [M R L] each. Padding has the segment 0 and the weight 0."""

    tokens: Any
    targets: Any
    positions: Any
    segments: Any
    weights: Any  # of each target in the step's loss, so that microbatches simply add up
    notes: Any = None


class Drawn(NamedTuple):
    group: ExampleGroup
    weight: float  # per token
    unlabeled: bool = False


@functools.lru_cache(maxsize=8)
def _epoch_order(seed: tuple[int, ...], epoch: int, size: int) -> np.ndarray:
    return np.random.default_rng([*seed, epoch]).permutation(size)


def take(
    questions: Sequence[Sequence[ExampleGroup]], count: int, step: int, seed: tuple[int, ...]
) -> list[ExampleGroup]:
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

    labeled: Sequence[Sequence[ExampleGroup]]
    pseudo: Sequence[Sequence[ExampleGroup]]
    pool_size: int  # unlabeled questions, accepted or not
    margins: np.ndarray | None = None  # per token of the vocabulary

    def pseudo_chains(self, size: int, share: float) -> int:
        """In a batch of `size`. Each kind that there is gets a place."""
        if self.pseudo and self.labeled:
            return min(max(1, round(size * share)), size - 1)
        return size if self.pseudo else 0

    def pseudo_questions(self, size: int, share: float) -> int:
        return math.ceil(self.pseudo_chains(size, share) / self._group_size)

    def used(self, draws: int) -> float:
        """The share of all unlabeled questions that so many draws of kept chains reach."""
        return min(draws, len(self.pseudo)) / max(1, self.pool_size)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for group in self._groups():
            digest.update(b"".join(example.tokens.tobytes() for example in group))
        return digest.hexdigest()

    @functools.cached_property
    def longest(self) -> int:
        return max(map(_span, self._groups())) + 1

    @functools.cached_property
    def _group_size(self) -> float:
        return statistics.fmean([len(groups[0]) for groups in self.pseudo] or [1])

    def _groups(self) -> Iterator[ExampleGroup]:
        return itertools.chain(*self.labeled, *self.pseudo)

    def batch(
        self, step: int, size: int, pseudo_share: float, pseudo_weight: float, seed: tuple[int, ...]
    ) -> list[Drawn]:
        """Weighted so that the loss is: mean labeled loss + weight × mean unlabeled loss.

        A rejected question counts as a loss of 0 in the second mean. It is never drawn; the
        accepted ones are scaled by their share instead.
        """
        labeled = size - self.pseudo_chains(size, pseudo_share)
        pseudo, coverage = self.pseudo_questions(size, pseudo_share), self.used(len(self.pseudo))
        if self.labeled and not pseudo_weight:
            labeled, pseudo = size, 0
        parts = (
            (take(self.labeled, labeled, step, (*seed, 0)), 1.0, False),
            (take(self.pseudo, pseudo, step, (*seed, 1)), pseudo_weight * coverage, True),
        )
        drawn = []
        for groups, weight, unlabeled in parts:
            learned = sum(example.learned for group in groups for example in group)
            drawn += [Drawn(group, weight / learned, unlabeled) for group in groups]
        return drawn


def _span(group: ExampleGroup) -> int:
    return sum(example.span for example in group)


def empty(shape: tuple[int, ...], with_notes: bool) -> Microbatches:
    def zeros(*kinds: str) -> Iterator[np.ndarray]:
        return (np.zeros(shape, kind) for kind in kinds)

    notes = (
        TokenAnnotations(*zeros("i4", "i4", "i4", "?", "?", "f4", "i4", "?", "i4"))
        if with_notes
        else None
    )
    return Microbatches(*zeros("i4", "i4", "i4", "i4", "f4"))._replace(notes=notes)


def pack(drawn: Sequence[Drawn], rows: int, length: int) -> tuple[Microbatches, int]:
    """First-fit packing, longest first. Returns room for the worst case, and the M in use."""
    most = -(-len(drawn) // rows) * rows
    batch, used = empty((most, length), drawn[0].group[0].notes is not None), np.zeros(most, int)
    segments = itertools.count(1)
    for number, each in enumerate(sorted(drawn, key=lambda each: -_span(each.group)), 1):
        row = np.flatnonzero(used + _span(each.group) <= length)[0]
        for example in each.group:
            used[row] += example.span
            # Views of the row up to the example's end, where both of its prompts' chains end too.
            line = jax.tree.map(operator.itemgetter((row, slice(used[row]))), batch)
            _place(line, example, each, next(segments), number)
    shaped = jax.tree.map(lambda array: array.reshape(-1, rows, length), batch)
    return shaped, -(-int(np.count_nonzero(used)) // rows)


def _place(line: Microbatches, example: Example, drawn: Drawn, segment: int, group: int) -> None:
    size, chain = len(example.tokens) - 1, slice(-example.learned, None)
    line.tokens[-size:], line.targets[-size:] = example.tokens[:-1], example.tokens[1:]
    line.positions[-size:], line.segments[-size:] = np.arange(size), segment
    line.weights[chain] = drawn.weight * example.weight
    if own := example.notes:
        notes, weak = line.notes, [*own.weak_prompt, *example.tokens[example.prompt_length : -1]]
        notes.weak_tokens[-len(weak) :], notes.weak_segments[-len(weak) :] = weak, segment
        notes.weak_positions[-len(weak) :] = np.arange(len(weak))
        whole = slice(-example.span, None)
        notes.unlabeled[whole], notes.groups[whole] = drawn.unlabeled, group
        notes.learned[chain], notes.values[chain] = True, own.value
        notes.answers[chain], notes.steps[chain] = own.answer, own.steps
