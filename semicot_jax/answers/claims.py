"""Finds the claims of a reply, and reads each with the reader of its answer type.

A marker is a phrase such as "the answer is", and a statement is the text that follows it. A claim
is a statement that gives or denies an answer.
"""

import re
from collections.abc import Iterator
from typing import Protocol

from semicot_jax.answers.other_types import type_of_statement
from semicot_jax.answers.parsing import labels
from semicot_jax.answers.parsing.markers import Statement, find_statements, is_disbelieved
from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.options import option_equal_to
from semicot_jax.answers.parsing.prose import (
    CLOSING_LENGTH,
    REVISION,
    UNFINISHED,
    UNUSABLE,
)
from semicot_jax.answers.readers import choice, date, expression, free_text, number, yes_no
from semicot_jax.answers.units import with_unit_after
from semicot_jax.records import AnswerType, Question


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
    "date": date,
}

_DENIAL = re.compile(r"\**(?:not|n['’]t|neither)\b\**\s*", re.IGNORECASE)
_CORRECTION = re.compile(r"\b(?:but(?: rather)?|it is|it['’]s)\s")
_MORE_WORKING = re.compile(
    r"(?:let(?:['’]s| us| me)|first,|step \d|to (?:find|solve|calculate|determine)"
    r"|as (?:follows|shown|above|below)|based (?:up)?on\b)",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W\d]{2,}")
_TAGGED_VALUE = re.compile(r"[\W\d]+(?: [a-z]+\.?)?|[A-Z]|(?i:yes|no)")
_DEPENDS = re.compile(
    r"(?:(?:it|that) )?depend|(?:based|dependent) (?:up)?on (?:what|whether|how|which|your?)\b",
    re.IGNORECASE,
)
_EMPTY = re.compile(r"(?:\\text\{\s*\})?")
_APPROXIMATE = re.compile(r"approx|≈|about|roughly")
_MAX_WORDS_OF_A_VALUE = 2
_MAX_WORDS_OF_A_DATE = 6  # "Wednesday, the 11th of March 2026"


def deciding_claims(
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
        claim = statement.text
        if _withholds_answer(statement, text, answer_type):
            yield statement._replace(aside=False), UNUSABLE
            continue
        if not is_claim(statement, text, answer_type):
            continue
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
        if answer is None and statement.kind == "field":
            answer = UNUSABLE  # nothing that came before the answer's own field is the answer
        if answer and statement.kind == "box" and answer_type in ("number", "math"):
            answer = with_unit_after(answer, text[statement.end : statement.end + 60])
        if answer is not None:
            if _only_comments(statement, text, answer_type):
                statement = statement._replace(aside=True)
            # "Not 5" cancels only an earlier 5, but "not listed" cancels every earlier answer.
            is_denied = any(denied in (answer, UNUSABLE) for _, denied in denials)
            yield statement, UNUSABLE if is_denied else answer
    if denials:
        yield denials[0][0], UNUSABLE


def _withholds_answer(statement: Statement, text: str, answer_type: AnswerType) -> bool:
    """Returns True for an empty box, a fragment, "it depends", and an answer of another type."""
    if _EMPTY.fullmatch(statement.text):
        return statement.kind in ("box", "field")
    if UNFINISHED.search(statement.text[-8:]) and "\\" in statement.text[-8:]:
        return True
    if statement.text[0].isdigit():
        return False
    if _DEPENDS.match(statement.text):
        return answer_type != "choice" and not text[statement.end : statement.end + 300].strip()
    if answer_type == "choice":
        return statement.kind == "label" and labels.opens_list(text, statement.end)
    if answer_type not in ("number", "math") or not is_claim(statement, text, answer_type):
        return False
    if answer_type == "math" and statement.kind in ("box", "field"):
        return False  # a word or a letter can be the answer to a problem in mathematics
    found = type_of_statement(statement.text)
    return found == "yes_no" or (found, answer_type) == ("choice", "number")


def _only_comments(statement: Statement, text: str, answer_type: AnswerType) -> bool:
    """Returns True for prose that follows a box, and for a boxed formula that follows a label."""
    if statement.kind == "box":
        if answer_type != "choice" or labels.leading_label(plain(statement.text)):
            return False
        earlier = find_statements(text[: statement.end])
        return any(labels.leading_label(plain(each.text)) for each in earlier)
    if statement.kind == "field" or answer_type not in ("number", "math"):
        return False
    if "\\boxed" not in text[: statement.end] or "\\boxed" in statement.text:
        return False
    is_wordy = len(_WORD.findall(plain(statement.text))) > _MAX_WORDS_OF_A_VALUE
    return is_wordy or bool(_APPROXIMATE.search(statement.text))


def is_claim(statement: Statement, text: str, answer_type: AnswerType) -> bool:
    """Returns False for a question, a heading, a listed option or the start of a solution."""
    if not statement.text or statement.text.endswith("?"):
        return False
    if statement.kind in ("box", "field"):
        return True
    if answer_type == "date" and is_disbelieved(statement):
        return False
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
    if answer_type == "date" and len(statement.text.split()) <= _MAX_WORDS_OF_A_DATE:
        return True
    if answer_type == "text":
        return not statement.text.endswith((".", ":"))  # a name is an answer, but a sentence is not
    return not any(map(str.isdigit, rest))
