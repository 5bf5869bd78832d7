"""Computes the value of a LaTeX formula at 60 digits, with fixed values for its variables."""

import re
import zlib
from typing import Any

import mpmath

_MATH = mpmath.MPContext()
_MATH.dps = 60
_LARGEST = _MATH.mpf(10) ** 10_000
_SURE = _MATH.mpf(10) ** 25  # up to here, the digits that are compared tell n from n + 1
_NOISE = _MATH.mpf(10) ** -50  # a value below this may be a zero with a rounding error
_TOKEN = re.compile(r"\d+\.?\d*|\.\d+|\\[a-zA-Z]+|[A-Za-z](?:_\w|_\{\w+\})?|\S")
_SYMBOL = re.compile(r"[A-Za-z](?:_.+)?|\\(?:alpha|beta|theta|phi|lambda|mu|omega|sigma)")
_CLOSERS = {"(": ")", "{": "}", "[": "]"}
_CONSTANTS = {"\\pi": _MATH.pi, "e": _MATH.e, "i": _MATH.j}
_FUNCTIONS = {
    **{f"\\{name}": getattr(_MATH, name) for name in ("sin", "cos", "tan", "cot", "sec", "csc")},
    **{f"\\arc{name}": getattr(_MATH, f"a{name}") for name in ("sin", "cos", "tan")},
    "\\ln": _MATH.ln,
}
_OPERATORS = frozenset({"*", "\\cdot", "\\times", "/", "\\div"})
_ENDS_PRODUCT = frozenset({"", "+", "-", *_CLOSERS.values()})


def values(latex: str) -> tuple[Any, ...] | None:
    """Returns a formula's value at four points, of which the first two have positive variables.

    It returns None for a formula with anything but arithmetic, roots and common functions.
    """
    try:
        first = _Parser(latex, point=0)
        value = first.whole()
        if not first.has_variables:
            return (value,)
        return value, *(_Parser(latex, point).whole() for point in (1, 2, 3))
    except (ValueError, ZeroDivisionError, RecursionError):
        return None


def are_equal(first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
    """Returns whether two results of `values` agree to 30 digits.

    It raises `ValueError` if that proves nothing: for values that are very large or nearly zero,
    and for formulas that differ only where a variable is negative.
    """
    count = max(len(first), len(second))
    pairs = [(first[i % len(first)], second[i % len(second)]) for i in range(count)]
    agree = [_MATH.almosteq(a, b, 1e-30, 0) for a, b in pairs]
    if any(0 < abs(a) + abs(b) < _NOISE for a, b in pairs[:2]):
        raise ValueError
    if not all(agree[:2]):
        return False
    if not all(agree) or any(abs(a) > _SURE for a, _ in pairs):
        raise ValueError
    return True


class _Parser:
    """Evaluates a formula by recursive descent, and raises `ValueError` for what it cannot read."""

    def __init__(self, latex: str, point: int) -> None:
        self._tokens = _TOKEN.findall(latex)[::-1]
        self._point, self.has_variables = point, False

    def whole(self) -> Any:
        return self._sum(until="")

    def _next(self) -> str:
        return self._tokens[-1] if self._tokens else ""

    def _take(self) -> str:
        return self._tokens.pop() if self._tokens else ""

    def _sum(self, until: str) -> Any:
        total = self._product()
        while self._next() in ("+", "-"):
            total += self._product()
        if self._take() != until:
            raise ValueError
        return total

    def _product(self) -> Any:
        value = self._power()
        while (token := self._next()) not in _ENDS_PRODUCT:
            if token in _OPERATORS:
                self._take()
            elif token[-1].isdigit() and "_" not in token:
                raise ValueError  # two numbers in a row are no product
            if token not in ("/", "\\div"):
                value *= self._power()
                continue
            value /= self._power()
            if self._next() not in _ENDS_PRODUCT | _OPERATORS:
                raise ValueError  # 1/2x may be read in two ways
        return _bounded(value)

    def _power(self) -> Any:
        if self._next() in ("+", "-"):
            return self._power() if self._take() == "+" else -self._power()
        value = self._atom()
        if self._next() == "!" and self._take():
            value = _MATH.factorial(_bounded(value, 100))
        if self._next() == "^" and self._take():
            value = _MATH.power(value, _bounded(self._atom(), 10_000))
        return _bounded(value)

    def _argument(self) -> Any:
        r"""Reads a command's argument. Without braces that is one digit, as in `\frac34`."""
        if (token := self._next()).isdecimal() and len(token) > 1:
            self._tokens[-1:] = token[1:], token[0]
        return self._atom()

    def _atom(self) -> Any:
        token = self._take()
        if token in _CLOSERS:
            return self._sum(until=_CLOSERS[token])
        if token in _CONSTANTS:
            return +_CONSTANTS[token]
        if token == "\\frac":
            return self._argument() / self._argument()
        if token == "\\binom":
            return _MATH.binomial(
                _bounded(self._argument(), 1000), _bounded(self._argument(), 1000)
            )
        if token == "\\sqrt":
            degree, base = self._atom() if self._next() == "[" else 2, self._atom()
            is_real = degree % 2 == 1 and _MATH.im(base) == 0 and _MATH.re(base) < 0
            return -_MATH.power(-base, 1 / degree) if is_real else base ** (1 / _MATH.mpf(degree))
        if token in _FUNCTIONS or (token == "\\log" and self._take() == "_"):
            base = [self._argument()] if token == "\\log" else []
            value = _FUNCTIONS.get(token, _MATH.log)(_bounded(self._atom(), 1000), *base)
            if self._next() not in _ENDS_PRODUCT and self._next() not in _FUNCTIONS:
                raise ValueError  # the argument of `\sin 2x` may go on
            return value
        if _SYMBOL.fullmatch(token):
            self.has_variables = True
            name = f"{self._point} {token}".replace("{", "").replace("}", "")
            scale = (1, 23, -1, (-1) ** ord(token[-1]))[self._point]
            return scale * (0.3 + _MATH.mpf(zlib.crc32(name.encode())) / 2**31)
        if not (token.isascii() and token.strip(".")[:1].isdigit()):
            raise ValueError
        if self._next() == "\\frac":
            raise ValueError  # this may be a mixed number or a product
        return _MATH.mpf(token)


def _bounded(value: Any, limit: Any = _LARGEST) -> Any:
    if not abs(value) <= limit:
        raise ValueError
    return value
