"""Finds the complete arithmetic expressions on either side of an equals sign."""

import functools
import re
from typing import NamedTuple

from semicot_jax.answers.arithmetic.calculator import NEGATE, Term
from semicot_jax.answers.arithmetic.tokens import OPERATORS, Tokens, tokenize, value_of

_OPERAND = r"[-(]*+n[%u)]*+"
_EXPRESSION = re.compile(rf"(?<![-(]){_OPERAND}(?:[-o]{_OPERAND})*+")
# A word or two between numbers may join them: "3 groups of 5", "2 hours and 5 minutes", "3 mal 4".
_JOINED_TO_NEXT = re.compile(r"(?<=[^u]u)w?n|(?<=[^u]uu)[n(]|(?<=[^u]u)\(")
_JOINED_TO_LAST = re.compile(r"(?:[-o][^w]*|[n%)]uu?|\?u?|[^uw])\Z")
_IMPLIED_PRODUCT = re.compile(r"(?<=[\d)])(?=\((?![a-z]))|(?<=\))(?=\d)")
_SHARE_OF = re.compile(r"(%|percent|\d/\d{1,3}\)?) of (?=[\d¤(])")
_TAKES_THE_NUMBER = re.compile(
    r"\b(?:(?<!total )(?<!cost )(?<!profit )of|de|di|von|van|by|than|from"
    r"|(?:day|week|month|year|step|case|item|option|part|group|team|class|grade|level|equation)s?)"
    r"\Z"
)
VERBS = frozenset(("is", "are", "was", "be", "get", "gives", "has", "have", "so", "then", "and"))
MAX_UNIT_WORDS = 4


class Side(NamedTuple):
    """One side of an equation, as `terms` for the calculator and as `tokens` with their units."""

    terms: tuple[Term, ...]
    tokens: Tokens


@functools.lru_cache(maxsize=16)  # the middle of "a = b = c" is read twice
def _parse(text: str) -> tuple[Tokens, tuple[tuple[int, int], ...]]:
    """Returns a text's tokens and the spans of its expressions, with "2(3)" and "5% of 8" as *."""
    if "(" in text:
        text = _IMPLIED_PRODUCT.sub("*", text)
    tokens = tokenize(_SHARE_OF.sub(r"\1 * ", text) if " of " in text else text)
    return tokens, tuple(match.span() for match in _EXPRESSION.finditer(tokens.kinds))


def opening_side(text: str) -> Side | None:
    """Returns the expression that a text opens with, unless it may be part of a longer one."""
    tokens, spans = _parse(text)
    if not spans or spans[0][0]:
        return None
    end = spans[0][1]
    following = tokens.kinds[end : end + 1]
    is_whole = following in "w" or (following in "n(" and tokens.kinds[end - 1] == "u")
    if not is_whole or _JOINED_TO_NEXT.match(tokens.kinds, end):
        return None
    return _side(tokens, 0, end)


def closing_side(text: str) -> Side | None:
    """Returns the expression that a text ends with, unless it may be part of a longer one."""
    tokens, spans = _parse(text)
    texts, kinds = tokens
    if not spans or spans[-1][1] < len(kinds):
        return None
    start = spans[-1][0]
    if kinds.count(")", start) > kinds.count("(", start):
        return None  # it closes a bracket that opened before it
    if start and (
        _JOINED_TO_LAST.search(kinds, kinds.rfind("w", 0, start) + 1, start)
        or _TAKES_THE_NUMBER.search(" ".join(texts[max(start - 2, 0) : start]))
        or (kinds[start] == "-" and texts[start - 1] not in VERBS)
    ):
        return None
    return _side(tokens, start, len(kinds))


def _side(tokens: Tokens, start: int, end: int) -> Side | None:
    """Returns the tokens from `start` to `end` as a side, or None if they are unsafe to check."""
    texts, kinds = tokens.texts[start:end], tokens.kinds[start:end]
    unclosed = kinds.count("(") - kinds.count(")")
    if unclosed > 0 and kinds.startswith("(" * unclosed):  # as in "(2 + 3 = 5)"
        texts, kinds = texts[unclosed:], kinds[unclosed:]
    if "u" * (MAX_UNIT_WORDS + 1) in kinds.rstrip("u"):
        return None
    terms: list[Term] = []
    depth, previous = 0, "("
    for index, (text, kind) in enumerate(zip(texts, kinds, strict=True)):
        if kind == "n":
            if (value := value_of(text)) is None:
                return None
            terms.append(value)
        elif kind == "%":
            terms += "%"
        elif kind == "-":
            terms.append(NEGATE if previous in "(o-" else "-")
        elif kind == "o":
            if text == "^" and previous == "u":  # as in "5 cm^3"
                return None
            terms.append(OPERATORS[text])
        elif kind == "(" or (kind == ")" and depth):
            depth += 1 if kind == "(" else -1
            terms.append(kind)
        elif kind == ")" and "n" in kinds[index:]:
            return None
        previous = kind
    return None if depth else Side(tuple(terms), Tokens(texts, kinds))
