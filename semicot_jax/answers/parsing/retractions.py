"""Detects that a chain retracts a stated answer, or uses it in further arithmetic."""

import itertools
import re
from fractions import Fraction

from semicot_jax.answers.parsing.markers import MAX_STATEMENT_LENGTH, Statement
from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import Numeral, find_numerals, spaced
from semicot_jax.answers.parsing.prose import CLOSING_LENGTH, REVISION, SENTENCE_END
from semicot_jax.answers.parsing.ranking import last_results, question_facts
from semicot_jax.records import Question

_RETRACTION_REACH = 120

_RETRACTION = re.compile(
    r"\b(?P<pointing>(?:that|this)(?: is|['’]s| was) (?:wrong|incorrect|not (?:right|correct))\b)"
    r"|\bI made (?:a|an) (?:mistake|error)\b|\b(?:wait|actually), no[.,!]|\bno, wait\b",
    re.IGNORECASE,
)
_DISTRACTOR = re.compile(
    r"\b(?:(?:might|may|could|some|people|students|often) (?:say|think|guess|answer|get|pick|choose"
    r"|expect|argue|assume)|tempt\w+|common (?:mistake|error)|(?:option|choice) \(?[a-z])\b",
    re.IGNORECASE,
)
# These words begin a check or an explanation, which lasts until the chain revises its answer.
_CHECK_OR_REVISION = re.compile(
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
    """Returns the position just after the chain calls the statement wrong, if it does."""
    found = _RETRACTION.search(text, statement.end, statement.end + _RETRACTION_REACH)
    if not found:
        return None
    between = text[statement.end : found.start()]
    is_other = found["pointing"] and _DISTRACTOR.search(between) and not REVISION.search(between)
    return None if is_other else found.end()


def goes_on(text: str, statement: Statement) -> bool:
    """Returns whether a further step or a change of mind follows the statement."""
    rest = text[statement.end : statement.end + MAX_STATEMENT_LENGTH]
    return bool(REVISION.search(rest)) or any(map(_ONWARD.match, SENTENCE_END.split(rest)))


def continues_from(text: str, statement: Statement, value: Fraction, question: Question) -> bool:
    """Returns whether later arithmetic uses the stated value, other than in a check."""
    rest = text[statement.end : statement.end + MAX_STATEMENT_LENGTH]
    if not _DIGIT.search(rest):
        return False
    before = spaced(plain(text[max(0, statement.end - CLOSING_LENGTH) : statement.end]))
    known = question_facts(question.text).givens | {n.value for n in find_numerals(before)}
    continued = checking = revising = False
    for sentence in SENTENCE_END.split(rest):
        sentence = _TIGHT_DIVISION.sub(" ÷ ", spaced(plain(sentence)))
        for cue in _CHECK_OR_REVISION.finditer(sentence):
            revising, checking = bool(cue["revision"]), not cue["revision"]
        results = last_results([sentence])[-1:]
        if results == [value]:
            continued = False
        elif not checking and _is_operand(value, sentence, find_numerals(sentence)):
            # Arithmetic that leads back to a known number is a check, though it may not say so.
            is_aside = _DIGRESSION.search(sentence) or not known.isdisjoint(results)
            continued = continued or revising or bool(_ONWARD.match(sentence)) or not is_aside
    return continued


def _is_operand(value: Fraction, sentence: str, numerals: list[Numeral]) -> bool:
    last = numerals[-1] if numerals else None
    if last and last.value == value and _OPERATION.fullmatch(sentence, last.end):
        return True  # the chain was cut off after the sign
    return any(
        value in (left.value, right.value) and _OPERATION.fullmatch(sentence, left.end, right.start)
        for left, right in itertools.pairwise(numerals)
    )
