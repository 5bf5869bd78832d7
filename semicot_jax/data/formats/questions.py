"""Converts the rows of a source to questions."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from semicot_jax.data.formats import cells, choices, unread_choices
from semicot_jax.data.formats.columns import as_cell, fold, lookup, missing
from semicot_jax.data.formats.files import Row
from semicot_jax.errors import UserError
from semicot_jax.records import Question

_CALCULATOR_NOTE = re.compile(r"<<[^<>\n]*>>")


@dataclasses.dataclass(frozen=True)
class Label:
    """The value of a `ClassLabel` column, which is an index into the names of the classes."""

    index: int
    names: tuple[str, ...]

    def __str__(self) -> str:
        return self.names[self.index] if 0 <= self.index < len(self.names) else ""


class Parsed(NamedTuple):
    """A question, and the row from which it was read."""

    question: Question
    row: Row


def parse_rows(read: Callable[[], Iterable[Row]], columns: Mapping[str, str]) -> Iterator[Parsed]:
    """Yields each row's question, without holding the rows in memory.

    `read` returns the rows. It is called a second time only if multiple-choice questions have
    integer answers, because it takes the whole source to settle what those mean.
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
    """Returns the question in one row. `columns` names the column of every field."""

    def text_of(field: str) -> str:
        return as_cell(lookup(row.values, columns[field]), field, row.origin)

    if not (text := text_of("question")):
        raise missing("question", columns["question"], row.values, row.origin)
    options, labels = choices.read_choices(_stored_choices(row, columns["choices"]), row.origin)
    worked, answer = _split_solution(text_of("answer")) or ("", text_of("answer"))
    chain = text_of("chain")
    # Beside another answer, a last line that starts with #### is a Markdown heading.
    if (solution := _split_solution(chain)) and answer in ("", solution[1]):
        chain, answer = solution
    label = lookup(row.values, columns["answer"])
    if isinstance(label, cells.Ambiguous) and not _names_option(answer, text, options):
        raise UserError(f"{row.origin}: the answer {label.complaint}")
    if isinstance(label, Label) and not labels and _is_numbered(label):
        labels = label.names[: len(options)]
    if answer and answer in labels:
        answer = choices.LETTERS[labels.index(answer)]
    stored_id = lookup(row.values, columns["id"])
    unread = "" if options else unread_choices.likely_columns(row.values, columns)
    return Question(
        id=stored_id if type(stored_id) is int else text_of("id") or row.number,
        text=text,
        choices=options,
        answer=answer or None,
        chain=chain or worked or None,
        origin=row.origin,
        unread_choices="" if not unread or unread_choices.lists_options(text) else unread,
    )


def _stored_choices(row: Row, column: str) -> Any:
    """Returns the choices as stored. `column` may be a comma-separated list, one per choice."""
    value = lookup(row.values, column)
    if value is None and "," in column:
        names = column.split(",")
        if all(fold(name.partition(".")[0]) in map(fold, row.values) for name in names):
            value = [lookup(row.values, name) for name in names]
            if more := unread_choices.next_in_series(names, row.values):
                raise UserError(
                    f"{row.origin}: the column {more!r} seems to hold one more choice. Add it to "
                    "data.columns.choices, or rename it if it is none."
                )
    if value is None and column != "choices" and column not in row.values:
        raise missing("choices", column, row.values, row.origin)
    return value


def _names_option(answer: str, text: str, options: tuple[str, ...]) -> bool:
    """Returns whether an answer repeats a choice, or a label such as "(2)" in the question."""
    return answer in options or (answer in text and unread_choices.lists_options(text))


def _is_numbered(label: Label) -> bool:
    """Returns whether the classes stand for positions, as "1", "2" and "ending0", "ending1" do."""
    endings = [re.sub(r"^\D*", "", name) for name in label.names]
    return any(endings == [str(i) for i in range(s, s + len(endings))] for s in (0, 1))


def _split_solution(text: str) -> tuple[str, str] | None:
    """Returns the chain and the answer of a solution that ends like GSM8K's, in "#### 18"."""
    chain, mark, answer = text.rpartition("####")
    if not mark or not answer.strip() or "\n" in answer.strip():
        return None
    return _CALCULATOR_NOTE.sub("", chain).strip(), answer.strip()
