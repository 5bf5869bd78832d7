"""Converts the cells of a CSV file or a worksheet to rows, given the table's header."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from semicot_jax.data.formats import cells, files, literals
from semicot_jax.data.formats.columns import fold
from semicot_jax.errors import UserError

LINES_BEFORE_HEADER = 30

_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|average|mean|summe|gesamt|合计)( ?\(.*\))?:?")
_RULE = re.compile(r"[-:= ]*")  # the line below a Markdown table's header
# In these columns, a cell that looks like a list or a dict is one. An answer such as [1, 2] is not.
_CHAINS = {"chains", "responses", "completions", "generations", "outputs", "samples", "resps"}
_NESTED = _CHAINS | {"finish reasons", "logprobs", "followed up", "early stop", "messages"}


class Record(NamedTuple):
    """The cells of a row that is not blank."""

    number: int
    origin: str
    cells: list[str]


def header_rank(names: Iterable[str], question_column: str) -> int | None:
    """Returns None unless a row names the question column. The header has the lowest rank.

    A row with the name alone may be a title, so a row with several names ranks before it.
    """
    found = [name for name in map(fold, names) if name]
    return None if _question_names(question_column).isdisjoint(found) else int(len(found) == 1)


def question_position(header: Record, question_column: str) -> int:
    wanted = _question_names(question_column)
    return next(i for i, name in enumerate(header.cells) if fold(name) in wanted)


def no_header(origin: str, first: str, question_column: str) -> UserError:
    """Returns the error for a table that does not name the question column."""
    return UserError(
        f"{origin}: no column {question_column!r} in {first.strip()[:80]!r} or the lines below. "
        "Add a header, or name the column with --config.data.columns.question=NAME."
    )


def rows(
    header: Record, records: Sequence[Record], question_column: str, semicolons: bool = False
) -> Iterator[files.Row]:
    """Yields the records under the header's names, without the totals at the end."""
    names = [fold(name) for name in header.cells]
    for name in names:
        if name and names.count(name) > 1:
            raise UserError(f"{header.origin}: two columns are named {name!r}. Rename one.")
    position = question_position(header, question_column)
    nested = _NESTED | ({names[position]} - {fold(question_column)})

    def value(name: str, cell: str) -> Any:
        if name in nested:
            if not cell.strip():
                return [cell] if cell is cells.MISSING and name in _CHAINS else None
            if (parsed := literals.parse(cell)) is not None:
                return parsed
        return cells.checked(cell, semicolons)

    if records and _RULE.fullmatch("".join(records[0].cells)):
        records = records[1:]
    end = len(records)
    while end > 1 and is_total(records[end - 1].cells, position):
        end -= 1
        logging.warning("%s is a row of totals, and is left out.", records[end].origin)
    for number, origin, found in records[:end]:
        if fold(found[0]) == names[0] and [*map(fold, found)] == names:
            continue  # joined exports repeat their header
        values = map(value, names, found + [cells.MISSING] * (len(names) - len(found)))
        yield files.Row(number, origin, dict(zip(header.cells, values, strict=True)))


def _question_names(column: str) -> set[str]:
    """Returns the names that the question's column may have: `doc.question` may lie in `doc`."""
    return {fold(column), fold(column.partition(".")[0])}


def is_total(found: Sequence[str], question: int) -> bool:
    """Returns whether a row has a label such as "Total" in place of a question or of its id."""
    label = "".join(found[question : question + 1]).strip()
    label = "" if label.isdecimal() else label  # that is the number of questions
    return any(_TOTAL.fullmatch(cell.strip().casefold()) for cell in ([label] if label else found))
