"""What a chain does after stating an answer: it may take it back, or work on from it."""

import itertools
import re
from fractions import Fraction

from semicot_jax.answers.parsing.markers import MAX_STATEMENT_LENGTH, Statement
from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import Numeral, find_numerals, spaced
from semicot_jax.answers.parsing.prose import CLOSING_LENGTH, REVISION, SENTENCE_END
from semicot_jax.answers.parsing.ranking import last_results, question_clues
from semicot_jax.records import Question

_RETRACTION_REACH = 120

_RETRACTION = re.compile(
    r"\b(?P<pointing>(?:that|this)(?: is|['’]s| was) (?:wrong|incorrect|not (?:right|correct))\b)"
    r"|\bI made (?:a|an) (?:mistake|error)\b|\b(?:wait|actually), no[.,!]|\bno, wait\b",
    re.IGNORECASE,
)
_RIVAL = re.compile(
    r"\b(?:(?:might|may|could|some|people|students|often) (?:say|think|guess|answer|get|pick|choose"
    r"|expect|argue|assume)|tempt\w+|common (?:mistake|error)|(?:option|choice) \(?[a-z])\b",
    re.IGNORECASE,
)
# A check or an explanation lasts until the chain changes its mind.
_TURN = re.compile(
    rf"(?P<revision>{REVISION.pattern})|\b(?:check|verif|confirm|expla[in]|indeed|proof|to see why"
    r"|match|consistent|as (?:expected|required)|make sure"
    r"|(?:plug|substitut|work)\w* .{0,12}back)",
    re.IGNORECASE,
)
_ONWARD = re.compile(r"\W*(?:step \d|next|then|now|finally)", re.IGNORECASE)
_DIGRESSION = re.compile(r"\b(?:if|note|equivalent\w*|in other words)\b", re.IGNORECASE)
_OPERATION = re.compile(
    r"(?: ?[a-z]+\b){0,2}[ )%]{0,3}"
    r"(?:[-+*×÷/x]|plus|minus|times|(?:divided|multiplied) by)[ (]{0,3}"
)
_DIGIT = re.compile(r"\d")
_TIGHT_DIVISION = re.compile(r"(?<=\d) ?/ ?(?=\d)")


def retraction_end(text: str, statement: Statement) -> int | None:
    """Where the chain has called the statement wrong, if it does."""
    found = _RETRACTION.search(text, statement.end, statement.end + _RETRACTION_REACH)
    if not found:
        return None
    between = text[statement.end : found.start()]
    is_about_rival = found["pointing"] and _RIVAL.search(between) and not REVISION.search(between)
    return None if is_about_rival else found.end()


def works_on(text: str, statement: Statement, value: Fraction, question: Question) -> bool:
    """Whether arithmetic goes on from the stated value, other than to check or derive it again."""
    rest = text[statement.end : statement.end + MAX_STATEMENT_LENGTH]
    if not _DIGIT.search(rest):
        return False
    before = spaced(plain(text[max(0, statement.end - CLOSING_LENGTH) : statement.end]))
    known = question_clues(question.text).givens | {n.value for n in find_numerals(before)}
    moved = checking = revising = False
    for sentence in SENTENCE_END.split(rest):
        sentence = _TIGHT_DIVISION.sub(" ÷ ", spaced(plain(sentence)))
        for turn in _TURN.finditer(sentence):
            revising, checking = bool(turn["revision"]), not turn["revision"]
        results = last_results([sentence])[-1:]
        if results == [value]:
            moved = False
        elif not checking and _is_operand(value, sentence, find_numerals(sentence)):
            # Arithmetic that leads back to a known number is a check, though it may not say so.
            is_aside = _DIGRESSION.search(sentence) or not known.isdisjoint(results)
            moved = moved or revising or bool(_ONWARD.match(sentence)) or not is_aside
    return moved


def _is_operand(value: Fraction, sentence: str, numerals: list[Numeral]) -> bool:
    last = numerals[-1] if numerals else None
    if last and last.value == value and _OPERATION.fullmatch(sentence, last.end):
        return True  # the chain was cut off after the sign
    return any(
        value in (left.value, right.value) and _OPERATION.fullmatch(sentence, left.end, right.start)
        for left, right in itertools.pairwise(numerals)
    )
