"""Chooses each step's examples, and packs them into microbatches.

A batch is a pure function of the step's number, so a resumed run needs no state of a data loader.
In shapes, M is microbatches, R is rows over all replicas, and L is the tokens of a row.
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

from semicot_jax.model.sequences import COMMON
from semicot_jax.training.examples import Example

ExampleGroup = tuple[Example, ...]  # chains that a loss compares, and that therefore share a row


class TokenAnnotations(NamedTuple):
    """What a loss other than the cross entropy may need to know about each position of a row.

    Each array has the shape of `Microbatches.tokens`, which is [R L] within a loss. All are 0 or
    False at padding.

    Attributes:
        weak_tokens: The input tokens (int32) of the weak view. Each chain is at the same positions
            as in `Microbatches.tokens`, but follows its prompt without augmentation.
        weak_positions: Each weak token's position (int32) within its example.
        weak_segments: The number (int32) of each weak token's example, as in the augmented view.
        learned: Whether the target is a token of a chain, which includes its end token.
        unlabeled: Whether the position belongs to a pseudo-labeled example, prompt included.
        values: The value (float32) that the filter gave the chain, wherever `learned` is true.
        groups: The number (int32), from 1, of the example's group, prompt included.
        answers: Whether the target is a token of the chain's final answer.
        steps: The number (int32), from 0, of the target's sentence or line within its chain.
    """

    weak_tokens: Any
    weak_positions: Any
    weak_segments: Any
    learned: Any
    unlabeled: Any
    values: Any
    groups: Any
    answers: Any
    steps: Any


class Microbatches(NamedTuple):
    """Examples that are packed into rows, several to a row.

    Each array has the shape [M R L] for a whole step. A loss sees one microbatch, of shape [R L].

    Attributes:
        tokens: The input tokens (int32), with the prompts of the augmented view.
        targets: The next token (int32) at each position.
        positions: Each token's position (int32) within its example.
        segments: The number (int32), from 1, of each token's example, or 0 at padding. A token
            attends only within its segment. Under the default loss alone, a row may hold once the
            tokens with which all its examples begin. They have the segment `COMMON`, which all see.
        weights: Each target's weight (float32) in the step's loss, or 0 at prompts and padding. The
            weights are normalized over the step, so the microbatches' losses simply add up.
        notes: The `TokenAnnotations`, or None unless `Loss.reads_notes` is set.
    """

    tokens: Any
    targets: Any
    positions: Any
    segments: Any
    weights: Any
    notes: Any = None


class WeightedGroup(NamedTuple):
    """A group in a step's batch, with the weight of each of its learned tokens."""

    group: ExampleGroup
    weight: float
    unlabeled: bool = False


@functools.lru_cache(maxsize=8)
def _epoch_order(seed: tuple[int, ...], epoch: int, size: int) -> np.ndarray:
    return np.random.default_rng([*seed, epoch]).permutation(size)


def take(
    questions: Sequence[Sequence[ExampleGroup]], count: int, step: int, seed: tuple[int, ...]
) -> list[ExampleGroup]:
    """Returns the `count` groups of a step, from an endless series of shuffled epochs.

    An epoch has one group of each question, and a question's groups take turns over the epochs.
    """
    taken = []
    for position in range(step * count, (step + 1) * count):
        epoch, place = divmod(position, len(questions))
        groups = questions[_epoch_order(seed, epoch, len(questions))[place]]
        taken.append(groups[epoch % len(groups)])
    return taken


@dataclasses.dataclass(frozen=True)
class Mixture:
    """The labeled and the pseudo-labeled examples of one round.

    Attributes:
        labeled: The groups of each labeled question.
        pseudo: The groups of each unlabeled question that has any.
        pool_size: The number of unlabeled questions, whether the filter kept them or not.
        margins: A margin for each token of the vocabulary, if the filter gives margins.
    """

    labeled: Sequence[Sequence[ExampleGroup]]
    pseudo: Sequence[Sequence[ExampleGroup]]
    pool_size: int
    margins: np.ndarray | None = None

    def pseudo_chains(self, size: int, share: float) -> int:
        """Returns the number of pseudo-labeled chains in a batch of `size` chains.

        If there are both labeled and pseudo-labeled chains, the batch has at least one of each.
        """
        if self.pseudo and self.labeled:
            return min(max(1, round(size * share)), size - 1)
        return size if self.pseudo else 0

    def pseudo_questions(self, size: int, share: float) -> int:
        """Returns the number of pseudo-labeled questions, one group each, in a batch of `size`."""
        return math.ceil(self.pseudo_chains(size, share) / self._group_size)

    def used(self, count: int) -> float:
        """Returns the share of the pool that is reached by taking `count` pseudo-labeled groups."""
        return min(count, len(self.pseudo)) / max(1, self.pool_size)

    def digest(self) -> str:
        """Returns a hash of the tokens of all examples."""
        digest = hashlib.sha256()
        for group in self._groups():
            digest.update(b"".join(example.tokens.tobytes() for example in group))
        return digest.hexdigest()

    @functools.cached_property
    def lengths(self) -> list[int]:
        """The distinct numbers of tokens that a row needs for one group, in ascending order."""
        return sorted({_span(group) + 1 for group in self._groups()})

    @functools.cached_property
    def _group_size(self) -> float:
        return statistics.fmean([len(groups[0]) for groups in self.pseudo] or [1])

    def _groups(self) -> Iterator[ExampleGroup]:
        return itertools.chain(*self.labeled, *self.pseudo)

    def batch(
        self, step: int, size: int, pseudo_share: float, pseudo_weight: float, seed: tuple[int, ...]
    ) -> list[WeightedGroup]:
        """Returns a step's groups, with the weight of their tokens.

        The weights make the loss the mean labeled loss + `pseudo_weight` × the mean unlabeled loss.
        A rejected question counts as a loss of 0 in the second mean. It is never in a batch, so the
        accepted questions are scaled by their share of the pool instead.
        """
        labeled = size - self.pseudo_chains(size, pseudo_share)
        pseudo, coverage = self.pseudo_questions(size, pseudo_share), self.used(len(self.pseudo))
        if self.labeled and not pseudo_weight:
            labeled, pseudo = size, 0
        parts = (
            (take(self.labeled, labeled, step, (*seed, 0)), 1.0, False),
            (take(self.pseudo, pseudo, step, (*seed, 1)), pseudo_weight * coverage, True),
        )
        weighted = []
        for groups, weight, unlabeled in parts:
            learned = sum(example.learned for group in groups for example in group)
            weighted += [WeightedGroup(group, weight / learned, unlabeled) for group in groups]
        return weighted


def _span(group: ExampleGroup) -> int:
    return sum(example.span for example in group)


def empty(shape: tuple[int, ...], with_notes: bool) -> Microbatches:
    """Returns microbatches of the given shape that hold only padding."""

    def zeros(*kinds: str) -> Iterator[np.ndarray]:
        return (np.zeros(shape, kind) for kind in kinds)

    batch = Microbatches(*zeros("i4", "i4", "i4", "i4", "f4"))
    notes = zeros("i4", "i4", "i4", "?", "?", "f4", "i4", "?", "i4")
    return batch._replace(notes=TokenAnnotations(*notes)) if with_notes else batch


def without_copies(groups: Sequence[WeightedGroup]) -> list[WeightedGroup]:
    """Returns each group once, with its copies' weights added. Few examples repeat in a batch."""
    merged: dict[int, WeightedGroup] = {}
    for each in groups:
        earlier = merged[id(each.group)].weight if id(each.group) in merged else 0
        merged[id(each.group)] = each._replace(weight=earlier + each.weight)
    return [*merged.values()]


def common_prefix(groups: Sequence[WeightedGroup]) -> int:
    """Returns the number of tokens with which all prompts begin, such as a system prompt's.

    A prompt's last token never counts, because it predicts the first token of its own chain.
    """
    examples = [example for each in groups for example in each.group]
    most = min(example.prompt_length for example in examples) - 1
    starts = np.stack([example.tokens[:most] for example in examples])
    return int(np.cumprod((starts == starts[0]).all(0)).sum())


def pack(
    groups: Sequence[WeightedGroup],
    shapes: Sequence[tuple[int, int]],
    common: int = 0,
    room: int = 0,
) -> list[tuple[Microbatches, int]]:
    """Packs groups into rows, the longest first, each in the first row that has room.

    Only a group that fits no shorter row begins a microbatch of long rows. Shorter groups then fill
    that microbatch, since its padding would take as long to compute.

    Args:
        groups: The groups of one step.
        shapes: The rows and the tokens per row of each kind of microbatch, the shortest rows first.
        common: The number of first tokens that a row holds only once, at most `common_prefix`.
            Examples with notes allow none.
        room: The number of groups to size the arrays for, if that is more than there are.

    Returns:
        For each shape, microbatches [M, rows, length] and how many of the M are in use. M allows
        for a row per group, so it does not depend on the groups' lengths.
    """
    packed, segments, with_notes = [], itertools.count(1), groups[0].group[0].notes is not None
    waiting = dict(enumerate(sorted(groups, key=lambda each: -_span(each.group)), 1))
    for (_, shorter), (rows, length) in reversed([*itertools.pairwise([(0, 0), *shapes])]):
        most = -(-max(room, len(groups)) // rows) * rows
        batch, filled, begun = empty((most, length), with_notes), np.full(most, common), 0
        for number, each in [*waiting.items()]:
            own = _span(each.group) - common * len(each.group)
            row = int(np.flatnonzero(filled + own <= length)[0])
            if row >= begun * rows and common + own <= shorter:
                continue
            begun = max(begun, row // rows + 1)
            for example in waiting.pop(number).group:
                filled[row] += example.span - common
                # Both views of an example end at the same position, so their chains line up.
                line = jax.tree.map(operator.itemgetter((row, slice(filled[row]))), batch)
                _place(line, example, each, next(segments), number, common)
        shaped = jax.tree.map(operator.methodcaller("reshape", -1, rows, length), batch)
        packed.append((shaped, begun))
    return packed[::-1]


def _place(
    line: Microbatches,
    example: Example,
    owner: WeightedGroup,
    segment: int,
    group: int,
    common: int,
) -> None:
    """Writes an example at the end of `line`, which is a view of the start of a row."""
    size, chain = len(example.tokens) - 1, slice(-example.learned, None)
    places = np.r_[:common, common - size : 0]
    line.tokens[places], line.targets[places] = example.tokens[:-1], example.tokens[1:]
    line.positions[places], line.segments[places] = np.arange(size), segment
    line.segments[:common] = COMMON
    line.weights[chain] = owner.weight * example.weight
    if own := example.notes:
        notes, weak = line.notes, [*own.weak_prompt, *example.tokens[example.prompt_length : -1]]
        notes.weak_tokens[-len(weak) :], notes.weak_segments[-len(weak) :] = weak, segment
        notes.weak_positions[-len(weak) :] = np.arange(len(weak))
        whole = slice(-example.span, None)
        notes.unlabeled[whole], notes.groups[whole] = owner.unlabeled, group
        notes.learned[chain], notes.values[chain] = True, own.value
        notes.answers[chain], notes.steps[chain] = own.answer, own.steps
