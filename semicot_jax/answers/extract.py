"""From a chain to its answer: explicit statements first, then the chain's conclusion."""

import re
from collections.abc import Iterator
from typing import Protocol

from semicot_jax.answers.parsing import retractions
from semicot_jax.answers.parsing.markers import Statement, find_statements
from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import find_numerals, sole_number, spaced
from semicot_jax.answers.parsing.options import option_equal_to
from semicot_jax.answers.parsing.prose import (
    CLOSING_LENGTH,
    REFUSAL,
    REVISION,
    WITHHELD,
    closing_sentences,
)
from semicot_jax.answers.parsing.scope import is_still_thinking, own_scope
from semicot_jax.answers.readers import choice, expression, free_text, number, yes_no
from semicot_jax.records import AnswerType, Chain, Question

FOLLOW_UP = "\nTherefore, the answer is"


class Reader(Protocol):
    """A module that reads one answer type. Both functions give an answer, WITHHELD or None."""

    def stated(self, statement: str, question: Question, context: str = "") -> str | None:
        """Reads what follows a marker. `context` is the chain up to there."""

    def inferred(self, text: str, question: Question) -> str | None:
        """Reads a chain that has no marker."""


READERS: dict[AnswerType, Reader] = {
    "number": number,
    "choice": choice,
    "yes_no": yes_no,
    "math": expression,
    "text": free_text,
}

_DENIAL = re.compile(r"\**(?:not|n['’]t|neither)\b\**\s*", re.IGNORECASE)
_CORRECTION = re.compile(r"\b(?:but(?: rather)?|it is|it['’]s)\s")
_MORE_WORKING = re.compile(
    r"(?:let(?:['’]s| us| me)|first,|step \d|to (?:find|solve|calculate|determine)"
    r"|as (?:follows|shown|above|below)|based (?:up)?on\b)",
    re.IGNORECASE,
)
_DIGIT = re.compile(r"\d")
_WORD = re.compile(r"[^\W\d]{2,}")
_TAGGED_VALUE = re.compile(r"[\W\d]+(?: [a-z]+\.?)?|[A-Z]|(?i:yes|no)")
_UNFINISHED = re.compile(r"\d ?[-+*×÷/=]\Z")
_MAX_WORDS_OF_A_VALUE = 2


def read_answer(chain: Chain, question: Question, answer_type: AnswerType) -> str | None:
    """The chain's canonical answer, or None. The question's gold plays no part."""
    text, _, interrupted = own_scope(chain.text, question)
    readings = _readings(text, question, answer_type)
    statement, answer = next(readings, (None, WITHHELD))
    if statement is None:
        return None if chain.truncated or interrupted else _inferred(text, question, answer_type)
    if chain.truncated and not statement.complete:
        # A model that loops is cut off while it repeats an answer that it has already given.
        earlier = next((earlier for before, earlier in readings if before.complete), None)
        return earlier if earlier and answer and earlier.startswith(answer) else None
    rest = retractions.retraction_end(text, statement)
    if rest is None and _is_outgrown(text, statement, answer, question, answer_type):
        rest = statement.end
    if rest is not None:
        return None if chain.truncated else _inferred(text[rest:], question, answer_type)
    return answer or None


def needs_follow_up(text: str, question: Question, answer_type: AnswerType) -> bool:
    """Whether a finished chain has worked on the question without stating a final answer."""
    if is_still_thinking(text):
        return False
    scope = own_scope(text, question)
    if text[scope.end :].strip():
        return False  # the reply would land outside what the vote reads
    text = scope.text
    if reading := next(_readings(text, question, answer_type), None):
        return _is_outgrown(text, *reading, question, answer_type)
    sentences = [plain(sentence) for sentence in closing_sentences(text)]
    for sentence in reversed(sentences):
        if REFUSAL.search(sentence):
            return False
        if answer_type == "number" and find_numerals(spaced(sentence)):
            return True
    return bool(sentences) and answer_type != "number"


def _inferred(text: str, question: Question, answer_type: AnswerType) -> str | None:
    # A follow-up that got no usable reply must not hide the chain's own conclusion.
    before, _, reply = text.rpartition(FOLLOW_UP)
    body = before if before and "\n" not in reply.strip() else text
    if _UNFINISHED.search(body.rstrip()[-8:]):
        return None
    return READERS[answer_type].inferred(body, question) or None


def _is_outgrown(
    text: str, statement: Statement, answer: str, question: Question, answer_type: AnswerType
) -> bool:
    """Whether the statement gave only an intermediate result."""
    if answer_type in ("text", "yes_no") or not _DIGIT.search(text, statement.end):
        return False
    amount = number.stated(statement.text, question) if answer_type == "choice" else answer
    value = sole_number(amount or "")
    return (
        value is not None
        and retractions.works_on(text, statement, value, question)
        and _inferred(text[statement.end :], question, answer_type) != answer
    )


def _readings(
    text: str, question: Question, answer_type: AnswerType
) -> Iterator[tuple[Statement, str]]:
    """The claims, last first, less the asides that follow a plain claim and do not revise it."""
    asides: list[tuple[Statement, str]] = []
    for statement, answer in _claims(text, question, answer_type):
        if statement.aside:
            asides.append((statement, answer))
            continue
        if asides and REVISION.search(text, statement.end, asides[0][0].end):
            yield from asides
        asides.clear()
        yield statement, answer
    yield from asides


def _claims(
    text: str, question: Question, answer_type: AnswerType
) -> Iterator[tuple[Statement, str]]:
    """The statements that speak to the answer, last first, each with an answer or WITHHELD."""
    reader = READERS[answer_type]
    denials: list[tuple[Statement, str]] = []
    for statement in find_statements(text):
        if not _is_claim(statement, text, answer_type):
            continue
        claim = statement.text
        context = text[max(0, statement.end - CLOSING_LENGTH) : statement.end]
        denial = None if answer_type == "text" else _DENIAL.match(claim)
        if denial and not option_equal_to(claim, question):
            correction = _CORRECTION.search(claim)
            if not correction:
                denied = reader.stated(claim[denial.end() :], question)
                denials.append((statement, denied or WITHHELD))
                continue
            claim = claim[correction.end() :]
        if statement.modal and answer_type == "choice" and not choice.names_option(claim, question):
            continue
        answer = reader.stated(claim, question, context)
        if answer is not None:
            # "Not 5" leaves an earlier 7 standing; "not listed" leaves nothing.
            is_denied = any(denied in (answer, WITHHELD) for _, denied in denials)
            yield statement, WITHHELD if is_denied else answer
    if denials:
        yield denials[0][0], WITHHELD


def _is_claim(statement: Statement, text: str, answer_type: AnswerType) -> bool:
    """False for a question, a heading, a listed option, or the first line of a solution."""
    if not statement.text or statement.text.endswith("?"):
        return False
    if statement.kind == "enclosed":
        return True
    rest = text[statement.end : statement.end + 300]
    if _MORE_WORKING.match(statement.text) or (statement.text == "1." and "\n2." in rest):
        return False
    if statement.kind == "phrase":
        return True
    if not rest.strip():
        return not (statement.kind == "tag" and answer_type == "choice" and len(statement.text) > 4)
    if statement.kind == "tag":
        is_heading = statement.text.endswith(".") and not rest.startswith("\n")
        is_listed = rest.lstrip().startswith("B:")
        return not (is_heading or is_listed) and bool(_TAGGED_VALUE.fullmatch(statement.text))
    is_short = len(_WORD.findall(statement.text)) <= _MAX_WORDS_OF_A_VALUE
    if is_short or answer_type in ("choice", "yes_no"):
        return True
    if answer_type == "text":
        return not statement.text.endswith((".", ":"))  # a name, not a sentence
    return not any(map(str.isdigit, rest))
