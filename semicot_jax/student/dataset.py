"""Holds what a student learns from, and tokenizes a round's examples for the trainer."""

import collections
import dataclasses
import functools
import random
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from semicot_jax.answers import prompts
from semicot_jax.answers.thoughts import as_thought, without_thought
from semicot_jax.generation.generator import Generator
from semicot_jax.labeling.written import has_chain, to_learn
from semicot_jax.methods import Context, Group, PseudoLabels
from semicot_jax.methods.duration import Examples, sized
from semicot_jax.methods.method import Method
from semicot_jax.methods.pseudo_labels import SecondAnswer, no_answer
from semicot_jax.records import Question, TrainingExample
from semicot_jax.training.batches import ExampleGroup, Mixture
from semicot_jax.training.examples import Example, annotated, encode, without_end


@dataclasses.dataclass(frozen=True)
class TrainingData:
    """The examples and questions of one student.

    Attributes:
        labeled: The labeled worked examples.
        validation: The questions that choose the best checkpoint.
        unlabeled: The pool, which a student labels again in later rounds.
        test: The questions on which the trained student is tested.
        calibration: For each round after the first, the questions that certify its gate.
        retrieved: Worked examples from `data.open`, for the rounds that have pseudo-labels.
        teacher_labels: What the method's filter keeps of the teacher's chains, if it uses the pool.
        second_answer: What the filter gets as `Context.second_answer`.
    """

    labeled: Sequence[Question]
    validation: Sequence[Question] = ()
    unlabeled: Sequence[Question] = ()
    test: Sequence[Question] = ()
    calibration: Sequence[Sequence[Question]] = ()
    retrieved: Sequence[Question] = ()
    teacher_labels: PseudoLabels | None = None
    second_answer: SecondAnswer = no_answer

    def context(self, base: Generator, method: Method, statistics: Mapping[str, Any]) -> Context:
        """Returns what the method's filter is told, given its statistics of the last round."""
        return Context(
            method=method.config,
            task=base.task,
            seed=base.settings.seed,
            labeled=self.labeled,
            statistics=statistics,
            second_answer=self.second_answer,
        )


def with_durations(
    base: Generator, methods: Sequence[Method], to_learn: Sequence[TrainingData]
) -> list[Method]:
    """Returns the methods with the steps and the learning rate that suit their examples."""
    most = base.settings.train.chains_per_question

    def count(data: TrainingData) -> Examples:
        labels = data.teacher_labels or PseudoLabels()
        chains = sum(len(group) for groups in labels.groups for group in groups[:most])
        return Examples(len(data.labeled) + len(labels.labeled), chains)

    return sized(methods, [*map(count, to_learn)], base.local.model.arch.width)


class Encoded(NamedTuple):
    """A round's examples, without those that are too long.

    Attributes:
        mixture: The examples as tokens.
        pseudo: The groups of chains that `mixture.pseudo` encodes.
        too_long: For each kind of question that lost chains, such as "labeled", the number of those
            `chains`, the `limit` and the `longest` example in tokens, and the number of `questions`
            and of those that are still `learned`.
    """

    mixture: Mixture
    pseudo: list[list[Group]]
    too_long: dict[str, dict[str, int]]


@dataclasses.dataclass(frozen=True)
class Encoder:
    """Turns chains into tokens, with the task and tokenizer of `base` and a method's prompts."""

    base: Generator
    method: Method
    labeled: Sequence[Question]

    def mixture(self, labels: PseudoLabels, retrieved: Sequence[Question], seed: str) -> Mixture:
        """Returns only the tokens of what `encode` returns."""
        return self.encode(labels, retrieved, seed).mixture

    def encode(self, labels: PseudoLabels, retrieved: Sequence[Question], seed: str) -> Encoded:
        """Returns a round's examples. `retrieved` ones count as labeled, and are not augmented."""
        most = self.method.train.chains_per_question
        own = [to_learn(each, self.base.task) for each in self.labeled]
        added = [*(to_learn(each, self.base.task) for each in retrieved), *labels.labeled]
        labeled, _, of_own = self._encode([[(chain,)] for chain in own], None)
        more, _, of_added = self._encode([[(chain,)] for chain in added], None)
        kept = [groups[:most] for groups in labels.groups]
        pseudo, chains, of_pseudo = self._encode(kept, random.Random(seed))
        counts = {"labeled": of_own, "added labeled": of_added, "pseudo-labeled": of_pseudo}
        too_long = {kind: each for kind, each in counts.items() if each["chains"]}
        margins = self._margins(labels.margins, [groups[0][0] for groups in labels.groups])
        return Encoded(Mixture(labeled + more, pseudo, labels.pool_size, margins), chains, too_long)

    @property
    def limit(self) -> int:
        """The most tokens that an example may have."""
        return min(self.method.train.max_length, self.base.local.model.arch.max_positions)

    @functools.cached_property
    def _to_show(self) -> list[Question]:
        """The labeled examples that a prompt may show. An answer alone would teach to guess."""
        return [*filter(has_chain, self.labeled)]

    def _encode(
        self, questions: Sequence[Sequence[Group]], rng: random.Random | None
    ) -> tuple[list[list[ExampleGroup]], list[list[Group]], dict[str, int]]:
        """Encodes each question's groups, and leaves out those with a chain that is too long.

        It returns the encoded groups, their chains, and the counts of `Encoded.too_long`.
        """
        encoded, chains, dropped, longest = [], [], 0, 0
        for groups in questions:
            fitting = []
            for group in groups:
                examples = tuple(self._example(chain, rng) for chain in group)
                tokens = max(example.span for example in examples) + 1
                longest = max(longest, tokens)
                if tokens <= self.limit:
                    fitting.append((examples, group))
                else:
                    dropped += len(group)
            if fitting:
                encoded.append([examples for examples, _ in fitting])
                chains.append([group for _, group in fitting])
        counts = {"chains": dropped, "limit": self.limit, "longest": longest}
        return encoded, chains, counts | {"questions": len(questions), "learned": len(encoded)}

    def _example(self, chain: TrainingExample, rng: random.Random | None) -> Example:
        """Encodes one chain after its prompt. With `rng`, the prompt is augmented."""
        task, chat = self.base.task, self.base.backend.chat
        tokenizer, question = self.base.local.model.tokenizer, chain.question.without_gold()
        question = prompts.answer_only(question) if chain.answer_only else question
        view = self.method.augment(question, self._to_show, rng) if rng else (question, ())
        thinking, text = tokenizer.thinking(chat), chain.question.chain or ""
        if thinking.writes_thoughts:
            text = as_thought(chain.question, task, chain.cut).tagged()
        elif thinking.thinks is False:
            text = without_thought(chain.question, task)
        completion = prompts.completion(thinking.completion(text), chat=chat)
        example = encode(tokenizer, task.prompt(*view, chat=chat, instruct=False), completion)
        if self.method.loss.reads_notes:
            weak = task.prompt(question, (), chat=chat, instruct=False)
            example = annotated(tokenizer, example, weak, chain.question.answer, chain.value)
        return (without_end(example) if chain.cut else example)._replace(weight=chain.weight)

    def _margins(
        self, by_class: Mapping[str, float], kept: Sequence[TrainingExample]
    ) -> np.ndarray | None:
        """Returns a margin for each token of the vocabulary, or None if the loss needs none.

        A class's name is taken as the task's answer line spells it, and as kept chains do.
        """
        if not (by_class and kept and self.method.loss.reads_notes):
            return None
        task, question = self.base.task, kept[0].question
        lines = [
            dataclasses.replace(question, answer=name, chain=task.end_with_answer("", name))
            for name in by_class
        ]
        names = {}
        for chain in (*kept, *map(TrainingExample, lines)):
            tokens, start, _, notes = self._example(chain, None)
            if notes:
                names[tuple(tokens[start:][notes.answer].tolist())] = str(chain.question.answer)
        return token_margins(names, by_class, self.base.local.model.arch.vocab_size)


def token_margins(
    names: Mapping[tuple[int, ...], str], by_class: Mapping[str, float], vocab_size: int
) -> np.ndarray:
    """Returns margins for tokens, which add up along each class's name to that class's margin.

    A first token gets the mean margin of the classes that begin with it. Where their names part,
    as in `card_lost` and `card_stolen`, a token gets what its classes' mean differs by. A token
    with several such places has one margin, that of the earliest.

    Args:
        names: For the tokens of each spelling of a class, that class.
        by_class: The margin of each class.
        vocab_size: The number of tokens.
    """
    classes = collections.defaultdict(set)
    for tokens, name in names.items():
        for length in range(1, len(tokens) + 1):
            classes[tokens[:length]].add(name)
    means = {start: statistics.fmean(by_class[c] for c in classes[start]) for start in classes}
    margins = np.zeros(vocab_size, np.float32)
    for start in sorted(means, key=len, reverse=True):
        if classes[start] != classes.get(start[:-1]):
            margins[start[-1]] = means[start] - means.get(start[:-1], 0)
    return margins
