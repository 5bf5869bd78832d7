"""Converts gold answers, as datasets write them, to canonical form."""

import re

from semicot_jax.answers.claims import READERS
from semicot_jax.answers.other_types import type_of_statement
from semicot_jax.answers.parsing.dates import without_short_periods
from semicot_jax.answers.parsing.decimals import gold_with_decimal_point
from semicot_jax.answers.parsing.label_set import LabelSet, undecorated
from semicot_jax.answers.parsing.markers import MAX_STATEMENT_LENGTH, find_statements
from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import DATE, find_numerals, spaced
from semicot_jax.answers.parsing.options import option_equal_to, option_with_value
from semicot_jax.answers.readers import date, expression, free_text, number
from semicot_jax.errors import UserError
from semicot_jax.records import AnswerType, Question

_EXPECTED: dict[AnswerType, str] = {
    "number": "one number, such as 18, 1,200.5 or 3/4",
    "choice": "the letter or the text of one of the choices",
    "yes_no": "yes, no, true or false",
    "math": "a number or a LaTeX expression",
    "text": "a word or a short phrase",
    "date": "a date that exists, with a year of four digits, such as 2026-03-11",
}
_PLACE = re.compile(r"\(?\d+\)?\.?")
# A spreadsheet shows -4 as (4) or 4-, and takes 1/2 for the date 2-Jan.
_ACCOUNTING = re.compile(r"[€£ ]*\([€£ ]*[\d.,]+%?\)")
_REWRITTEN = re.compile(r"[€£ ]*[\d.,]+ ?-|#.*")
_SERIAL = re.compile(r"\d{5}(?:\.\d+)?")  # a date as the number that a spreadsheet stores
_LABELS_SHOWN = 8
_BINARY = {"1": "yes", "0": "no", "y": "yes", "n": "no"}


def read_gold(question: Question, answer_type: AnswerType) -> str | None:
    """Returns the canonical form of `question.answer`, or None if the question has none.

    The gold answer may be a bare value, or a worked solution that ends in a marker such as "####
    18". One that cannot be read raises a `UserError`.
    """
    written = (question.answer or "").strip()
    if not written:
        return None
    gold = _read(written, question, answer_type)
    if gold and answer_type == "date" and date.is_ambiguous(gold) and not _is_own(question):
        raise _unreadable(
            question,
            "date, since either number may be the month. Write it as YYYY-MM-DD, or name its order "
            "in task.instruction, as in 'Answer as MM/DD/YYYY.' or 'Answer as DD/MM/YYYY.'",
        )
    if gold:
        return gold
    is_rewritten = answer_type in ("number", "math") and _looks_rewritten(written, "number")
    is_serial = answer_type == "date" and _SERIAL.fullmatch(written)
    cause = " A spreadsheet may have rewritten it." if is_rewritten or is_serial else ""
    raise _unreadable(
        question,
        f"{answer_type}.{cause} Write {_EXPECTED[answer_type]}, or change data.answer_type"
        f"{_better_type(written, question, answer_type)}.",
    )


def read_gold_label(question: Question, labels: LabelSet) -> str | None:
    """Returns `question.answer` as the set spells it. It raises a `UserError` if it is no label."""
    written = (question.answer or "").strip()
    if not written:
        return None
    if gold := labels.named(written) or labels.named(undecorated(written)):
        return gold
    if nearest := labels.nearest(written):
        hint = f"The nearest is {nearest!r}."
    else:
        shown, more = labels.labels[:_LABELS_SHOWN], len(labels.labels) > _LABELS_SHOWN
        hint = f"They are {', '.join(map(repr, shown))}{' and others' * more}."
    raise _unreadable(
        question,
        f"one of the {len(labels.labels):,} labels. {hint} Correct the answer, or list all the "
        "labels in task.labels.",
    )


def _is_own(example: Question) -> bool:
    """Returns whether an example's answer is what its chain gave, as a pseudo-label is."""
    if not example.chain:
        return example.chain == ""  # a method has removed the chain
    return example.answer in date.ambiguous_dates(example.chain)


def _better_type(written: str, question: Question, answer_type: AnswerType) -> str:
    """Returns the end of a sentence that names the type that would read a gold answer, if any."""
    if answer_type != "date" and _read_value(written, question, "date"):
        return " to date"
    is_name = type_of_statement(written[:MAX_STATEMENT_LENGTH]) == "text"
    return " to label (for a fixed set of classes) or text" if is_name else ""


def _unreadable(question: Question, as_what: str) -> UserError:
    written = (question.answer or "").strip()
    shown = written if len(written) <= 80 else written[:77] + "..."
    origin = question.origin or f"question {question.id}"
    return UserError(f"{origin}: cannot read the answer {shown!r} as {as_what}")


def _read(written: str, question: Question, answer_type: AnswerType) -> str | None:
    # A choice's exact text is tried first, because it may itself contain an answer marker.
    if answer_type == "choice" and len(written) > 1 and written in question.choices:
        return option_equal_to(written, question)
    if answer_type in ("number", "math"):
        written = gold_with_decimal_point(written, question.text)
    if answer_type == "date":
        written = without_short_periods(written)
    for statement in find_statements(written):
        if gold := _read_value(statement.text, question, answer_type):
            return gold
    return _read_value(written, question, answer_type)


def _looks_rewritten(value: str, answer_type: AnswerType) -> bool:
    text = plain(value)
    is_accounting = answer_type == "number" and _ACCOUNTING.fullmatch(text)
    return bool(is_accounting or _REWRITTEN.fullmatch(text) or DATE.fullmatch(text))


def _read_value(value: str, question: Question, answer_type: AnswerType) -> str | None:
    """Reads a bare value. Unlike a chain's reader, it never picks one of several candidates."""
    if len(value) > MAX_STATEMENT_LENGTH:
        return None
    if answer_type == "text":
        return free_text.normalized(value)
    if answer_type == "date":
        return date.value(value, question)
    if answer_type in ("number", "math") and _looks_rewritten(value, answer_type):
        return None
    if answer_type == "math":
        return expression.normalized(value)
    if answer_type == "choice" and _PLACE.fullmatch(value):  # a place may count from 0 or from 1
        return option_with_value(number.stated(value, question) or "", question)
    if answer_type == "yes_no" and value.lower() in _BINARY:
        return _BINARY[value.lower()]
    if answer_type == "number" and len(find_numerals(spaced(plain(value)))) != 1:
        return None
    return READERS[answer_type].stated(value, question)
