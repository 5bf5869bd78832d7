"""Compares formulas, tuples, intervals and sets by their numeric values, without SymPy."""

import functools
import itertools
import re
from typing import Any, NamedTuple

from semicot_jax.answers.formulas import numeric

_MAX_LENGTH, _MAX_ITEMS = 300, 16

_VARIABLE = r"(?:[A-Za-z]|\\[a-z]+)(?:_\w|_\{\w+\})?"
_NAMED = re.compile(
    rf"({_VARIABLE}(?:\([a-z]\))?|\((?:{_VARIABLE}, ?)+{_VARIABLE}\))(?:=|\\in(?![a-z]) ?)([^=]+)"
)
_IN_BASE = re.compile(r"(-?[\dA-F.]*\d[\dA-F.]*)_\{?(\d+)\}?")
_MATRIX = re.compile(r"\\begin\{[pb]matrix\}(.*?)(?:\\\\)?\\end\{[pb]matrix\}")
_WORDS = re.compile(
    r"\\text\w*\{([^{}]*)\}|(\([A-Z]\)|(?![a-d]+\Z|[w-z]+\Z)[A-Za-z]{3,}(?: [A-Za-z]+)*)"
)
_UNIT = re.compile(
    r"(?<=.)(?:\^\\circ|\^\{\\circ\}|\\(?:text|mbox)\{[a-z ]{3,}\}(?:\^\d)?| [ck]m\^\d)\Z"
)
_INEQUALITY = re.compile(r"(<|>|\\[lg]eq?(?![a-z])) ?")
_EQUATION = re.compile(r"\d*[a-z](?:\^\d)?(?:[-+]\d*[a-z](?:\^\d)?)+=[^=]+")
_DEGREES = re.compile(r"(?<=\\(?:sin|cos|tan)) ?\(?(\d+)\^\{?\\circ\}?\)?")
_SET_BUILDER = re.compile(r"\A[a-z](?:\\in\\mathbb\{R\})?(?:\\mid|[|:])")
_TOUCHING = re.compile(r", ?([^,]+)(?:\]\\cup[(\[]|\)\\cup\[)\1,")
_ALIKE = ({"list", "set"}, {"list", "union"}, {"list", "()"}, {"()", "column"}, {"()", "point"})
_BRACKET_OR = {
    separator: re.compile(rf"[(\[{{]|[)\]}}]|(?P<separator>{re.escape(separator)})")
    for separator in (",", "\\cup")
}


class _Shape(NamedTuple):
    """An answer's structure.

    Attributes:
        kind: "value", "words", "list", "set", "union", "point", "column", "row", or the brackets
            of a tuple or an interval.
        items: The numeric values, the text, or the shapes inside it.
        name: What the answer is said to equal, such as the x of "x=3", or a number's base.
    """

    kind: str
    items: Any
    name: str = ""


def equal(first: str, second: str) -> bool | None:
    """Returns whether two answers in LaTeX are equal, or None if their values cannot tell."""
    shapes = _parsed(first), _parsed(second)
    if shapes[0] is None or shapes[1] is None:
        # math-verify would take the right side of any equation for its answer.
        has_equation = any(map(_EQUATION.fullmatch, (first, second)))
        return False if has_equation and ("=" in first) != ("=" in second) else None
    try:
        if _same(shapes[0], shapes[1]):
            return True
    except ValueError:
        return None
    is_equation = "=" in first and "=" in second and shapes[0].name != shapes[1].name
    # y=2x and x=y/2 are one line, and two intervals may join into one.
    return None if is_equation or _TOUCHING.search(f"{first} {second}") else False


def _same(first: _Shape, second: _Shape) -> bool:
    if first.name and second.name and first.name != second.name:
        return False
    kinds = {first.kind, second.kind}
    if len(kinds) > 1 and kinds not in _ALIKE:
        return False
    if kinds == {"value"}:
        return numeric.are_equal(first.items, second.items)
    if kinds == {"words"}:
        return first.items == second.items
    if len(first.items) != len(second.items):
        return False
    if kinds <= {"list", "set", "union"}:
        return all(
            sum(_same(a, b) for b in first.items) == sum(_same(a, b) for b in second.items)
            for a in first.items
        )
    return all(itertools.starmap(_same, zip(first.items, second.items, strict=True)))


@functools.lru_cache(maxsize=4096)
def _parsed(latex: str) -> _Shape | None:
    try:
        return _shape(latex) if len(latex) <= _MAX_LENGTH else None
    except ValueError:
        return None


def _shape(latex: str) -> _Shape:
    """Returns the structure of an answer, or raises `ValueError` if a part of it has no value."""
    latex = _UNIT.sub("", _DEGREES.sub(r"(\1\\pi/180)", latex.strip()))
    if latex in ("\\emptyset", "\\varnothing", "\\{\\}"):
        return _Shape("set", [])
    if words := _WORDS.fullmatch(latex):
        text = (words[1] or words[2]).strip("() ")
        if len(text) > 1 and not text[0].isdigit():
            return _Shape("words", text.lower())
        latex = text
    if matrix := _MATRIX.fullmatch(latex):
        rows = [row.split("&") for row in matrix[1].split("\\\\")]
        return _Shape("column", [_of("row", row) if row[1:] else _shape(row[0]) for row in rows])
    if len(items := _split(latex, ",")) > 1 or (latex.count("\\pm") == 1 and latex[:2] != "\\{"):
        found = _of("list", [*itertools.chain.from_iterable(map(_both_signs, items))])
        names = {each.name[:1] for each in found.items if each.kind == "value"} - {""}
        if len(names) == len(found.items):  # x=1, y=2 is the point (1, 2)
            return _Shape("point", sorted(found.items, key=lambda each: each.name))
        return found
    if named := _NAMED.fullmatch(latex):
        return _shape(named[2])._replace(name=named[1].replace(" ", ""))
    if len(items := _split(latex, "\\cup")) > 1:
        return _of("union", items)
    if latex.startswith("\\{") and latex.endswith("\\}"):
        inner = _shape(_SET_BUILDER.sub("", latex[2:-2]))
        return inner._replace(kind="set") if inner.kind == "list" else inner
    if latex[:1] in "([" and latex[-1:] in ")]" and len(items := _split(latex[1:-1], ",")) > 1:
        return _of(latex[0] + latex[-1], items)
    if _INEQUALITY.search(latex):
        return _interval(latex)
    if latex.lstrip("+-") == "\\infty":
        return _Shape("words", latex.lstrip("+"))
    if based := _IN_BASE.fullmatch(latex):
        return _shape(based[1])._replace(name=based[2])
    if (values := numeric.values(latex)) is None:
        raise ValueError
    return _Shape("value", values)


def _of(kind: str, items: list[str]) -> _Shape:
    if len(items) > _MAX_ITEMS:
        raise ValueError
    return _Shape(kind, [*map(_shape, items)])


def _both_signs(latex: str) -> list[str]:
    return [latex.replace("\\pm", sign) for sign in "+-"] if latex.count("\\pm") == 1 else [latex]


def _interval(inequality: str) -> _Shape:
    """Returns the interval that an inequality such as `x>5` or `1<x\\le3` describes."""
    parts = [part.strip() for part in _INEQUALITY.split(inequality)]
    if len({sign in ("<", "\\le", "\\leq") for sign in parts[1::2]}) > 1:
        raise ValueError
    if parts[1] in (">", "\\ge", "\\geq"):
        parts.reverse()
    is_variable = [bool(re.fullmatch("[A-Za-z]", part)) for part in parts[::2]]
    if is_variable == [True, False]:
        parts = ["-\\infty", "<", *parts]
    elif is_variable == [False, True]:
        parts += ["<", "\\infty"]
    elif is_variable != [False, True, False]:
        raise ValueError
    low, left, name, right, high = parts
    kind = ("(" if left in "<>" else "[") + (")" if right in "<>" else "]")
    return _of(kind, [low, high])._replace(name=name)


def _split(latex: str, separator: str) -> list[str]:
    """Splits at each separator that is outside all brackets."""
    items, start, depth = [], 0, 0
    for found in _BRACKET_OR[separator].finditer(latex):
        if not found["separator"]:
            depth += 1 if found[0] in "([{" else -1
        elif depth == 0:
            items.append(latex[start : found.start()])
            start = found.end()
    return [*items, latex[start:]]
