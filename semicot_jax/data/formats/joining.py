"""Joins what is spread over several lines: a question's chains, or a reply and its request."""

import collections
import dataclasses
import functools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from semicot_jax.data.formats import files, requests
from semicot_jax.data.formats.columns import as_cell, lookup, resolve
from semicot_jax.data.formats.questions import to_question
from semicot_jax.errors import UserError
from semicot_jax.records import EarlyStop, Question, Sampled

MAX_CHAINS = 10_000
LONG_CHAIN = 100  # a sampled model often repeats fewer characters, as in "The answer is 3."


class Line(NamedTuple):
    """A question with some of its chains, and what tells it from other questions.

    Attributes:
        sampled: The question and the chains.
        asked: What the model was asked. Only lines that agree in this can be one question.
        file: The file in which the line's id is unique, if that id only numbers a line or a
            request. It is empty for an id that names the question.
    """

    sampled: Sampled
    asked: Hashable
    file: str


def to_line(sampled: Sampled, row: files.Row, names: Mapping[str, str]) -> Line:
    """Returns the `Line` for what was read from a row."""
    question, values = sampled.question, row.values
    prompt = values.get(requests.PROMPT)
    is_named = (
        prompt is None
        and (question.id != row.number or lookup(values, names["id"]) is not None)
        and requests.batch_id(values) is None
    )
    asked = question.text or question.id, question.choices, prompt
    return Line(sampled, asked, "" if is_named else file_of(row.origin))


def file_of(origin: str) -> str:
    """Returns the file in an origin such as "pool.jsonl, line 3"."""
    return origin.rpartition(", ")[0]


def join_singles(lines: Sequence[Line]) -> Iterator[Line]:
    """Joins lines that ask the same and have one chain each, into one line for each question.

    If the lines' ids all differ, they only number the chains of a single question. If some ids
    repeat, each id is a question of its own. A failed request may be repeated under its id.
    """
    ids = [(line.file, line.sampled.question.id) for line in lines if line.sampled.chains]
    groups, ids_repeat = collections.defaultdict(list), len(set(ids)) < len(ids)
    for line in lines:
        groups[line.sampled.question.id if ids_repeat else None].append(line)
    for group in groups.values():
        parts = [line.sampled for line in group]
        yield group[0]._replace(sampled=_joined(parts, parts))


def join_top_ups(lines: Sequence[Sampled], separate_runs: bool) -> Sampled:
    """Joins the lines of one question. A line adds nothing if another begins with its chains.

    Args:
        lines: The lines, in their order.
        separate_runs: Whether the files were sampled independently. Two files may then have the
            same short chains by chance, and both count.
    """
    kept: dict[int, list[str]] = {}
    file = [file_of(line.question.origin) for line in lines]
    for index in sorted(range(len(lines)), key=lambda index: -len(lines[index].chains)):
        texts = [chain.text for chain in lines[index].chains]
        copied = [other for other, longer in kept.items() if longer[: len(texts)] == texts]
        by_chance = separate_runs and all(len(text) < LONG_CHAIN for text in texts)
        if all(by_chance and kept[o] == texts and file[o] != file[index] for o in copied):
            kept[index] = texts
    return _joined(lines, [lines[index] for index in sorted(kept)])


def check_count(chains: int, origin: str) -> None:
    """Raises a `UserError` if a question has more chains than the gate can take."""
    if chains > MAX_CHAINS:
        raise UserError(
            f"{origin}: {chains:,} chains, above the limit of {MAX_CHAINS:,} for one question. "
            "Keep fewer."
        )


def _joined(lines: Sequence[Sampled], used: Sequence[Sampled]) -> Sampled:
    """Returns the question of `lines` with the chains of `used`."""
    question = functools.reduce(_with_gold, (line.question for line in lines))
    chains = tuple(chain for line in used for chain in line.chains)
    check_count(len(chains), question.origin)
    stops = [line.early_stop for line in used if line.early_stop]
    if len(stops) > 1:
        stops[0] = EarlyStop(stops[0].rule, sum(stop.undrawn for stop in stops))
    return Sampled(question, chains, stops[0] if stops else None)


def _with_gold(first: Question, other: Question) -> Question:
    """Returns `first` with the gold answer of either copy. Their gold answers must not differ."""
    if len({q.answer.removesuffix(".0") for q in (first, other) if q.answer}) > 1:
        raise UserError(
            f"{other.origin}: the answer is {other.answer!r}, but {first.answer!r} in "
            f"{first.origin}. That column is for gold: if it holds the model's answer, rename it. "
            "If these are different questions, give each its own id."
        )
    return first if first.answer else dataclasses.replace(first, answer=other.answer)


def by_id(rows: Iterable[files.Row], columns: Mapping[str, str]) -> dict[str, Mapping[str, Any]]:
    """Returns each question's fields by its id, from rows of questions or batch requests."""
    questions: dict[str, Mapping[str, Any]] = {}
    names = resolve(columns)
    for row in (requests.with_question(row, names) for row in rows):
        question = to_question(row, names)  # an error is raised here, to name this file's line
        fields = {names[f]: lookup(row.values, names[f]) for f in ("question", "choices", "answer")}
        if unread := question.unread_choices:  # the joined row must still show them
            fields |= {column: lookup(row.values, column) for column in unread.split(",")}
        fields[requests.PROMPT] = row.values.get(requests.PROMPT)
        fields[requests.GREEDY] = requests.is_greedy(row.values)
        if questions.setdefault(name := _id(row, names), fields) != fields:
            raise UserError(f"{row.origin}: the id {name!r} has two questions. Give each its own.")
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
