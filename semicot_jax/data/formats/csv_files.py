"""Reads the rows of a CSV or TSV file, as spreadsheets save them. Every cell stays text."""

import csv
from collections.abc import Iterator, Sequence

from etils import epath

from semicot_jax.data.formats import columns, files
from semicot_jax.errors import UserError

_LINES_BEFORE_HEADER = 30


def table_rows(path: epath.Path, question_column: str, encoding: str) -> Iterator[files.Row]:
    """Yields the rows below the header, which is the first line that names the question column."""
    lines = list(files.read_lines(path, encoding))
    if not any(line.strip() for line in lines):
        return
    csv.field_size_limit(max(csv.field_size_limit(), files.MAX_LINE_BYTES))
    start, delimiter = _find_header(lines, question_column, path)
    (_, header), *records = _records(lines, start, delimiter, path)
    names = [columns.fold(name) for name in header]
    for name in names:
        if name and names.count(name) > 1:
            raise UserError(
                f"{path}, line {start + 1}: two columns are named {name!r}. Rename one."
            )
    # Some programs end every row with a delimiter. If only some rows have one, a cell was split.
    same_width = len({len(cells) for _, cells in records}) == 1
    width = max(i for i, name in enumerate(names, 1) if name)
    for number, cells in records:
        if any(map(str.strip, cells[width:])) or (len(cells) > len(header) and not same_width):
            raise UserError(
                f"{path}, line {number}: {len(cells)} cells under a header of {width}. Name every "
                f"column, and put double quotes around text that contains {delimiter!r}."
            )
        if list(map(columns.fold, cells)) != names:  # joined exports repeat their header
            cells += [""] * (len(header) - len(cells))
            yield files.Row(
                number, f"{path}, line {number}", dict(zip(header, cells, strict=False))
            )


def _find_header(lines: Sequence[str], column: str, path: epath.Path) -> tuple[int, str]:
    """Returns the index of the header line, and its delimiter."""
    delimiters = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
    found = []
    for index, line in enumerate(lines[:_LINES_BEFORE_HEADER]):
        for delimiter in delimiters:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [name for name in map(columns.fold, cells) if name]
            if columns.fold(column) in names:
                found.append((len(names) == 1, index, delimiter))
    if not found:
        number, line = next((n, line) for n, line in enumerate(lines, 1) if line.strip())
        raise UserError(
            f"{path}, line {number}: no column {column!r} in {line.strip()[:80]!r} or the lines "
            "below. Add a header, or name the column with --config.data.columns.question=NAME."
        )
    # A line with the name alone may be a title, so a line with several names is preferred.
    _, index, delimiter = min(found, key=lambda candidate: candidate[:2])
    return index, delimiter


def _records(
    lines: Sequence[str], start: int, delimiter: str, path: epath.Path
) -> Iterator[tuple[int, list[str]]]:
    """Yields each row that is not blank, with the number of the line on which it starts."""
    # Without `strict`, a quote left open would swallow the rows after it.
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {number}: the double quotes do not pair up ({error}). Quote the whole "
            "cell, and write each quote inside it twice."
        ) from error
