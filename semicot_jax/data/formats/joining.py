"""Puts together what lies on several lines: a question's chains, or a reply and its request."""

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


def joined(lines: Sequence[Sampled]) -> Iterator[Sampled]:
    """Ids that all differ number one question's chains. Ids that repeat tell questions apart."""
    by_id = collections.defaultdict(list)
    for line in lines:
        by_id[line.question.id].append(line)
    for group in [lines] if len(by_id) == len(lines) else by_id.values():
        question = functools.reduce(_with_gold, (line.question for line in group))
        yield Sampled(
            question, tuple(c for line in group for c in line.chains), group[0].early_stop
        )


def _with_gold(first: Question, other: Question) -> Question:
    if len({q.answer.removesuffix(".0") for q in (first, other) if q.answer}) > 1:
        raise UserError(
            f"{other.origin}: the answer is {other.answer!r}, but {first.answer!r} in "
            f"{first.origin}. That column is for gold: if it holds the model's answer, rename it."
        )
    return first if first.answer else dataclasses.replace(first, answer=other.answer)


def by_id(rows: Iterable[files.Row], columns: Mapping[str, str]) -> dict[str, Mapping[str, Any]]:
    """Of a file of questions, or of a batch job's requests."""
    asked: dict[str, Mapping[str, Any]] = {}
    names = resolve(columns)
    for row in (provider_outputs.with_question(row, names) for row in rows):
        to_question(row, names)  # a fault there names that file's line
        fields = {names[f]: lookup(row.values, names[f]) for f in ("question", "choices", "answer")}
        if asked.setdefault(name := _id(row, names), fields) is not fields:
            raise UserError(f"{row.origin}: the id {name!r} is used twice. Give each its own.")
    return asked


def completed(
    row: files.Row, names: Mapping[str, str], asked: Mapping[str, Mapping[str, Any]]
) -> files.Row:
    if (name := _id(row, names)) not in asked:
        raise UserError(f"{row.origin}: data.questions has no question with the id {name!r}.")
    known = {column: value for column, value in asked[name].items() if value is not None}
    return row._replace(values={**row.values, **known})


def _id(row: files.Row, names: Mapping[str, str]) -> str:
    return as_cell(lookup(row.values, names["id"]), "id", row.origin) or str(row.number)
