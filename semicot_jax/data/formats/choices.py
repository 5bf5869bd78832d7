"""Reads a question's choices in their usual stored forms, and answers that name one by number."""

import re
import string
from collections.abc import Iterable, Sequence
from typing import Any

from semicot_jax.data.formats import columns, literals
from semicot_jax.errors import UserError
from semicot_jax.records import Question

LETTERS = string.ascii_uppercase
_INTEGER = re.compile(r"-?[0-9]{1,18}(\.0)?")


def read_choices(value: Any, origin: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns the choices' texts, and the source's own labels for them if it has any."""
    if not isinstance(value, list | dict):
        value = _split(columns.as_cell(value, "choices", origin))
    labels: Any = []
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = {key: columns.lookup(value, key) for key in ("label", "text")}
    if isinstance(value, dict):
        if isinstance(value.get("text"), list):
            labels, value = value.get("label") or [], value["text"]
        else:
            # Programs may reorder keys, but choice B must stay B, because chains name it so.
            labels = sorted(value) if set(value) <= set(string.ascii_letters) else list(value)
            value = [value[label] for label in labels]
    texts = [columns.as_cell(item, "choices", origin) for item in value]
    while texts and not texts[-1]:  # a table has as many columns as its longest question
        texts.pop()
    if value and not texts and labels:
        raise UserError(f'{origin}: the choices have no "text". Name it in data.columns.choices.')
    if len(texts) == 1 or len(texts) > len(LETTERS):
        raise UserError(
            f"{origin}: expected 2 to {len(LETTERS)} choices, found {len(texts)} in "
            f'{str(value)[:60]}. Write them as ["red", "blue"] or as A) red B) blue.'
        )
    names = tuple(columns.as_cell(label, "choices", origin) for label in labels)
    return _without_letters(texts), names[: len(texts)]


def is_integer(question: Question) -> bool:
    """Returns whether the gold answer is an integer, and so could be the position of a choice."""
    return bool(question.choices and _INTEGER.fullmatch(question.answer or ""))


def first_position(answers: Iterable[tuple[Question, bool]]) -> int | None:
    """Works out whether a source's integer answers are positions of choices, or quote their text.

    One answer seldom settles this, so the interpretation must fit all of them. A `UserError` is
    raised if none fits, or if several do.

    Args:
        answers: Each question with an integer answer, and whether that was stored as text.

    Returns:
        0 or 1 if the answers count the choices from that number, or None if they quote a choice.
    """
    fitting: set[int | None] = {0, 1, None}
    same_as_quoting = {0, 1}
    all_text, first = True, None
    for question, is_text in answers:
        if _is_hidden(question):
            continue
        first = first or question
        number, count, quoted = _number(question), len(question.choices), _quoted(question)
        fitting &= {s for s in (0, 1) if 0 <= number - s < count} | ({None} if quoted else set())
        if not fitting:
            raise UserError(
                f"{question.origin}: the answer {question.answer} names none of the {count} "
                "choices in a way that fits the other answers. Write the choice's letter."
            )
        same_as_quoting &= {number - position for position in quoted}
        all_text &= is_text
    if first is None or (None in fitting and all_text):
        return None
    if same_as_quoting:
        fitting.discard(None)
    if len(fitting) > 1:
        raise UserError(
            f"{first.origin}: the answer {first.answer} could count the choices from 0 or from 1, "
            "or quote one, and the other answers do not settle it. Write the choice's letter."
        )
    return fitting.pop()


def named_choice(question: Question, start: int | None) -> str | None:
    """Returns the choice that an integer answer names, given the result of `first_position`."""
    if _is_hidden(question):
        return None
    return question.answer if start is None else LETTERS[_number(question) - start]


def _quoted(question: Question) -> list[int]:
    """Returns the positions of the choices that contain the answer's number, as "4 km" does 4."""
    quote = re.compile(rf"(?<![\d.,/-]){_number(question)}(?:\.0+)?(?![.,/]?\d)")
    return [position for position, text in enumerate(question.choices) if quote.search(text)]


def _is_hidden(question: Question) -> bool:
    """Returns whether the answer is the -1 that test sets put in place of a withheld answer."""
    return _number(question) == -1 and not _quoted(question)


def _number(question: Question) -> int:
    return int((question.answer or "").removesuffix(".0"))


def _label(letter: str) -> str:
    """Returns a pattern for a letter as the label of a choice, such as "(A)", "a)" or "A."."""
    return rf"(?:[(\[]?[{letter}{letter.lower()}]\s?[)\]]|[{letter}{letter.lower()}][.:](?=\s))"


def _without_letters(texts: Sequence[str]) -> tuple[str, ...]:
    """Removes the source's letters, as prompts add their own. AQuA has some twice: "A)A)59"."""
    found = [re.match(rf"(?:{_label(c)}\s*)+", t) for c, t in zip(LETTERS, texts, strict=False)]
    if not all(found):
        return tuple(texts)
    return tuple(match.string[match.end() :] for match in found if match)


def _split(text: str) -> Any:
    """Splits a cell that holds all choices as JSON, a Python list, lettered items or lines."""
    if (value := literals.parse(text)) is not None:
        return value
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if len(lines) > 1 and (
        _without_letters(lines) != tuple(lines) or not re.match(_label("A"), text)
    ):
        return lines
    starts: list[int] = []
    for letter in LETTERS:
        label = re.compile(rf"(?<![^\s,;|]){_label(letter)}")
        if not (match := label.search(text, starts[-1] + 1) if starts else label.match(text)):
            break
        starts.append(match.start())
    ends = [*starts[1:], len(text)]
    return [text[a:b].rstrip(" \t\n,;|") for a, b in zip(starts, ends, strict=False)] or lines
