"""Reads the rows of an Excel workbook. A cell becomes the text that its typed value stands for."""

import datetime
import fractions
import io
import re
import warnings
from collections.abc import Iterator
from typing import Any

from etils import epath

from semicot_jax.data.formats import cells, files, tables
from semicot_jax.data.formats.tables import Record
from semicot_jax.errors import UserError

_MAX_CELL_LENGTH = 32_767  # Excel and pandas cut longer text
_DIGITS = 15  # the significant digits that Excel keeps
_FORMAT_LITERAL = re.compile(r'"[^"]*"|\[[^\]]*\]|\\.')


def workbook_rows(path: epath.Path, question_column: str) -> Iterator[files.Row]:
    """Yields the rows of the one visible sheet that has the question column."""
    sheets = {name: records for name, records in _sheets(path).items() if records}
    headers = {}
    for name, records in sheets.items():
        ranks = (
            (tables.header_rank(record.cells, question_column), index)
            for index, record in enumerate(records[: tables.LINES_BEFORE_HEADER])
        )
        if found := [pair for pair in ranks if pair[0] is not None]:
            headers[name] = min(found)[1]
    if len(headers) > 1:
        raise UserError(
            f"{path}: the sheets {list(headers)} each have a column {question_column!r}. Hide all "
            "but one, or save each as a file of its own."
        )
    if sheets and not headers:
        first = next(iter(sheets.values()))[0]
        raise tables.no_header(first.origin, ", ".join(first.cells), question_column)
    for name, index in headers.items():
        header, *records = sheets[name][index:]
        yield from tables.rows(header, records, question_column)


def _sheets(path: epath.Path) -> dict[str, list[Record]]:
    """Returns the rows of each visible sheet that are not blank."""
    import openpyxl

    with files.opened(path) as file:
        content = file.read()
    try:
        with warnings.catch_warnings(action="ignore"):  # they are about styles and extensions
            results, formulas = (
                openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
                for data_only in (True, False)
            )
            return {
                sheet.title: _records(sheet, formulas[sheet.title], path)
                for sheet in results.worksheets
                if sheet.sheet_state == "visible"
            }
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise UserError(
            f"{path}: not a readable workbook ({error}). Save it as .xlsx, without a password."
        ) from error


def _records(results: Any, formulas: Any, path: epath.Path) -> list[Record]:
    for sheet in (results, formulas):
        sheet.reset_dimensions()  # some programs state a size that leaves rows out
    found = {}
    for number, pair in enumerate(zip(results.rows, formulas.rows, strict=True), 1):
        texts = [_text(cell, entered) for cell, entered in zip(*pair, strict=True)]
        if any(map(str.strip, texts)):
            found[number] = texts
    width = max(map(len, found.values()), default=0)
    return [
        Record(n, f"{path}, sheet {results.title!r}, row {n}", texts + [""] * (width - len(texts)))
        for n, texts in found.items()
    ]


def _text(cell: Any, entered: Any) -> str:
    """Returns a cell's value as text. `entered` is the same cell, with its formula."""
    from openpyxl.utils.escape import unescape

    match value := cell.value:
        case None if entered.data_type == "f" and cell.data_type != "str":
            complaint = "is a formula whose result was not saved. Save the file from a spreadsheet"
            formula = str(entered.value)
            return cells.Damaged.of(formula, f"{complaint}, or write the cell as text.")
        case None:
            return ""
        case bool():
            return str(value).lower()
        case str() if len(value) == _MAX_CELL_LENGTH:
            limit = f"was cut at a cell's limit of {_MAX_CELL_LENGTH:,} characters"
            return cells.Damaged.of(value, f"{limit}. Save the data as JSONL or CSV instead.")
        case str():
            return unescape(value)
    shown = _FORMAT_LITERAL.sub("", cell.number_format).partition(";")[0].lower()
    return _number(value, shown) if isinstance(value, int | float) else _date(value, shown)


def _number(value: float, shown: str) -> str:
    """Returns a number in full, but as a percentage, a fraction or 007 if its format says so."""
    if abs(value) >= 10**_DIGITS:
        return cells.lost_digits(f"{value:.{_DIGITS}G}")
    if "%" in shown:
        return f"{value * 100:.{_DIGITS}g}%"
    if "/" in shown:
        fraction = fractions.Fraction(value).limit_denominator(9999)
        if abs(fraction - value) < 1e-12:
            return str(fraction)
    text = f"{value:.{_DIGITS}g}"
    return text.zfill(len(shown)) if set(shown) == {"0"} and text.isdecimal() else text


def _date(value: Any, shown: str) -> str:
    """Returns a whole date in ISO form. A part of one is what typing 1/2 or 3:4 turns into."""
    if isinstance(value, datetime.date) and "d" in shown and "y" in shown:
        return str(value).removesuffix(" 00:00:00")
    return cells.made_a_date(str(value))
