"""Equality of canonical answers: with each other for voting, and with gold for scoring."""

import re
from collections.abc import Sequence
from fractions import Fraction

from semicot_jax.answers import symbolic
from semicot_jax.answers.numerals import sole_number
from semicot_jax.records import AnswerType

_LONG_DECIMAL = re.compile(r"-?\d+\.\d{10,}")
_FLOAT_DIGITS = range(15, 18)
_FLOAT_NOISE = Fraction(1, 10**14)


def same_answer(a: str, b: str, answer_type: AnswerType) -> bool:
    """Whether two canonical answers are one answer."""
    if a == b or answer_type != "math":
        return a == b
    # math-verify is not symmetric, and a vote must not depend on which chain came first.
    return _equivalent(a, b) or _equivalent(b, a)


def matches_gold(answer: str | None, gold: str, answer_type: AnswerType) -> bool:
    """Whether an answer scores. Votes never use this: it forgives a gold's float noise."""
    if answer is None:
        return False
    if answer_type in ("number", "math") and _is_printed_float(gold):
        value, target = sole_number(answer), sole_number(gold)
        if value is not None and target is not None:
            return abs(value - target) <= abs(target) * _FLOAT_NOISE
    return answer == gold or (answer_type == "math" and _equivalent(gold, answer))


def cluster_ids(answers: Sequence[str | None], answer_type: AnswerType) -> list[int]:
    """Equal answers share an id, counted from 0 in order of first appearance. None gets -1."""
    ids: dict[str | None, int] = {None: -1}
    founders: list[str] = []
    for answer in answers:
        if answer is None or answer in ids:
            continue
        # A canonical number is exact and unique, so only math needs more than its text.
        rivals = founders if answer_type == "math" else ()
        equal = (index for index, rival in enumerate(rivals) if same_answer(rival, answer, "math"))
        ids[answer] = next(equal, len(founders))
        if ids[answer] == len(founders):
            founders.append(answer)
    return [ids[answer] for answer in answers]


def _equivalent(gold: str, answer: str) -> bool:
    values = sole_number(gold), sole_number(answer)
    if None not in values:
        return values[0] == values[1]  # math-verify would round both to six places
    return symbolic.equivalent(gold, answer)


def _is_printed_float(gold: str) -> bool:
    """AddSub writes one third as 0.3333333333333333."""
    digits = gold.replace(".", "").lstrip("-0")
    return len(digits) in _FLOAT_DIGITS and bool(_LONG_DECIMAL.fullmatch(gold))
