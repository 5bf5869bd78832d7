"""Splits the text beside an equals sign into numbers, operators and words."""

import re
from functools import lru_cache
from typing import NamedTuple

from semicot_jax.answers.arithmetic.calculator import Value

MAX_DIGITS = 100
MAX_ROUNDING = 0.02  # 0.17 may stand for 1/6, but 0.5 does not stand for 0.55

_TOKEN = re.compile(
    r"""\s*+(
          ¤?(?:\d+\ \d{1,2}/\d{1,3}(?![\d.])|\.?\d(?:[.,:'‾]{0,2}\d)*+(?:e[-+]?\d+|[a-z]*+))
        | (?:multiplied|divided)\ by\b
        | (?:/|(?<=[a-z])/\ |(?<=[a-z]\ )/\ )?[^\W\d_]{2,}+(?:['-][^\W\d_]++)*+[\d_(]?
        | (?<!\d)\([a-z][a-z\ '/]{2,60}\)
        | \[\ ?\d+\ ?/[\d\ ^(){}]{1,20}\]    # [7/2] may be a floor
        | a\ (?=[a-z]{2})
        | \S )""",
    re.VERBOSE,
)
_DECIMAL = re.compile(r"(?:0|[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+|[1-9]\d*|)(\.\d+)?(?:e[-+]?\d\d?)?")
_MIXED_NUMBER = re.compile(r"(\d+) (\d+)/([1-9]\d*)")
OPERATORS = {
    **{sign: sign for sign in "+-*/^"},
    **dict.fromkeys(("×", "·", "⋅", "∗", "✕", "times", "multiplied by"), "*"),
    **dict.fromkeys(("÷", "divided by"), "/"),
    **{"plus": "+", "minus": "-"},
}
_PROSE = """and or so then thus therefore hence is are was were be has have had equals which that
    because since but if when while gives get gets makes cost costs means leaving with remainder"""
_MATH = """sqrt root squared cubed power factorial log lg ln exp sin cos tan cot floor pi choose
    twice double triple thrice half negative sum product difference average mean am pm o'clock
    xy ab arcsin arccos arctan csc sinh cosh tanh det gcd lcm abs ceil"""
_KINDS = {
    **dict.fromkeys(OPERATORS, "o"),
    **dict.fromkeys(("-", "minus"), "-"),
    **dict.fromkeys(_PROSE.split(), "w"),
    **dict.fromkeys(_MATH.split(), "?"),
    **dict.fromkeys("([{", "("),
    **dict.fromkeys(")]}", ")"),
    **dict.fromkeys(("%", "percent"), "%"),
    **dict.fromkeys(("a ", "¢", "°", "¤"), "u"),
    **dict.fromkeys('"•', "w"),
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
    """Returns a token's value, or None if it is no plain number, as with 4:45, 3,5, 4pq and 007."""
    token = token.removeprefix("¤")
    if len(token) > MAX_DIGITS:
        return None
    if mixed := _MIXED_NUMBER.fullmatch(token):
        return int(mixed[1]) + int(mixed[2]) / int(mixed[3]), 0
    if not (decimal := _DECIMAL.fullmatch(token)):
        return None
    number = float(token.replace(",", ""))
    return number, min(last_place(token), number * MAX_ROUNDING) if decimal[1] else 0


def last_place(token: str) -> float:
    """Returns one unit in a number's last digit, such as 0.01 for 3.33, and 100 for 1.2e3."""
    digits, _, exponent = token.partition("e")
    return 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))


@lru_cache(maxsize=4096)
def _kind(token: str) -> str:
    if token in _KINDS:
        return _KINDS[token]
    if token.lstrip("¤.")[:1].isdecimal():
        return "n"
    return "u" if len(token) > 1 and (token[-1].isalpha() or token[-1] == ")") else "?"
