"""Holds what a student learns from, and tokenizes a round's examples for the trainer."""

import collections
import dataclasses
import functools
import random
import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from semicot_jax.answers import prompts
from semicot_jax.answers.thoughts import as_thought
from semicot_jax.generation.generator import Generator
from semicot_jax.labeling.written import has_chain, to_learn
from semicot_jax.methods import Group, PseudoLabels
from semicot_jax.methods.method import Method
from semicot_jax.records import Question, TrainingExample
from semicot_jax.runtime.omissions import left_out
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
    """

    labeled: Sequence[Question]
    validation: Sequence[Question] = ()
    unlabeled: Sequence[Question] = ()
    test: Sequence[Question] = ()
    calibration: Sequence[Sequence[Question]] = ()
    retrieved: Sequence[Question] = ()
    teacher_labels: PseudoLabels | None = None


@dataclasses.dataclass(frozen=True)
class Encoder:
    """Turns chains into tokens, with the task and tokenizer of `base` and a method's prompts."""

    base: Generator
    method: Method
    labeled: Sequence[Question]

    def mixture(self, labels: PseudoLabels, retrieved: Sequence[Question], seed: str) -> Mixture:
        """Returns a round's examples. `retrieved` ones count as labeled, and are not augmented."""
        most = self.method.train.chains_per_question
        known = [
            *(to_learn(each, self.base.task) for each in (*self.labeled, *retrieved)),
            *labels.labeled,
        ]
        labeled = self._encode([[(chain,)] for chain in known], None)
        pseudo = self._encode([groups[:most] for groups in labels.groups], random.Random(seed))
        margins = self._margins(labels.margins, [groups[0][0] for groups in labels.groups])
        return Mixture(labeled, pseudo, labels.pool_size, margins)

    @functools.cached_property
    def _to_show(self) -> list[Question]:
        """The labeled examples that a prompt may show. An answer alone would teach to guess."""
        return [*filter(has_chain, self.labeled)]

    def _encode(
        self, questions: Sequence[Sequence[Group]], rng: random.Random | None
    ) -> list[list[ExampleGroup]]:
        """Encodes each question's groups, and leaves out those with a chain that is too long."""
        limit = min(self.method.train.max_length, self.base.backend.model.arch.max_positions)
        encoded = [
            [tuple(self._example(chain, rng) for chain in group) for group in groups]
            for groups in questions
        ]
        fitting = [
            [group for group in groups if all(example.span < limit for example in group)]
            for groups in encoded
        ]
        left = [groups for groups in fitting if groups]
        if dropped := sum(map(len, encoded)) - sum(map(len, fitting)):
            longest = max(each.span for groups in encoded for group in groups for each in group)
            kind = "pseudo-labeled" if rng else "labeled"
            left_out(
                f"Left out {dropped} chains longer than {limit} tokens (train.max_length), so "
                f"{self.method.name} learns from {len(left)} of its {len(questions)} {kind} "
                f"questions. The longest example has {longest + 1} tokens."
            )
        return left

    def _example(self, chain: TrainingExample, rng: random.Random | None) -> Example:
        """Encodes one chain after its prompt. With `rng`, the prompt is augmented."""
        task, chat = self.base.task, self.base.backend.chat
        tokenizer, question = self.base.backend.model.tokenizer, chain.question.without_gold()
        question = prompts.answer_only(question) if chain.answer_only else question
        view = self.method.augment(question, self._to_show, rng) if rng else (question, ())
        thinking, text = tokenizer.thinking(chat), chain.question.chain or ""
        if thinking.thinks:
            text = as_thought(chain.question, task, chain.cut).tagged()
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
        return token_margins(names, by_class, self.base.backend.model.arch.vocab_size)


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
