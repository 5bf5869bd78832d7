"""Extracts a chain's final answer from its explicit statements, or else from its conclusion.

A marker is a phrase such as "the answer is", and a statement is the text that follows it. A claim
is a statement that gives or denies an answer.
"""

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
    UNUSABLE,
    closing_sentences,
)
from semicot_jax.answers.parsing.scope import own_scope
from semicot_jax.answers.readers import choice, expression, free_text, number, yes_no
from semicot_jax.records import AnswerType, Chain, Question

FOLLOW_UP = "\nTherefore, the answer is"


class Reader(Protocol):
    """A module that reads one answer type.

    Both functions return a canonical answer, `UNUSABLE` if the text gives no single answer, or None
    if the text is not about the answer.
    """

    def stated(self, statement: str, question: Question, context: str = "") -> str | None:
        """Reads the statement that follows a marker. `context` is the chain up to its end."""

    def inferred(self, text: str, question: Question) -> str | None:
        """Reads the answer from the conclusion of a chain that has no marker."""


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
    """Returns a chain's final answer in canonical form.

    Args:
        chain: The chain. If it was cut off, only a clearly complete statement counts.
        question: The question that the chain answers. Its text and choices are used, and its gold
            answer never is.
        answer_type: One of "number", "choice", "yes_no", "math" and "text".

    Returns:
        The canonical answer, or None if the chain gives no single answer.

    Example:
        >>> question = Question(id=1, text="What is half of 1?")
        >>> read_answer(Chain("The answer is 1/2."), question, "number")
        '0.5'
    """
    scope = own_scope(chain.text, question)
    text, interrupted = scope.reply, scope.interrupted
    claims = _deciding_claims(text, question, answer_type)
    statement, answer = next(claims, (None, UNUSABLE))
    if statement is None:
        return None if chain.truncated or interrupted else _inferred(text, question, answer_type)
    if chain.truncated and not statement.complete:
        # A model that loops is cut off while it repeats an answer that it has already given.
        earlier = next((earlier for before, earlier in claims if before.complete), None)
        return earlier if earlier and answer and earlier.startswith(answer) else None
    rest = retractions.retraction_end(text, statement)
    if rest is None and _is_intermediate(text, statement, answer, question, answer_type):
        rest = statement.end
    if rest is not None:
        return None if chain.truncated else _inferred(text[rest:], question, answer_type)
    return answer or None


def needs_follow_up(text: str, question: Question, answer_type: AnswerType) -> bool:
    """Returns whether a finished chain worked on the question but stated no final answer."""
    scope = own_scope(text, question)
    if not scope.is_open:
        return False  # the answer to the follow-up would never be read
    text = scope.reply
    if claim := next(_deciding_claims(text, question, answer_type), None):
        return _is_intermediate(text, *claim, question, answer_type)
    sentences = [plain(sentence) for sentence in closing_sentences(text)]
    for sentence in reversed(sentences):
        if REFUSAL.search(sentence):
            return False
        if answer_type == "number" and find_numerals(spaced(sentence)):
            return True
    return bool(sentences) and answer_type != "number"


def _inferred(text: str, question: Question, answer_type: AnswerType) -> str | None:
    """Returns the answer that the chain concludes with, without looking for markers."""
    # A follow-up that got no usable reply must not hide the chain's own conclusion.
    before, _, reply = text.rpartition(FOLLOW_UP)
    body = before if before and "\n" not in reply.strip() else text
    if _UNFINISHED.search(body.rstrip()[-8:]):
        return None
    return READERS[answer_type].inferred(body, question) or None


def _is_intermediate(
    text: str, statement: Statement, answer: str, question: Question, answer_type: AnswerType
) -> bool:
    """Returns whether the statement gave only an intermediate result."""
    if answer_type in ("text", "yes_no") or not _DIGIT.search(text, statement.end):
        return False
    amount = number.stated(statement.text, question) if answer_type == "choice" else answer
    value = sole_number(amount or "")
    return (
        value is not None
        and retractions.continues_from(text, statement, value, question)
        and _inferred(text[statement.end :], question, answer_type) != answer
    )


def _deciding_claims(
    text: str, question: Question, answer_type: AnswerType
) -> Iterator[tuple[Statement, str]]:
    """Yields the claims that may decide the answer, from the last to the first.

    An aside that follows an ordinary claim is left out, unless the chain revises that claim.
    """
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
    """Yields each claim with its answer or `UNUSABLE`, from the last to the first."""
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
                denials.append((statement, denied or UNUSABLE))
                continue
            claim = claim[correction.end() :]
        if statement.modal and answer_type == "choice" and not choice.names_option(claim, question):
            continue
        answer = reader.stated(claim, question, context)
        if answer is not None:
            # "Not 5" cancels only an earlier 5, but "not listed" cancels every earlier answer.
            is_denied = any(denied in (answer, UNUSABLE) for _, denied in denials)
            yield statement, UNUSABLE if is_denied else answer
    if denials:
        yield denials[0][0], UNUSABLE


def _is_claim(statement: Statement, text: str, answer_type: AnswerType) -> bool:
    """Returns False for a question, a heading, a listed option or the start of a solution."""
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
        return not statement.text.endswith((".", ":"))  # a name is an answer, but a sentence is not
    return not any(map(str.isdigit, rest))
