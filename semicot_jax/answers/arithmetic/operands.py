"""Finds the complete arithmetic expressions on either side of an equals sign."""

import functools
import re
from typing import NamedTuple

from semicot_jax.answers.arithmetic.calculator import NEGATE, Term
from semicot_jax.answers.arithmetic.tokens import OPERATORS, Tokens, tokenize, value_of

_OPERAND = r"[-(]*+n[%u)]*+"
_EXPRESSION = re.compile(rf"(?<![-(]){_OPERAND}(?:[-o]{_OPERAND})*+")
_IMPLIED_PRODUCT = re.compile(r"(?<=[\d)])(?=\((?![a-z]))|(?<=\))(?=\d)")
_SHARE_OF = re.compile(r"(%|percent|\d/\d{1,3}\)?) of (?=[\d¤(])")
_DIGIT = re.compile(r"\d")
_HEDGE = re.compile(r"\s*(?:~|(?:about|around|roughly|nearly|almost|approx\w*)\b)")
_JOINS_NUMBERS = frozenset(("of", "by", "from", "over", "per", "at", "for", "into", "half"))
_NAMES_A_NUMBER = frozenset(
    ("day", "week", "month", "year", "step", "part", "group", "team", "class", "grade", "#")
)
_INTRODUCES_A_VALUE = frozenset(
    ("total", "cost", "price", "profit", "rate", "area", "amount", "average")
)
VERBS = frozenset(("is", "are", "was", "be", "get", "gives", "has", "have", "so", "then", "and"))
MAX_UNIT_WORDS = 4

Span = tuple[int, int]


class Side(NamedTuple):
    """One side of an equation, as `terms` for the calculator and as `tokens` with their units."""

    terms: list[Term]
    tokens: Tokens

    @property
    def is_number(self) -> bool:
        return self.tokens.kinds.count("n") == 1


class Segment(NamedTuple):
    """The text between two equals signs, or between one and the edge of its clause.

    Attributes:
        head: The expression that it opens with, which is the right side of the previous sign.
        tail: The expression that it ends with, which is the left side of the next sign. It may be
            the same object as `head`.
        text: The text, without an opening hedge.
        is_hedged: Whether it opened with a hedge, such as "about".
    """

    head: Side | None
    tail: Side | None
    text: str
    is_hedged: bool


def read_segment(text: str, follows_equals: bool, precedes_equals: bool) -> Segment:
    """Finds the expressions at those ends of a text that touch an equals sign."""
    hedge = _HEDGE.match(text)
    text = text[hedge.end() :] if hedge else text
    if not _DIGIT.search(text):
        return Segment(None, None, text, hedge is not None)
    tokens = tokenize(_with_products(text))
    spans = _expressions(tokens.kinds)
    head = tail = None
    if follows_equals and spans and spans[0][0] == 0 and _ends_whole(tokens, spans[0][1]):
        head = _side(tokens, *spans[0])
    if precedes_equals and spans and spans[-1][1] == len(tokens.kinds):
        if head and len(spans) == 1:
            tail = head
        elif _starts_whole(tokens, spans):
            tail = _side(tokens, *spans[-1])
        if tail and (tokens.kinds.count(")", spans[-1][0]) > tokens.kinds.count("(", spans[-1][0])):
            tail = None  # it closes a bracket that opened before it
    return Segment(head, tail, text, hedge is not None)


@functools.lru_cache(maxsize=4096)
def _expressions(kinds: str) -> tuple[Span, ...]:
    return tuple(match.span() for match in _EXPRESSION.finditer(kinds))


def _with_products(text: str) -> str:
    """Writes out the multiplication in "2(3 + 4)" and "20% of 50"."""
    if "(" in text:
        text = _IMPLIED_PRODUCT.sub("*", text)
    return _SHARE_OF.sub(r"\1 * ", text) if " of " in text else text


def _ends_whole(tokens: Tokens, end: int) -> bool:
    """Returns whether the expression that ends at `end` is not just the start of a longer one."""
    following = tokens.kinds[end : end + 1]
    if following in ("n", "(", "?") and tokens.kinds[end - 1] == "u":
        is_share = tokens.texts[end - 1] in _JOINS_NUMBERS and tokens.kinds[end - 2] != "u"
        return not is_share and not _is_algebra(tokens, end)
    return following in ("", "w")


def _is_algebra(tokens: Tokens, index: int) -> bool:
    return tokens.kinds[index] == "?" and tokens.texts[index] != "than"


def _starts_whole(tokens: Tokens, spans: tuple[Span, ...]) -> bool:
    """Returns whether the last expression is not just the end of a longer one."""
    texts, kinds = tokens
    start = spans[-1][0]
    if start == 0:
        return True
    if kinds[start - 1] not in "uw" or (kinds[start] == "-" and texts[start - 1] not in VERBS):
        return False
    if texts[start - 1] in _NAMES_A_NUMBER and kinds.startswith("nu", start):
        return False
    lead = kinds[kinds.rfind("w", 0, start) + 1 : start]
    if "o" in lead or "-" in lead:
        return False
    if texts[start - 1] == "of":
        return start > 1 and texts[start - 2] in _INTRODUCES_A_VALUE
    if "?" in lead[-2:]:
        return False
    return texts[start - 1] not in _JOINS_NUMBERS or "n" not in lead


def _side(tokens: Tokens, start: int, end: int) -> Side | None:
    """Returns the tokens from `start` to `end` as a side, or None if they are unsafe to check."""
    texts, kinds = tokens.texts[start:end], tokens.kinds[start:end]
    unclosed = kinds.count("(") - kinds.count(")")
    if unclosed > 0 and kinds.startswith("(" * unclosed):  # as in "(2 + 3 = 5)"
        texts, kinds = texts[unclosed:], kinds[unclosed:]
    if "u" * (MAX_UNIT_WORDS + 1) in kinds.rstrip("u"):
        return None
    if "uo" in kinds and "^" in texts and kinds[texts.index("^") - 1] == "u":  # as in "5 cm^3"
        return None
    terms: list[Term] = []
    depth, previous = 0, "("
    for index, (text, kind) in enumerate(zip(texts, kinds, strict=True)):
        if kind == "n":
            if (value := value_of(text)) is None:
                return None
            terms.append(value)
        elif kind == "-":
            terms.append(NEGATE if previous in "(o-" else "-")
        elif kind == "o":
            terms.append(OPERATORS[text])
        elif kind == "(" or (kind == ")" and depth):
            depth += 1 if kind == "(" else -1
            terms.append(kind)
        elif kind == ")" and "n" in kinds[index:]:
            return None
        previous = kind
    return None if depth else Side(terms, Tokens(texts, kinds))
