"""Splits the text beside an equals sign into numbers, operators and words."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from semicot_jax.answers.arithmetic.calculator import Value
from semicot_jax.answers.parsing.numerals import sole_number

MAX_DIGITS = 100

_TOKEN = re.compile(
    r"""\s*+(
          ¤?(?:\d+\ (?:and\ )?\d{1,2}/\d{1,3}(?![\d.])|\.?\d(?:[.,:‾]{0,2}\d)*+)
        | (?:multiplied|divided)\ by\b
        | (?:/|(?<=[a-z])/\ |(?<=[a-z]\ )/\ )?[^\W\d_]{2,}+(?:['-][^\W\d_]++)*+[\d_(]?
        | (?<!\d)\([a-z][a-z\ '/]{2,60}\)
        | a\ (?=[a-z]{2})
        | \S )""",
    re.VERBOSE,
)
OPERATORS = {
    **{sign: sign for sign in "+-*/^"},
    **dict.fromkeys(("×", "·", "⋅", "∗", "✕", "times", "multiplied by"), "*"),
    **dict.fromkeys(("÷", "divided by"), "/"),
    **{"plus": "+", "minus": "-"},
}
_PROSE = """and or so then thus therefore hence is are was were be has have had equals which that
    because since but if when while gives get gets makes means leaving with remainder"""
_MATH = """sqrt root squared cubed power factorial log ln exp sin cos tan pi mod modulo base
    binary choose than twice double triple thrice negative sum product difference average mean
    am pm o'clock xy ab"""
_KINDS = {
    **dict.fromkeys(OPERATORS, "o"),
    **dict.fromkeys(("-", "minus"), "-"),
    **dict.fromkeys(_PROSE.split(), "w"),
    **dict.fromkeys(_MATH.split(), "?"),
    **dict.fromkeys("([{", "("),
    **dict.fromkeys(")]}", ")"),
    **dict.fromkeys(("%", "percent"), "%"),
    **dict.fromkeys(("a ", "¢", "°", "square", "¤"), "u"),
    **dict.fromkeys(('"', "'", "#", "•"), "w"),
}
_TIMES_X = re.compile(r"x(?<![a-z]x)(?:(?= ?[\d¤]| ?\.\d)|(?<= x)(?= ?\())")


class Tokens(NamedTuple):
    """The tokens of a text, and the kind of each.

    Attributes:
        texts: The text of each token.
        kinds: One character for each token, so that a regular expression can match the grammar.
            It is "n" for a number, "o" for an operator, "u" for a word that may be a unit, and "w"
            for any other word. "-", "(", ")" and "%" stand for themselves. "?" makes the numbers
            beside it unsafe to check, as a variable or a function does.
    """

    texts: list[str]
    kinds: str


def tokenize(text: str) -> Tokens:
    """Splits a plain, lower-case text, in which `¤` stands for any currency sign, into tokens."""
    text = text.rstrip()  # the search would take quadratic time on trailing spaces
    texts = _TOKEN.findall(_TIMES_X.sub("×", text) if "x" in text else text)
    return Tokens(texts, "".join(map(_kind, texts)))


@lru_cache(maxsize=4096)
def value_of(token: str) -> Value | None:
    """Returns a token's value, or None if it is no real number: 4:45, 3,5, the 000 of "1, 000"."""
    token = token.removeprefix("¤")
    if len(token) > MAX_DIGITS:
        return None
    if token.isdecimal():
        return None if token[0] == "0" and len(token) > 1 else int(token)
    whole, _, decimals = token.partition(".")
    if whole.isdecimal() and decimals.isdecimal():
        return Fraction(int(whole + decimals), 10 ** len(decimals))
    return None if ":" in token else sole_number(token)


@lru_cache(maxsize=4096)
def _kind(token: str) -> str:
    if token in _KINDS:
        return _KINDS[token]
    if token[-1].isdecimal():
        return "n" if token[0].isdecimal() or token[0] in "¤." else "?"
    return "u" if len(token) > 1 and token[-1] not in "_(" else "?"
