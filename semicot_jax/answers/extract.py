"""Extracts a chain's final answer from its explicit statements, or else from its conclusion."""

import re

from semicot_jax.answers.claims import READERS, deciding_claims, is_claim
from semicot_jax.answers.other_types import type_of_conclusion, type_of_statement
from semicot_jax.answers.parsing import retractions
from semicot_jax.answers.parsing.dates import without_short_periods
from semicot_jax.answers.parsing.decimals import with_decimal_points
from semicot_jax.answers.parsing.markers import Statement, find_statements
from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import DATE, find_numerals, sole_number, spaced
from semicot_jax.answers.parsing.prose import (
    REFUSAL,
    UNFINISHED,
    UNUSABLE,
    closing_sentences,
)
from semicot_jax.answers.parsing.scope import Scope, is_unfinished_thought, own_scope
from semicot_jax.answers.readers import number
from semicot_jax.records import AnswerType, Chain, Question

FOLLOW_UP = "\nTherefore, the answer is"


_DIGIT = re.compile(r"\d")
_BRACKETS = (
    ("\\[", "\\]"),
    ("\\(", "\\)"),
    ("{", "}"),
    ("\\left", "\\right"),
    ("\\begin", "\\end"),
)


def read_answer(chain: Chain, question: Question, answer_type: AnswerType) -> str | None:
    """Returns a chain's final answer in canonical form.

    Args:
        chain: The chain. If it was cut off, only a clearly complete statement counts.
        question: The question that the chain answers. Its text and choices are used, and its gold
            answer never is.
        answer_type: One of "number", "choice", "yes_no", "math", "text" and "date". For "label",
            use the task that `built_in_task` returns for the labels.

    Returns:
        The canonical answer, or None if the chain gives no single answer.

    Example:
        >>> question = Question(id=1, text="What is half of 1?")
        >>> read_answer(Chain("The answer is 1/2."), question, "number")
        '0.5'
    """
    scope = own_scope(chain.text, question)
    if is_unfinished_thought(chain, scope):
        return None
    text, interrupted = _reply(scope, question, answer_type), scope.interrupted
    claims = deciding_claims(text, question, answer_type)
    statement, answer = next(claims, (None, UNUSABLE))
    if statement is None:
        if chain.truncated or interrupted:
            return None
        return _inferred(text[_unread_end(text, answer_type) :], question, answer_type)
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
    text = _reply(scope, question, answer_type)
    if claim := next(deciding_claims(text, question, answer_type), None):
        return _is_intermediate(text, *claim, question, answer_type)
    sentences = [plain(sentence) for sentence in closing_sentences(text)]
    for sentence in reversed(sentences):
        if REFUSAL.search(sentence):
            return False
        if answer_type == "number" and find_numerals(spaced(sentence)):
            return True
    return bool(sentences) and answer_type != "number"


def other_type(chain: Chain, question: Question, answer_type: AnswerType) -> AnswerType | None:
    """For a chain without a vote, returns the type of its answer if that is not `answer_type`."""
    text = own_scope(chain.text, question).reply
    if chain.truncated or answer_type == "text" or question.choices:
        return None
    claims = (s for s in find_statements(text) if is_claim(s, text, answer_type) and not s.aside)
    if claim := next(claims, None):
        found = type_of_statement(claim.text)
    else:
        closing = plain("".join(closing_sentences(text)[-1:]))
        found = "date" if DATE.search(closing) else type_of_conclusion(text, question)
    return None if found == answer_type or (found, answer_type) == ("number", "math") else found


def _reply(scope: Scope, question: Question, answer_type: AnswerType) -> str:
    if answer_type == "date":
        return without_short_periods(scope.reply)
    is_numeric = answer_type in ("number", "math")
    return with_decimal_points(scope.reply, question.text) if is_numeric else scope.reply


def _unread_end(text: str, answer_type: AnswerType) -> int:
    """Returns the end of the last claim, which could not be read. The answer is not before it."""
    for statement in find_statements(text):
        if statement.aside or statement.modal or not is_claim(statement, text, answer_type):
            continue
        is_prose = statement.kind not in ("box", "field")
        if is_prose and answer_type == "number" and not type_of_statement(statement.text):
            continue
        if not text.endswith(f"{FOLLOW_UP} {statement.text}"):
            return statement.end
    return 0


def _inferred(text: str, question: Question, answer_type: AnswerType) -> str | None:
    """Returns the answer that the chain concludes with, without looking for markers."""
    # A follow-up that got no usable reply must not hide the chain's own conclusion.
    before, _, reply = text.rpartition(FOLLOW_UP)
    body = before if before and "\n" not in reply.strip() else text
    end = body.rstrip()[-300:]
    if UNFINISHED.search(end[-12:]) or (
        "\\" in end and any(end.rfind(a) > end.rfind(b) for a, b in _BRACKETS)
    ):
        return None
    if answer_type in ("number", "math") and type_of_conclusion(body, question):
        return None
    return READERS[answer_type].inferred(body, question) or None


def _is_intermediate(
    text: str, statement: Statement, answer: str, question: Question, answer_type: AnswerType
) -> bool:
    """Returns whether the statement gave only an intermediate result."""
    if answer_type in ("text", "yes_no", "date") or not _DIGIT.search(text, statement.end):
        return False
    if statement.kind in ("box", "field") and not retractions.goes_on(text, statement):
        return False
    amount = number.stated(statement.text, question) if answer_type == "choice" else answer
    value = sole_number(amount or "")
    return (
        value is not None
        and retractions.continues_from(text, statement, value, question)
        and _inferred(text[statement.end :], question, answer_type) != answer
    )
