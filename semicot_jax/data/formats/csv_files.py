"""Reads the rows of a CSV or TSV file, as spreadsheets and scripts save them."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence

from etils import epath

from semicot_jax.data.formats import files, tables
from semicot_jax.data.formats.tables import Record
from semicot_jax.errors import UserError

_ID = re.compile(r"(?=\D*\d)[\w/:.-]*\w")  # such as 7, q-12 or train/3
_SENTENCE = re.compile(r"\s.*(\s|[.:?!]\Z)")  # unlike a label such as "bug report"


def csv_rows(path: epath.Path, question_column: str, encoding: str) -> Iterator[files.Row]:
    """Yields the rows below the header, which is the first line that names the question column."""
    lines = list(files.read_lines(path, encoding))
    if not any(line.strip() for line in lines):
        return
    csv.field_size_limit(max(csv.field_size_limit(), files.MAX_LINE_LENGTH))
    start, delimiter = _find_header(lines, question_column, path)
    header, *records = _split(lines, start, delimiter, path)
    records = _before_fence(records)
    _refuse_long_rows(header, records, delimiter)
    _refuse_broken_rows(header, records, lines, tables.question_position(header, question_column))
    yield from tables.rows(header, records, question_column, semicolons=delimiter == ";")


def _find_header(lines: Sequence[str], column: str, path: epath.Path) -> tuple[int, str]:
    """Returns the index of the header line, and its delimiter."""
    delimiters = "\t,;|" if files.split_format(path)[1] == ".tsv" else ",;\t|"
    found = []
    for index, line in enumerate(lines[: tables.LINES_BEFORE_HEADER]):
        for delimiter in delimiters:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if (rank := tables.header_rank(cells, column)) is not None:
                found.append((rank, index, delimiter))
    if not found:
        number, line = next((n, line) for n, line in enumerate(lines, 1) if line.strip())
        raise tables.no_header(f"{path}, line {number}", line, column)
    _, index, delimiter = min(found, key=lambda candidate: candidate[:2])
    return index, delimiter


def _split(lines: Sequence[str], start: int, delimiter: str, path: epath.Path) -> list[Record]:
    """Returns the records from line `start` on.

    Spreadsheets and pandas quote the cells of a TSV file as in CSV, but in plain TSV a quote is
    text. A file is plain if each of its lines is a whole row, and quoting does not explain that.
    """
    if delimiter != "\t" or len({line.count("\t") for line in lines[start:] if line.strip()}) > 1:
        return list(_records(lines, start, delimiter, path))
    plain = list(_records(lines, start, delimiter, path, quoted=False))
    try:
        quoted = list(_records(lines, start, delimiter, path))
    except UserError:
        return plain
    has_tabs = any("\t" in cell for record in quoted for cell in record.cells)
    return plain if has_tabs else quoted


def _records(
    lines: Sequence[str], start: int, delimiter: str, path: epath.Path, quoted: bool = True
) -> Iterator[Record]:
    """Yields each row that is not blank, with the number of the line on which it starts."""
    reader = csv.reader(
        lines[start:],
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,  # or else a quote left open would swallow the rows after it
    )
    number = start + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Record(number, f"{path}, line {number}", cells)
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {number}: the double quotes do not pair up ({error}). Quote the whole "
            "cell, and write each quote inside it twice."
        ) from error


def _before_fence(records: list[Record]) -> list[Record]:
    """Leaves out the closing code fence of a table that was copied from Markdown."""
    for index, record in enumerate(records):
        if record.cells[0].strip() in ("```", "~~~") and not any(record.cells[1:]):
            if index + 1 < len(records):
                raise UserError(
                    f"{record.origin}: a code fence has more text below it. Keep only the table, "
                    "and put double quotes around text that has a line break."
                )
            return records[:index]
    return records


def _refuse_long_rows(header: Record, records: Sequence[Record], delimiter: str) -> None:
    # Some programs end every row with a delimiter. If only some rows have one, a cell was split.
    same_width = len({len(record.cells) for record in records}) == 1
    width = max(i for i, name in enumerate(header.cells, 1) if name.strip())
    if len(records) > 1 and all(record.cells[-1].strip() for record in records) and same_width:
        width = len(header.cells)  # the last column has no name, but is in use, as an index is
    for _, origin, cells in records:
        if any(map(str.strip, cells[width:])) or (
            len(cells) > len(header.cells) and not same_width
        ):
            raise UserError(
                f"{origin}: {len(cells)} cells under a header of {width}. Name every column, and "
                f"put double quotes around text that contains {delimiter!r}."
            )


def _refuse_broken_rows(
    header: Record, records: Sequence[Record], lines: Sequence[str], question: int
) -> None:
    """Refuses a short row that may be a piece of a row with an unquoted line break, or a footnote.

    Other short rows only leave out their empty last cells.
    """
    width = len(header.cells)
    has_wider = any(len(record.cells) > 1 for record in records)
    for record, below in itertools.zip_longest(records, records[1:]):
        cells, following = record.cells, below.cells if below else []
        if len(cells) >= width or tables.is_total(cells, question):
            continue
        end = record.number + sum(cell.count("\n") for cell in cells)
        is_quoted = lines[end - 1].rstrip().endswith('"') and not cells[-1].rstrip().endswith('"')
        if is_quoted or _is_whole(cells, following, question):
            continue
        if _goes_on(cells, following, question, width) or (len(cells) == 1 and has_wider):
            raise UserError(
                f"{record.origin}: the row ends before the column {header.cells[len(cells)]!r}. "
                "Put double quotes around text that has a line break, give the row all its cells "
                "even if they are empty, or remove it."
            )


def _is_whole(cells: Sequence[str], following: Sequence[str], question: int) -> bool:
    """Returns whether a row asks a question with a question mark, as does the next row, if any."""
    asked = ("".join(row[question : question + 1]) for row in (cells, following) if row)
    return len(cells) == question + 1 and all(text.rstrip().endswith("?") for text in asked)


def _goes_on(cells: Sequence[str], following: Sequence[str], question: int, width: int) -> bool:
    """Returns whether a short row ends in running text that the next row seems to continue.

    That row then lacks the id that this one starts with, or the two add up to one whole row.
    """
    is_text = len(cells) == question + 1 or _SENTENCE.search(cells[-1].strip())
    if not (is_text and following) or tables.is_total(following, question):
        return False
    if question and _ID.fullmatch(cells[0]):
        return not _ID.fullmatch(following[0])
    return len(cells) + len(following) - 1 == width
