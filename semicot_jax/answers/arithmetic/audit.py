"""Checks whether the arithmetic that a chain states is right, which is the step audit."""

from semicot_jax.answers.arithmetic.calculator import Term, evaluate
from semicot_jax.answers.arithmetic.context import find_claims, has_other_arithmetic
from semicot_jax.answers.arithmetic.equations import find_clauses, find_equations
from semicot_jax.answers.arithmetic.fast_path import is_plainly_right
from semicot_jax.answers.arithmetic.interpretations import holds, other_notations, reaches
from semicot_jax.answers.parsing.structure import split_chain

Verdicts = dict[tuple[Term, ...], bool]  # whether each calculation was given its right result


def arithmetic_ok(text: str, question: str = "") -> bool | None:
    """Returns whether the arithmetic equations in a chain's reply are right.

    A false alarm is worse than a miss. So an equation is a fault only if no usual reading of it
    holds, and the reply asserts it as ordinary arithmetic and leaves it standing. docs/audit.md
    gives the rules.

    Args:
        text: A chain's text, whose reasoning in thinking tags is skipped. Pass the `own_part` of a
            chain that may go on to another question.
        question: The question's text, which may call for other arithmetic, such as "modulo 7".

    Returns:
        False if there is a fault, True if some equation holds and none is false, and otherwise
        None.

    Example:
        >>> arithmetic_ok("2 + 3 = 5"), arithmetic_ok("13 - 5 = 10"), arithmetic_ok("x = 4")
        (True, False, None)
        >>> arithmetic_ok("3 * 4 = 5", question="What is 3 * 4 modulo 7?") is None
        True
    """
    reply, result = split_chain(text).reply, None
    for clause in find_clauses(reply):
        if is_plainly_right(clause):
            result = True
        elif verdicts := _verdicts(clause):
            if not all(verdicts.values()):
                return False if _has_fault(reply, question) else None
            result = True
    return result


def _has_fault(reply: str, question: str) -> bool:
    """Returns whether a reply that has a false equation is surely at fault."""
    # A question with a false equation is a puzzle that redefines its signs, or quotes a mistake.
    if has_other_arithmetic(reply, question) or any(map(_is_false, find_clauses(question))):
        return False
    false: set[tuple[Term, ...]] = set()  # the calculations whose latest result is wrong
    for sentence, corrections in find_claims(reply):
        for clause in find_clauses(sentence):
            if not false and is_plainly_right(clause):
                continue
            for calculation, is_right in _verdicts(clause).items():
                value = evaluate(calculation)
                if is_right or (value and round(value[0], 9) in corrections):
                    false.discard(calculation)
                else:
                    false.add(calculation)
    return bool(false)


def _is_false(clause: str) -> bool:
    return not all(_verdicts(clause).values())


def _verdicts(clause: str) -> Verdicts:
    """Checks a clause as it is written, unless another notation makes all of it right."""
    written = _as_written(clause)
    if not all(written.values()):
        for verdicts in map(_as_written, other_notations(clause)):
            if len(verdicts) >= len(written) and all(verdicts.values()):
                return verdicts
    return written


def _as_written(clause: str) -> Verdicts:
    """Checks a clause's equations, up to the first false one that it does not mend."""
    verdicts: Verdicts = {}
    equations = find_equations(clause)
    for equation in equations:
        verdict = holds(equation)
        if verdict is False:
            # The right value may follow a detour, as in "40 + 25 - 9 = 40 + 25 = 65 - 9 = 56".
            # This takes from the loop's own iterator, so checking goes on after the detour.
            verdict = any(reaches(equation.left, later.right) for later in equations)
        if verdict is not None:
            verdicts[equation.left.terms] = verdict
    return verdicts
