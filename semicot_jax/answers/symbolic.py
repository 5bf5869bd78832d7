"""Equivalence of LaTeX by math-verify, for expressions that are safe to hand to it.

SymPy computes what it is given, and an alarm cannot interrupt one huge integer power. So anything
that could explode is turned away first, and then equals only its own text.
"""

import functools
import re
import threading
from typing import Any

MAX_LENGTH = 300
MAX_DEPTH = 6
MAX_GROWTH = 10_000
TIMEOUT_SECONDS = 5

_ALPHABET = re.compile(r"[\w\s\\{}()\[\]+\-*/^=<>,.:;|!&%°π√∞×·≤≥±∪]*")
_EXPLOSIVE = re.compile(
    r"""\\(?:sum|prod|i*int|lim|Gamma|gamma|variable|operatorname)(?![a-z])
      | __ | \d[eE][-+]?\d | !\s?! | (?<!\d)!""",
    re.VERBOSE,
)
_GROWING = re.compile(r"\^|\*\*|\\exp|(?P<factorial>\d+)!|\\[dt]?binom|\\choose")
_BINOMIAL = re.compile(r"\\[dt]?binom\{\w{1,3}\}\{\w{1,3}\}")
_EXPONENT = re.compile(
    r"\s?(?:[{(](?P<group>(?:[^{}()^!]|\{[^{}()^!]*\})*)[})]|(?P<token>-?\d+|\\circ|[A-Za-z]))"
    r"(?!\s?(?:\^|\*\*|!))"
)
_INTEGER = re.compile(r"\d+")


def equivalent(gold: str, answer: str) -> bool:
    return _is_tame(gold) and _is_tame(answer) and _verified(gold, answer)


def _is_tame(latex: str) -> bool:
    if len(latex) > MAX_LENGTH or not _ALPHABET.fullmatch(latex) or _EXPLOSIVE.search(latex):
        return False
    depth = 0
    for character in latex:
        depth = max(0, depth + (character in "{([") - (character in "})]"))
        if depth > MAX_DEPTH:
            return False
    return _growth(latex) <= MAX_GROWTH


def _growth(latex: str) -> float:
    """A bound on how many times over the operations can multiply a number's length."""
    growth = 1
    for operation in _GROWING.finditer(latex):
        if operation["factorial"]:
            growth *= int(operation["factorial"]) + 1
        elif _BINOMIAL.match(latex, operation.start()):
            growth *= 100
        elif "binom" not in operation[0] and (power := _EXPONENT.match(latex, operation.end())):
            if "**" in power[0] or "\\exp" in power[0] or "binom" in power[0]:
                return float("inf")
            for integer in _INTEGER.findall(power[0]):
                # Leading zeros are decimals, and dividing by 0.001 is multiplying by 1,000.
                growth *= 10 ** len(integer) if integer.startswith("0") else int(integer)
        else:
            return float("inf")
    return growth


@functools.lru_cache(maxsize=4096)
def _verified(gold: str, answer: str) -> bool:
    import math_verify  # it imports SymPy, which takes a second that other answer types can spare

    return math_verify.verify(_parsed(gold), _parsed(answer), timeout_seconds=_timeout())


@functools.lru_cache(maxsize=4096)
def _parsed(latex: str) -> list[Any]:
    import math_verify

    # LaTeX extraction only: the plain-expression extractor passes its text to eval().
    return math_verify.parse(
        f"\\boxed{{{latex}}}",
        [math_verify.LatexExtractionConfig(boxed_match_priority=0)],
        fallback_mode="no_fallback",
        extraction_mode="first_match",
        parsing_timeout=_timeout(),
    )


def _timeout() -> int | None:
    """math-verify times out by a signal, which only the main thread may set."""
    return TIMEOUT_SECONDS if threading.current_thread() is threading.main_thread() else None
