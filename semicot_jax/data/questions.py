"""From a source's rows to questions."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from semicot_jax.data import choices
from semicot_jax.data.columns import as_text, lookup, missing
from semicot_jax.data.files import Row
from semicot_jax.records import Question

_CALCULATOR_NOTE = re.compile(r"<<[^<>\n]*>>")


@dataclasses.dataclass(frozen=True)
class Label:
    """The value of a ClassLabel column: a position among named classes."""

    index: int
    names: tuple[str, ...]

    def __str__(self) -> str:
        return self.names[self.index] if 0 <= self.index < len(self.names) else ""


class Parsed(NamedTuple):
    question: Question
    row: Row


def parse_rows(read: Callable[[], Iterable[Row]], columns: Mapping[str, str]) -> Iterator[Parsed]:
    """Each row's question, in flat memory.

    `read` is called a second time only if integers answer choice questions, whose meaning takes
    the whole source to settle.
    """

    @functools.cache
    def start() -> int | None:
        pairs = (
            (to_question(row, columns), lookup(row.values, columns["answer"])) for row in read()
        )
        return choices.first_position(
            (question, isinstance(stored, str | bytes | Label))
            for question, stored in pairs
            if choices.is_integer(question)
        )

    for row in read():
        question = to_question(row, columns)
        if choices.is_integer(question):
            question = dataclasses.replace(question, answer=choices.named_choice(question, start()))
        yield Parsed(question, row)


def to_question(row: Row, columns: Mapping[str, str]) -> Question:
    """The question in one row. `columns` names the column of every field."""

    def text_of(field: str) -> str:
        return as_text(lookup(row.values, columns[field]), field, row.origin).strip()

    if not (text := text_of("question")):
        raise missing("question", columns["question"], row.values, row.origin)
    options, labels = choices.read_choices(_stored_choices(row, columns["choices"]), row.origin)
    worked, answer = _split_solution(text_of("answer")) or ("", text_of("answer"))
    chain, stated = _split_solution(text_of("chain")) or (text_of("chain"), "")
    answer = answer or stated
    label = lookup(row.values, columns["answer"])
    if isinstance(label, Label) and not labels and _names_positions(label, options):
        labels = label.names[: len(options)]
    if answer and answer in labels:
        answer = choices.LETTERS[labels.index(answer)]
    stored_id = lookup(row.values, columns["id"])
    return Question(
        id=stored_id if type(stored_id) is int else text_of("id") or row.number,
        text=text,
        choices=options,
        answer=answer or None,
        chain=chain or worked or None,
        origin=row.origin,
    )


def _stored_choices(row: Row, column: str) -> Any:
    value = lookup(row.values, column)
    if value is None and "," in column:
        parts = [lookup(row.values, name) for name in column.split(",")]
        value = None if parts[0] is None else parts
    if value is None and column != "choices" and column not in row.values:
        raise missing("choices", column, row.values, row.origin)
    return value


def _names_positions(label: Label, options: tuple[str, ...]) -> bool:
    """Classes such as "1", "2" or "ending0" stand for positions; "yes" may be a choice itself."""
    names = {name.casefold() for name in label.names}
    is_letters = names <= set(choices.LETTERS.lower())
    is_numbered = all(name[-1:].isdigit() for name in names)
    return not is_letters and (is_numbered or not names & set(map(str.casefold, options)))


def _split_solution(text: str) -> tuple[str, str] | None:
    """The chain and the answer of a solution in GSM8K's form, which ends in "#### 18"."""
    chain, mark, answer = text.rpartition("####")
    if not mark or not answer.strip() or "\n" in answer.strip():
        return None
    return _CALCULATOR_NOTE.sub("", chain).strip(), answer.strip()
