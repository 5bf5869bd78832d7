"""Finds the equations that a chain states."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from semicot_jax.answers.arithmetic.operands import Side, read_segment
from semicot_jax.answers.parsing.markup import CALCULATOR_NOTE, plain

MAX_CLAUSE_LENGTH = 1000

_CONTINUATION = re.compile(r"\n(?:(?<=[=+×]\n)|(?<=[=+×] \n)|(?=[ &]{0,40}[=≈][^=]))")
_CURRENCY = re.compile(r"[$€£¥₹](?=\.?\d)")
_STAR = re.compile(r"\*(?<!\*\*)(?= ?[\d(¤]| ?[-.]\d)(?:(?<=[\w)%]\*)|(?<=[\w)%] \*))")
_POWER = re.compile(r"\*\*(?<=[\d)]\*\*)(?=[\d(])")
_BULLET = re.compile(r"\s*(?:[-*•>]|\d{1,2}\)) +")
_CLAUSE_END = re.compile(
    r"[.,;:!?—→⇒。=-](?:(?<=[;—→⇒。])|(?<=[=-])>|(?<=[.,])(?![\d.‾])(?<!\.\.)"
    r"|(?<=\S:)(?!\d)|(?<=\D:)(?<! :)|(?<=[^\d)][!?])(?!=))"
)
_EQUALS = re.compile(r"([=≈])")
_TWO_SIDES = re.compile(r"\D*+\d[^=≈]*+[=≈]\D*+\d")
_SHORT_REMAINDER = re.compile(r"r(?:(?<=\dr)|(?<=\d r))(?:em)? ?(?=\d)")
_ELLIPSIS = re.compile(r"(?<=\d)(?:\.\.\.|…)(?! ?[-+*×])")
_DENIAL = re.compile(r"is (?:wrong|incorrect|false|impossible|not (?:true|correct|possible))")


class Clause(NamedTuple):
    """A part of a sentence that has an equals sign, as plain text in lower case."""

    text: str
    is_bulleted: bool = False
    is_note: bool = False  # whether it is a calculator note, such as "<<3*4=12>>"


class Equation(NamedTuple):
    """Two expressions that an equals sign joins. "a = b = c" is two equations.

    Attributes:
        left: The expression before the sign.
        right: The expression after it.
        is_approximate: Whether the sign is "≈", or a word such as "about" follows it.
        is_first: Whether `left` is not also the right side of the previous equation.
        is_bulleted: Whether `left` follows a dash, which may be a bullet or a minus sign.
        rest: The text from the right side up to the next equals sign or the end of the clause.
    """

    left: Side
    right: Side
    is_approximate: bool
    is_first: bool
    is_bulleted: bool
    rest: str


def find_clauses(text: str) -> Iterator[Clause]:
    """Yields the clauses of a chain that may state an equation, calculator notes first."""
    if "<<" in text:
        for note in CALCULATOR_NOTE.findall(text):
            yield Clause(note[2:-2].lower(), is_note=True)
        text = CALCULATOR_NOTE.sub("", text)
    for line in _CONTINUATION.sub(" ", text).split("\n"):
        if "=" in line or "≈" in line or "\\approx" in line:
            yield from _in_line(line)


def _in_line(line: str) -> Iterator[Clause]:
    bullet = _BULLET.match(line)
    line = line[bullet.end() if bullet else 0 :].replace("\\$", "$")
    if "$" in line or not line.isascii():
        line = _CURRENCY.sub("¤", line)
    if "*" in line:  # a product must be rewritten before `plain` takes its star for emphasis
        line = _STAR.sub("×", _POWER.sub("^", line) if "**" in line else line)
    line = plain(line.replace("\\\\", ";")).lower().replace("&", " ")
    if "..." in line or "…" in line:
        line = _ELLIPSIS.sub(" ", line)
    if "/" in line or "÷" in line:
        line = _SHORT_REMAINDER.sub(" remainder ", line)
    is_bulleted = bullet is not None and "-" in bullet[0]
    for clause in _CLAUSE_END.split(line):
        if len(clause) <= MAX_CLAUSE_LENGTH and _TWO_SIDES.match(clause):
            yield Clause(clause, is_bulleted)
        is_bulleted = False


def find_equations(clause: Clause) -> Iterator[Equation]:
    """Yields a clause's equations, except those that it calls wrong ("2 + 2 = 5 is wrong")."""
    parts = _EQUALS.split(clause.text)
    left, is_first = read_segment(parts[0], False, True).tail, True
    for index in range(2, len(parts), 2):
        head, tail, text, is_hedged = read_segment(parts[index], True, index + 1 < len(parts))
        if left and head and (clause.is_note or not _DENIAL.search(text)):
            is_approximate = is_hedged or parts[index - 1] == "≈"
            is_bulleted = clause.is_bulleted and index == 2
            yield Equation(left, head, is_approximate, is_first, is_bulleted, text)
        left, is_first = tail, tail is not head
