"""Notices choices that would be lost because `data.columns.choices` does not name them."""

import functools
import itertools
import re
import string
from collections.abc import Mapping, Sequence
from typing import Any

from semicot_jax.data.formats.columns import fold, lookup
from semicot_jax.errors import UserError
from semicot_jax.records import Question

_USUAL_NAME = re.compile(r"opt(ion|s)|choice|candidates|alternative|endings|distractor|answers")
_LETTERS_ONLY = re.compile(r"""(?:[\s,.'"()\[\]]|\b[A-Za-z]\b|None|null)*+""")
_COUNTING = (string.ascii_lowercase, [*map(str, range(27))], [*map(str, range(1, 27))])
# The first option's label is like "(a)", "1.", "A -", "A or" or "Option A", or starts a line.
_FIRST_LABEL = re.compile(
    r"(?<![\w.])(?:[Aa1Ii]\s?[)\]）、]|[Aa1Ii][.:]\s|A\s?[-–=,.:*}>．：]|A or\b|[Oo]ption [A1]\b)"
    r"|^[-* ]{0,4}A\s",
    re.MULTILINE,
)
_SECOND_LABEL = re.compile(r"(?<!\w)(?:B\b|(?:[b2]|ii|II)(?:\s?[)\]）、]|[.:]\s)|[Oo]ption 2\b)")


def lists_options(text: str) -> bool:
    """Returns whether a question's own text has labeled options, as in "(A) red (B) blue"."""
    first = _FIRST_LABEL.search(text)
    return bool(first and _SECOND_LABEL.search(text, first.end()))


def likely_columns(values: Mapping[str, Any], columns: Mapping[str, str]) -> str:
    """Returns a value for `data.columns.choices` if a row's unread columns look like choices."""
    parent = columns["question"].rpartition(".")[0]
    if parent and isinstance(beside := lookup(values, parent), Mapping):
        inner = {f"{parent}.{name}": value for name, value in beside.items()}
        values = {**values, **inner}
    series, named, others = _candidates(tuple(values), tuple(columns.values()))
    if sum(values[name] not in (None, "") for name in series) > 1:
        return ",".join(series)
    chains = lookup(values, columns["chains"])
    found = itertools.chain(
        (name for name in named if _has_parts(values[name])),
        (name for name in others if _is_texts(values[name])),
    )
    return next((name for name in found if values[name] != chains), "")


def next_in_series(names: Sequence[str], values: Mapping[str, Any]) -> str | None:
    """Returns the column that continues `names`, as E does A,B,C,D, if the row has text there."""
    series = _series(tuple(values))
    mapped = [*map(fold, names)]
    if [*map(fold, series[: len(names)])] != mapped:
        return None
    return next((name for name in series[len(names) :] if values[name] not in (None, "")), None)


def require_options(questions: Sequence[Question]) -> None:
    """Raises a `UserError` if a multiple-choice prompt would have nothing to choose from.

    Options in a question's text take many forms. So where some questions list them and none has
    choices, the others are taken to list them too.
    """
    bare = [q for q in questions if not q.choices and not lists_options(q.text)]
    if bare and (len(bare) == len(questions) or any(q.choices for q in questions)):
        raise UserError(
            f"{bare[0].origin}: the question has no choices, and its text lists none as (A), (B). "
            "Name their column with --config.data.columns.choices=NAME, or one column for each as "
            "in A,B,C,D. For a fixed set of labels, use --config.data.answer_type=label."
        )


@functools.lru_cache(maxsize=64)  # every row has the same few names
def _candidates(
    names: tuple[str, ...], used: tuple[str, ...]
) -> tuple[list[str], list[str], list[str]]:
    """Returns the unread columns: a numbered series, those named like choices, and all of them."""
    taken = {*map(fold, used), "finish reasons"}
    unread = [name for name in names if fold(name) not in taken and name.isprintable()]
    named = [name for name in unread if _USUAL_NAME.search(fold(name))]
    return _series(tuple(unread)), named, unread


@functools.lru_cache(maxsize=64)
def _series(names: tuple[str, ...]) -> list[str]:
    """Returns the longest run of names such as A, B, C or option_1, option_2."""
    known = {fold(name).rstrip(")."): name for name in names}
    runs = [
        [*itertools.takewhile(bool, (known.get(key[:-1] + mark, "") for mark in marks))]
        for key in known
        for marks in _COUNTING
        if key.endswith(marks[0])
    ]
    longest = max(runs, key=len, default=[])
    return longest if len(longest) > 1 else []


def _has_parts(value: Any) -> bool:
    """Returns whether a value could hold choices. The letters that a model picked do not."""
    if not isinstance(value, str | list | dict) or len(value) < 2:
        return False
    items = value if isinstance(value, list) else [value]
    return not all(item is None or _LETTERS_ONLY.fullmatch(str(item)) for item in items)


def _is_texts(value: Any) -> bool:
    """Returns whether a value is a list of up to 26 different texts that are not just letters."""
    texts = list(value.values()) if isinstance(value, dict) and "A" in value else value
    if not isinstance(texts, list) or not 2 <= len(texts) <= len(string.ascii_uppercase):
        return False
    is_text = all(isinstance(text, str) for text in texts)
    return is_text and len({*texts}) == len(texts) and _has_parts(texts)
