"""Recognizes the most common kind of right step, such as "she has 16 eggs - 3 eggs = 13 left".

This only saves time, because such a clause need not be parsed. It may miss a right step, but it
must never accept one that the full audit would call wrong.
"""

import re

from semicot_jax.answers.arithmetic.calculator import NOISE, Term, evaluate
from semicot_jax.answers.arithmetic.operands import VERBS
from semicot_jax.answers.arithmetic.tokens import value_of

_NUMBER = r"¤?\.?\d(?:[.,]?\d)*+"
_SIGN = r"[-+*/×÷x]"
_SPELLED_SIGN = "plus|minus|times|by"
# After a verb, a minus sign opens a new expression.
_UNITS = rf"(?:\ *+/?(?!(?:{_SPELLED_SIGN}|{'|'.join(sorted(VERBS))})\b)[a-z]{{2,}}+)*+\ *+"
_STEP = re.compile(
    rf"""(?:\D*=|•)?+                                                # a label: "total ="
         (?:(?:[^=≈]*\ )?(?!(?:{_SPELLED_SIGN}|(?<!total\ )of)\ )[a-z]{{2,}}+\ )?\ *+  # prose
         ({_NUMBER}){_UNITS} ((?:{_SIGN}\ *+{_NUMBER}{_UNITS})++)
         =\ *+({_NUMBER})(?![.,:‾\ ]{{0,2}}\d)                       # the whole of that number
         [^=≈]*+""",
    re.VERBOSE,
)
_OPERATION = re.compile(rf"({_SIGN}) *+({_NUMBER})")
_OPERATORS = {"×": "*", "x": "*", "÷": "/"}


def is_plainly_right(clause: str) -> bool:
    """Returns whether a clause holds a single equation, without brackets, that is exactly true."""
    if not (step := _STEP.fullmatch(clause)):
        return False
    first, operations, result = step.groups()
    if (value := value_of(first)) is None or (stated := value_of(result)) is None:
        return False
    terms: list[Term] = [value]
    for sign, number in _OPERATION.findall(operations):
        if (value := value_of(number)) is None:
            return False
        terms += _OPERATORS.get(sign, sign), value
    return (value := evaluate(terms)) is not None and abs(value[0] - stated[0]) <= NOISE * stated[0]
