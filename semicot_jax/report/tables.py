"""Formats numbers as text, and rows as aligned tables."""

import re
from collections.abc import Iterator, Sequence

_NAME_LENGTH = 70
# Besides the control characters: those that reverse the text after them, and those that XML bans.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yields a line for each row, with the first column aligned left and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        padded = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        yield "  ".join([name.ljust(widths[0]), *padded])


def percent(value: float | None) -> str:
    """Returns a share as a percentage, or a dash for None. No share above 0 shows as 0.0%."""
    return "-" if value is None else "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}"


def interval(ends: Sequence[float] | None) -> str:
    """Returns an interval of shares as percentages, or a dash for None."""
    return "-" if ends is None else f"{ends[0]:.1%} to {ends[1]:.1%}"


def points(difference: float) -> str:
    """Returns a difference of shares in percentage points, with its sign."""
    return f"{100 * difference:+.1f}"


def span(ends: Sequence[float] | None) -> str:
    """Returns an interval of differences in points. One of no width is left empty.

    It comes from data without any spread, and would pass for certainty.
    """
    return " to ".join(map(points, ends)) if ends and ends[0] != ends[1] else ""


def listed(parts: Sequence[str], conjunction: str = "and") -> str:
    """Returns the parts as a sentence lists them, such as "a, b and c"."""
    return f" {conjunction} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def printable(text: str) -> str:
    """Returns text with its control characters escaped, so that it cannot steer a terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def shortened(name: str) -> str:
    """Returns a name on one line. A long one keeps its end, which often tells it from others."""
    half = _NAME_LENGTH // 2
    return printable(name if len(name) <= _NAME_LENGTH else f"{name[:half]}…{name[-half:]}")
