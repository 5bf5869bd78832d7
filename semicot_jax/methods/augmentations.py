"""The augmentations that `train.view` can name, which vary a pseudo-labeled chain's prompt.

An augmentation takes the question, the labeled examples and a random generator. It returns the
question to ask, and the demonstrations to show before it. None of ours reorders the choices,
because a chain may name their letters.
"""

import dataclasses
import random
import re
from collections.abc import Callable, Sequence

from semicot_jax.answers import prompts
from semicot_jax.records import Question

View = tuple[Question, Sequence[Question]]
Augmentation = Callable[[Question, Sequence[Question], random.Random], View]

_SENTENCE_END = re.compile(r"(?<=[a-z]{3}[.!?] )(?=[A-Z])")  # not the point of "Mr." or "J."
_DISTRACTORS = (
    "The shop is {} miles away.",
    "A neighbor is {} years old.",
    "Bus {} stops at the corner.",
    "Page {} of the newspaper is torn.",
)


def weak(question: Question, labeled: Sequence[Question], rng: random.Random) -> View:
    """Asks the question as it is."""
    return question, ()


def distracted(question: Question, labeled: Sequence[Question], rng: random.Random) -> View:
    """Inserts an irrelevant sentence before one of the question's own."""
    sentences = _SENTENCE_END.split(question.text)
    distractor = rng.choice(_DISTRACTORS).format(rng.randint(5, 30))
    sentences.insert(rng.randrange(len(sentences)), f"{distractor} ")
    return dataclasses.replace(question, text="".join(sentences)), ()


def rephrased(question: Question, labeled: Sequence[Question], rng: random.Random) -> View:
    """Asks the question with the Plan-and-Solve or the re-reading prompt."""
    return rng.choice([prompts.planned, prompts.read_twice])(question), ()


def demonstrated(question: Question, labeled: Sequence[Question], rng: random.Random) -> View:
    """Shows one labeled example before the question."""
    return question, rng.sample(labeled, min(1, len(labeled)))


def strong(question: Question, labeled: Sequence[Question], rng: random.Random) -> View:
    """Applies one of `distracted`, `rephrased` and `demonstrated`, chosen at random."""
    return rng.choice([distracted, rephrased, demonstrated])(question, labeled, rng)
