"""Marks the cells of a table that a spreadsheet has rewritten, or may have.

A marked cell is still its text. It stops a run only where it is used, so a column that the run
does not read may hold anything.
"""

import re
from typing import Self

AS_TEXT = "Format the column as text and enter the value again, or save the data as JSONL."

_ERROR = re.compile(r"#(N/A|NV|DIV/0!|[A-ZÀ-Ý¡¿_]{3,}[!?]|#{4,})|Err:\d{3}")
_MONTH = "(jan|ene|f[eé][bv]|m[aä]r|mrz|a[pbv]r|ma[iy]|ju[nli]|aug|ago|sep|o[ck]t|nov|d[eéi][cz])"
_DAY_OR_YEAR = re.compile(rf"(\d\d?[-/]|\d\d\. ?){_MONTH}[a-z]?\.?|{_MONTH}[-/]\d\d", re.IGNORECASE)
_ACCOUNTING = re.compile(r"[$€£ ]*(\([$€£ ]*(\d+|[\d,]*\.\d+)[$€£% ]*\)|\d[\d.,]*[% ]?-)[$€£% ]*")
# A spreadsheet shows a number of twelve digits or more in this form, and saves what it shows.
_SCIENTIFIC = re.compile(r"-?\d(?:[.,](?P<decimals>\d+))?E\+(?P<exponent>\d{2,3})")
_ONE_GROUP = re.compile(r"\D*(?<![.,])[1-9]\d{0,2}[.,]\d{3}\D*")
_ESCAPED = re.compile(r"""=".*"|'[\d./-]+""")  # these keep a spreadsheet from rewriting a value
_LONGEST = 40  # none of these forms is longer


class Marked(str):
    """A cell's text, with the `complaint` that follows "the answer" in an error message."""

    complaint: str

    @classmethod
    def of(cls, text: str, complaint: str) -> Self:
        cell = cls(text)
        cell.complaint = complaint
        return cell


class Damaged(Marked):
    """A cell that no longer holds what was entered, whichever field it is used for."""


class Ambiguous(Marked):
    """A cell that has two values as a gold answer, but is harmless as text."""


MISSING = Damaged.of(
    "",
    "cell is missing, because the row ends before its column. Put double quotes around text that "
    "has a line break, or fill in the cell.",
)


def checked(cell: str, semicolons: bool = False) -> str:
    """Returns a text cell, marked if it is one of the forms that spreadsheets produce.

    Args:
        cell: The cell's text.
        semicolons: Whether the file has semicolons between cells, as it has in the locales that
            write a decimal comma.
    """
    if isinstance(cell, Marked) or len(text := cell.strip()) > _LONGEST:
        return cell
    if _ERROR.fullmatch(text):
        return Damaged.of(cell, f"{text!r} is a spreadsheet's error value. {AS_TEXT}")
    if _DAY_OR_YEAR.fullmatch(text):
        return made_a_date(cell)
    if _ACCOUNTING.fullmatch(text):
        return Ambiguous.of(
            cell,
            f"{text!r} may be a negative number in accounting format. Write the number alone, with "
            "a minus sign before it if it is negative.",
        )
    if _ESCAPED.fullmatch(text):
        return Ambiguous.of(cell, f"{text} is escaped for a spreadsheet. Write the value alone.")
    number = _SCIENTIFIC.fullmatch(text)
    if number and int(number["exponent"]) > max(10, len(number["decimals"] or "")):
        return lost_digits(cell)
    if semicolons and _ONE_GROUP.fullmatch(text):
        return Ambiguous.of(
            cell,
            f"{text!r} may have thousands or three decimals, as the file has semicolons between "
            "cells. Save it as .xlsx, or write 1250 without a mark and 1.125 as 1.1250.",
        )
    return cell


def made_a_date(cell: str) -> Damaged:
    cause = "may be a date that a spreadsheet made of 1/2, or shows without its day or year"
    return Damaged.of(cell, f"{cell!r} {cause}. {AS_TEXT} Write a date as 2026-03-11.")


def lost_digits(cell: str) -> Ambiguous:
    return Ambiguous.of(
        cell,
        f"{cell!r} may be a long number whose last digits a spreadsheet dropped. Enter it as text "
        "with all its digits, or as in 6.02e23 if it is exact.",
    )
