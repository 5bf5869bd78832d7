"""Lists the values that a writer may have meant by one side of an equation."""

from fractions import Fraction

from semicot_jax.answers.arithmetic.calculator import FRACTION_BAR, NEGATE, Term, Value, evaluate
from semicot_jax.answers.arithmetic.operands import Side

_PERCENT = Fraction(1, 100)


def possible_values(side: Side, is_bulleted: bool = False) -> set[Value]:
    """Returns a side's value under each way of reading its percent signs, slashes and bullet."""
    variants = [side.terms, *_with_percentages(side)]
    variants += [_with_fractions(terms) for terms in variants if "/" in terms]
    if is_bulleted:
        variants += [[NEGATE, *terms] for terms in variants]
    return {value for terms in variants if (value := evaluate(terms)) is not None}


def carried_values(side: Side) -> set[Value]:
    """Returns the operands that may be the previous result, such as 5 in "2 + 3 = 5 * 2 = 10"."""
    terms = side.terms
    if side.is_number or (terms[0] == "(" and terms.index(")") == len(terms) - 1):
        return set()
    start = next(index for index, term in enumerate(terms) if term != "(")
    end = start + (2 if terms[start] == NEGATE else 1)
    openings = [terms[start:end]]
    if terms[end : end + 1] == ["/"]:
        openings.append(terms[start : end + 2])
    if terms[-2] not in (NEGATE, "^"):
        openings.append(terms[-1:])
    values = (evaluate(opening) for opening in openings if not isinstance(opening[-1], str))
    found = {value for value in values if value is not None}
    return found | {value * _PERCENT for value in found if "%" in side.tokens.kinds}


def _with_percentages(side: Side) -> list[list[Term]]:
    """Returns variants of the side in which 10% is 0.1, and "50 + 10%" is 55."""
    kinds = side.tokens.kinds
    if "%" not in kinds:
        return []
    marks = iter([kinds[at + 1 : at + 2] == "%" for at, kind in enumerate(kinds) if kind == "n"])
    scaled = [
        term * _PERCENT if not isinstance(term, str) and next(marks) else term
        for term in side.terms
    ]
    variants = [scaled, ["(", *side.terms, ")", "*", _PERCENT]]
    if kinds.rstrip("u").endswith("n%") and scaled[-2:-1] in (["+"], ["-"]):
        base = scaled[:-2]
        variants.append(["(", *base, ")", "*", "(", 1, *scaled[-2:], ")"])
    return variants


def _with_fractions(terms: list[Term]) -> list[Term]:
    """Returns the terms with fractions bound first, so "6 / 1/2" is 12 and "1/2 / 1/4" is 2."""
    bound = list(terms)
    for index in range(len(bound) - 2, 0, -1):
        if bound[index] == "/" and bound[index + 2 : index + 3] != [FRACTION_BAR]:
            bound[index] = FRACTION_BAR
    return bound
