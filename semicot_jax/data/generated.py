"""Generates word problems with worked chains from a seed, for the quickstart and the tests."""

import bisect
import dataclasses
import random
from collections.abc import Callable

from semicot_jax.records import Question

_PEOPLE = {
    "she": ("Ada", "Mia", "Noor", "Lena", "Rosa", "Yuki", "Tara", "Ines", "Zoe", "Priya"),
    "he": ("Omar", "Ben", "Ivan", "Leo", "Kofi", "Sam", "Raj", "Hugo", "Finn", "Chen"),
}
_THINGS = (
    *("apples", "stamps", "marbles", "pencils", "shells", "coins", "cards", "beads", "books"),
    *("stickers", "buttons", "plums", "candles", "ribbons", "nails", "tickets", "eggs", "cups"),
)
_OPENINGS = (
    "{name} has {n} {things}.",
    "{name} starts the day with {n} {things}.",
    "{name} keeps {n} {things} in a bag.",
    "{name} has collected {n} {things}.",
)
_EVENTS = {
    "+": (
        "{He} buys {n} more.",
        "{He} finds {n} more {things}.",
        "{other} gives {him} {n} {things}.",
        "{He} wins {n} {things} at a fair.",
        "{He} gets {n} {things} from {other}.",
    ),
    "-": (
        "{He} loses {n} of them.",
        "{He} gives {n} {things} to {other}.",
        "{He} sells {n} {things}.",
        "{other} takes {n} of them.",
        "{He} leaves {n} {things} on a bus.",
    ),
    "*": (
        "{He} trades until {he} has {n} times as many.",
        "A week later {he} has {n} times as many.",
    ),
    "/": (
        "{He} splits them into {n} equal piles and keeps only one pile.",
        "{He} packs them evenly into {n} boxes and keeps just one box.",
    ),
}
_ASIDES = ("{other} is {n} years old.", "{other} has {n} {others}.", "The shop is {n} miles away.")
_ENDINGS = (
    "How many {things} does {name} have now?",
    "How many {things} does {he} have in the end?",
    "How many {things} does {name} end up with?",
)
_RANGES = ("2 to 9", "10 to 19", "20 to 39", "40 or more")
_APPLY: dict[str, Callable[[int, int], int]] = {
    "+": int.__add__,
    "-": int.__sub__,
    "*": int.__mul__,
    "/": int.__floordiv__,
}


def generate(count: int, difficulty: int, seed: int | str) -> list[Question]:
    """Returns `count` different problems of `difficulty` steps each, as worked examples.

    With the same seed, a larger count extends the same list.
    """
    rng = random.Random(f"{seed} {difficulty}")
    problems: dict[str, Question] = {}
    while len(problems) < count:
        problem = _problem(rng, difficulty, f"{seed}-{len(problems)}")
        problems.setdefault(problem.text, problem)
    return list(problems.values())


def with_choices(problem: Question) -> Question:
    """Makes a problem multiple choice. All problems share four choices, which are ranges."""
    letter = "ABCD"[bisect.bisect([10, 20, 40], int(problem.answer or 0))]
    chain = f"{(problem.chain or '').rpartition(' ')[0]} ({letter})."
    return dataclasses.replace(problem, choices=_RANGES, answer=letter, chain=chain)


def _problem(rng: random.Random, steps: int, question_id: str) -> Question:
    pronoun = rng.choice(list(_PEOPLE))
    name = rng.choice(_PEOPLE[pronoun])
    things, others = rng.sample(_THINGS, 2)
    words = {
        "name": name,
        "other": rng.choice(_PEOPLE["he" if pronoun == "she" else "she"]),  # keeps pronouns clear
        "things": things,
        "others": others,
        "he": pronoun,
        "He": pronoun.title(),
        "him": "her" if pronoun == "she" else "him",
    }
    amount = rng.randint(4, 10 + 10 * steps)
    story = [rng.choice(_OPENINGS).format(n=amount, **words)]
    chain: list[str] = []
    for _ in range(steps):
        sign, operand = _step(rng, amount, steps)
        story.append(rng.choice(_EVENTS[sign]).format(n=operand, **words))
        before, amount = amount, _APPLY[sign](amount, operand)
        opening = f"Then {pronoun}" if chain else name
        chain.append(f"{opening} has {before} {sign} {operand} = {amount}.")
    if rng.random() < 0.25:
        story.append(rng.choice(_ASIDES).format(n=rng.randint(5, 30), **words))
    story.append(rng.choice(_ENDINGS).format(**words))
    chain.append(f"The answer is {amount}.")
    return Question(question_id, " ".join(story), answer=str(amount), chain=" ".join(chain))


def _step(rng: random.Random, amount: int, steps: int) -> tuple[str, int]:
    """Returns a random operator and operand that leave a whole amount of 2 or more."""
    largest = 5 + 5 * steps
    operands = {
        "+": range(2, largest),
        "-": range(2, min(largest, amount - 1)),
        "*": [n for n in range(2, 6) if amount * n <= 50 * steps],
        "/": [n for n in range(2, 7) if amount % n == 0 and amount > n],
    }
    sign = rng.choice([sign for sign in "++--*/" if operands[sign]])
    return sign, rng.choice(operands[sign])
