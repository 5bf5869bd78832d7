"""Groups the rows of a `selected.jsonl` by question, so that a student can learn them ungated."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from semicot_jax.answers import Task, prompts
from semicot_jax.data.formats.selected_file import (
    Kept,
    first_rows,
    is_kept,
    read_kept,
    with_choices,
)
from semicot_jax.data.formats.sources import file_rows
from semicot_jax.data.splits import normalized
from semicot_jax.errors import UserError
from semicot_jax.records import Chain, Question, Sampled
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Data

_MOST_ADDED_LINES = 100  # that an instruction after a question is expected to have


class Selected(NamedTuple):
    """A question with its kept chains, and the row that each came from."""

    sampled: Sampled
    rows: Sequence[Kept]


def read_selected(source: str, data: Data, task: Task) -> list[Selected]:
    """Returns the questions of a source of kept chains, in order, or none for any other source."""
    for column in ("question", "messages"):  # a table's header has one of them
        try:
            first = first_rows(file_rows(source, column, data.encoding))
        except UserError:  # if it is a chains file, reading it as one says what is wrong
            continue
        if not (first and is_kept(first, data.columns.given)):
            return []
        rows = read_kept(file_rows(source, column, data.encoding))
        return _grouped(rows, task, data.first_chains)
    return []


def as_copies(selected: Sequence[Selected], others: Iterable[Question]) -> list[Selected]:
    """Cuts off what a prompt has added to any of the `others`, so that the splits see the copy.

    A row with only `messages` may have an instruction that this run's task does not know.
    """
    known = {_key(prompts.question_text(question)): question for question in others}
    return [_as_copy(each, known) if each.rows[0].from_messages else each for each in selected]


def _as_copy(selected: Selected, known: Mapping[str, Question]) -> Selected:
    question = selected.sampled.question
    lines = prompts.question_text(question).split("\n")
    for end in range(len(lines), 0, -1)[:_MOST_ADDED_LINES]:
        if other := known.get(_key("\n".join(lines[:end]))):
            copy = dataclasses.replace(question, text=other.text, choices=other.choices)
            return selected._replace(sampled=Sampled(copy, selected.sampled.chains))
    return selected


def _key(text: str) -> str:
    return normalized(with_choices(Question(0, text)))


def _grouped(rows: Iterable[Kept], task: Task, most: int | None) -> list[Selected]:
    groups: dict[str, list[Kept]] = {}
    other_prompt, other_chain = [], []
    for row in rows:
        if row.from_messages:
            row = row._replace(question=_without_instructions(row.question, task))
        task.check(row.question)
        if row.turns:
            *prompt, _ = (turn["content"] for turn in task.messages(row.question))
            if _words(*prompt) != _words(*row.turns[:-1]):
                other_prompt.append(row.question.origin)
            if _words(row.chain) != _words(row.turns[-1]):
                other_chain.append(row.question.origin)
        groups.setdefault(normalized(row.question), []).append(row._replace(turns=()))
    if other_prompt:
        say(
            f"In {len(other_prompt):,} rows, such as {other_prompt[0]}, 'messages' has another "
            "prompt than this run gives the question. The student learns this run's prompt. To "
            "keep the other, repeat the `task` fields of the run that wrote the file."
        )
    if other_chain:
        say(
            f"In {len(other_chain):,} rows, such as {other_chain[0]}, 'chain' and 'messages' "
            "differ. The student learns 'chain'. If you edited 'messages', remove that column."
        )
    kept = (group[:most] for group in groups.values())
    return [Selected(Sampled(g[0].question, tuple(Chain(r.chain) for r in g)), g) for g in kept]


def _without_instructions(asked: Question, task: Task) -> Question:
    """Returns the question that the task's prompt turns into this user's turn."""
    before, _, after = task.messages(Question(0, "\0"))[-2]["content"].partition("\0")
    text = asked.text.removeprefix(before.lstrip()).removesuffix(after.rstrip()).strip()
    bare = dataclasses.replace(asked, text=text or asked.text)
    return with_choices(bare) if task.allows_choices and not bare.choices else bare


def _words(*texts: str) -> list[str]:
    return " ".join(texts).split()
