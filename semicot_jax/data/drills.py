"""Generates arithmetic drills in nonsense sentences, on which the toy model is pretrained.

A drill has the layout, numbers and chain of a generated problem, but none of its sentences. Its
words are chosen at random, and one of `CUES` names each operation. From drills, a model learns to
copy and to compute, but not what "loses" or "buys" mean.
"""

import dataclasses
import random
import re

from semicot_jax.data.generated import generate
from semicot_jax.records import Question

CUES = {"+": "plus", "-": "minus", "*": "multiply", "/": "divide"}


def drills(count: int, difficulty: int, seed: int) -> list[Question]:
    """Returns `count` drills of `difficulty` steps each, as worked examples."""
    problems, rng = generate(count, difficulty, f"drills-{seed}"), random.Random(seed)
    words = sorted({word for p in problems for word in re.findall("[A-Za-z]+", p.text)})

    def sentence(*needed: str) -> str:
        parts = [*needed, *rng.choices(words, k=rng.randint(2, 10))]
        rng.shuffle(parts)
        return " ".join(parts)

    def to_drill(problem: Question) -> Question:
        cues = [CUES[sign] for sign in re.findall("[-+*/]", problem.chain or "")]
        first, *numbers = re.findall(r"\d+", problem.text)
        steps = map(sentence, cues, numbers)
        asides = map(sentence, numbers[len(cues) :])
        text = ". ".join([sentence(first), *steps, *asides, sentence()]) + "?"
        return dataclasses.replace(problem, text=text)

    return [to_drill(problem) for problem in problems]
