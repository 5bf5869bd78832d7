"""Joins what is spread over several lines: a question's chains, or a reply and its request."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from semicot_jax.data.formats import files, provider_outputs
from semicot_jax.data.formats.columns import as_cell, lookup, resolve
from semicot_jax.data.formats.questions import to_question
from semicot_jax.errors import UserError
from semicot_jax.records import Question, Sampled


def join_lines(lines: Sequence[Sampled]) -> Iterator[Sampled]:
    """Merges lines that have the same question text into one record for each question.

    If the lines' ids all differ, they only number the chains of a single question. If some ids
    repeat, each id is a question of its own.
    """
    groups = collections.defaultdict(list)
    for line in lines:
        groups[line.question.id].append(line)
    for group in [lines] if len(groups) == len(lines) else groups.values():
        question = functools.reduce(_with_gold, (line.question for line in group))
        chains = tuple(chain for line in group for chain in line.chains)
        yield Sampled(question, chains, group[0].early_stop)


def _with_gold(first: Question, other: Question) -> Question:
    """Returns `first` with the gold answer of either copy. Their gold answers must not differ."""
    if len({q.answer.removesuffix(".0") for q in (first, other) if q.answer}) > 1:
        raise UserError(
            f"{other.origin}: the answer is {other.answer!r}, but {first.answer!r} in "
            f"{first.origin}. That column is for gold: if it holds the model's answer, rename it."
        )
    return first if first.answer else dataclasses.replace(first, answer=other.answer)


def by_id(rows: Iterable[files.Row], columns: Mapping[str, str]) -> dict[str, Mapping[str, Any]]:
    """Returns each question's fields by its id, from rows of questions or batch requests."""
    questions: dict[str, Mapping[str, Any]] = {}
    names = resolve(columns)
    for row in (provider_outputs.with_question(row, names) for row in rows):
        to_question(row, names)  # an error is raised here, so that it names this file's line
        fields = {names[f]: lookup(row.values, names[f]) for f in ("question", "choices", "answer")}
        if questions.setdefault(name := _id(row, names), fields) is not fields:
            raise UserError(f"{row.origin}: the id {name!r} is used twice. Give each its own.")
    return questions


def add_question(
    row: files.Row, names: Mapping[str, str], questions: Mapping[str, Mapping[str, Any]]
) -> files.Row:
    """Returns the row with the fields of the question that has its id, as `by_id` found them."""
    if (name := _id(row, names)) not in questions:
        raise UserError(f"{row.origin}: data.questions has no question with the id {name!r}.")
    known = {column: value for column, value in questions[name].items() if value is not None}
    return row._replace(values={**row.values, **known})


def _id(row: files.Row, names: Mapping[str, str]) -> str:
    return as_cell(lookup(row.values, names["id"]), "id", row.origin) or str(row.number)
