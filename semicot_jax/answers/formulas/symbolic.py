"""Compares LaTeX expressions with math-verify, if they are safe to evaluate.

SymPy computes whatever it is given, and a timeout cannot interrupt one huge integer power. So an
expression that could be too costly never reaches it, and equals only its own text.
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
_COSTLY = re.compile(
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
    """Returns whether both expressions are safe to evaluate and math-verify finds them equal."""
    return _is_safe(gold) and _is_safe(answer) and _verified(gold, answer)


def _is_safe(latex: str) -> bool:
    """Returns whether an expression is short, shallow and free of costly operations."""
    if len(latex) > MAX_LENGTH or not _ALPHABET.fullmatch(latex) or _COSTLY.search(latex):
        return False
    depth = 0
    for character in latex:
        depth = max(0, depth + (character in "{([") - (character in "})]"))
        if depth > MAX_DEPTH:
            return False
    return _growth(latex) <= MAX_GROWTH


def _growth(latex: str) -> float:
    """Returns a bound on the factor by which the operations can lengthen a number."""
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
    import math_verify  # imported late, because SymPy takes a second to load

    parsed = _parsed(gold), _parsed(answer)
    return math_verify.verify(*parsed, allow_set_relation_comp=True, timeout_seconds=_timeout())


@functools.lru_cache(maxsize=4096)
def _parsed(latex: str) -> list[Any]:
    import math_verify

    # Only the LaTeX extractor is used, because the one for plain expressions calls eval().
    return math_verify.parse(
        f"\\boxed{{{latex}}}",
        [math_verify.LatexExtractionConfig(boxed_match_priority=0)],
        fallback_mode="no_fallback",
        extraction_mode="first_match",
        parsing_timeout=_timeout(),
    )


def _timeout() -> int | None:
    """Returns None outside the main thread, since only that may set math-verify's alarm signal."""
    return TIMEOUT_SECONDS if threading.current_thread() is threading.main_thread() else None
