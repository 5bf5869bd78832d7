"""How a kept chain's question is put in training: the question, after any demonstrations.

No view touches the choices or their order, since a chain may name their letters.
"""

import dataclasses
import random
import re
from collections.abc import Sequence

from semicot_jax.data import prompts
from semicot_jax.records import Question

__all__ = ["demonstrated", "distracted", "rephrased", "strong", "weak"]

Seen = tuple[Question, Sequence[Question]]

_SENTENCE_END = re.compile(r"(?<=[a-z]{3}[.!?] )(?=[A-Z])")  # not the point of "Mr." or "J."
_ASIDES = (
    "The shop is {} miles away.",
    "A neighbor is {} years old.",
    "Bus {} stops at the corner.",
    "Page {} of the newspaper is torn.",
)


def weak(question: Question, labeled: Sequence[Question], rng: random.Random) -> Seen:
    return question, ()


def distracted(question: Question, labeled: Sequence[Question], rng: random.Random) -> Seen:
    """An irrelevant sentence before one of its own."""
    sentences = _SENTENCE_END.split(question.text)
    aside = rng.choice(_ASIDES).format(rng.randint(5, 30))
    sentences.insert(rng.randrange(len(sentences)), f"{aside} ")
    return dataclasses.replace(question, text="".join(sentences)), ()


def rephrased(question: Question, labeled: Sequence[Question], rng: random.Random) -> Seen:
    return rng.choice([prompts.planned, prompts.read_twice])(question), ()


def demonstrated(question: Question, labeled: Sequence[Question], rng: random.Random) -> Seen:
    return question, rng.sample(labeled, min(1, len(labeled)))


def strong(question: Question, labeled: Sequence[Question], rng: random.Random) -> Seen:
    return rng.choice([distracted, rephrased, demonstrated])(question, labeled, rng)
