"""Finds the signs, in the text around an equation, that it is not claimed as plain arithmetic."""

import re
from typing import NamedTuple

_OTHER_ARITHMETIC = re.compile(
    r"""\b(?: [pb]?mod(?![a-z]) | m[oó]dul(?:o|ar) | congruen | residue | remainder(?!\ of\ [a-z])
            | (?:last|final|units?|ones|tens)'?\ (?:\S+\ )?digit | ends?\ in\ \W?\d | clock\b
            | (?:finite|galois)\ field | gf\( | characteristic\ \W?\d | z[_/]\W?[\dnp] | over\ \W?f_
            | bas[ei]s?[ -]\W{0,2}(?:\d|[bnk]\b|two|three|four|five|six|seven|eight|nine|twelve)
            | (?:what|which)\ base | bin[aä]i?r | ternary | o[ck]tal | hex(?:\b|ade)
            | xor\b | boolean | bitwise | permutation | overflows?\b | wraps?\ around )
        | \\equiv | [≡ℤ𝔽] | mathbb\W?[zf]\W?[_/] | \d(?:_\{?\d|[₀-₉]) | 进制 | 余数""",
    re.VERBOSE,
)
_DEFINED_OPERATOR = re.compile(
    r"\b[a-z] ?(?:\*|\\ast) ?[a-z]\W{0,3}(?:=|as|by|to)|\bdefine.{0,30}operat|operat.{0,30}defined"
)
_SECOND_THOUGHT = re.compile(
    r"""\b(?: (?: wait(?!\ (?:for|time|\d)) | hm+ | oops | hold\ on | scratch\ that | actually
                | sorry | i\ meant? | should\ (?:be|have|read) )\b
            | apolog | mistak | typo\b | slip\b | err(?:or|eur|o\b) | wrong | incorre
            | correct(?:ion|ed|ing) | mis(?:calc|comp|count|read|step)
            | re-?(?:calc|comput|check|evaluat|do\b) | double-check | contradi | imposs?[ií]b
            | absurd | warte\b | fehler | falsch | widerspr | unmöglich | faux | espera\b
            | ошиб | противореч )
        | 等等 | 不对 | 错 | 矛盾""",
    re.VERBOSE,
)
_RESERVATION = re.compile(
    r"""\b(?: (?<!answer\ is\ )(?<!answer:\ )no | not | cannot | never | nope
            | nicht | nein | kein\w* | non | pas | não | нет?
            | but | however | instead | rather | too | again | fix\w* | (?:is|s|was)\ off
            | fals[eo] | fail\w* | untrue | invalid | inconsistent | reject\w* | extraneous
            | suppos\w* | whether | claim\w* | check\w* | verif\w* | would\ (?:need|mean|require)
            | (?:if|for|when|try\w*)\ \W{0,3}[a-z](?=\ ?=)
            | (?<!\\)approx\w* | round(?:ed|ing|s?\ (?:up|down|off|to|it|this|that)) | roughly
            | nearest | estimat\w* | carry | borrow | (?:1|one)\ carried | after\ borrowing )\b
        | n['’]t\b | \\neq?\b | != | ~~ | [?？≠✗✘❌不]""",
    re.VERBOSE,
)
_SENTENCE_START = re.compile(r"(?:(?<=[.!?] )|(?<=[\n。]))(?=[-*# ]{0,9}+[^\W\d_])")
_FINAL_ANSWER = re.compile(r"answer|####|\\boxed", re.IGNORECASE)
_CLOSING_NUMBER = re.compile(
    r"[^\W\d]{2}[ ,:]{1,2}[*$\\( ]{0,4}(-?\d{1,3}(?:,?\d{3}){0,5}(?:\.\d{1,9})?)"
    r"[*$\\) ]{0,4}(?:[.,;!](?!\d)|$)",
    re.MULTILINE,
)


class Claim(NamedTuple):
    """A sentence with an equation, and the numbers that may be corrections of its last result."""

    sentence: str
    corrections: frozenset[float]


def has_other_arithmetic(reply: str, question: str) -> bool:
    """Returns whether the texts speak of residues, another base, or an operator of their own."""
    both = f"{question}\n{reply}".lower()
    return bool(_OTHER_ARITHMETIC.search(both) or _DEFINED_OPERATOR.search(question.lower()))


def find_claims(text: str) -> list[Claim]:
    """Returns the sentences with an equation that a text neither doubts nor takes back.

    A second thought, such as "wait" or "a contradiction", may concern anything before it. A
    reservation, such as "not", "suppose" or "rounded", concerns its sentence and the one before.
    """
    claims, following = [], ""
    for sentence in reversed(_SENTENCE_START.split(text)):
        if _SECOND_THOUGHT.search(sentence.lower()):
            break
        if _has_equation(sentence) and not _RESERVATION.search(f"{sentence} {following}".lower()):
            claims.append(Claim(sentence, _corrections(sentence, following)))
        following = sentence
    return claims[::-1]


def _has_equation(sentence: str) -> bool:
    return "=" in sentence or "≈" in sentence or "\\approx" in sentence


def _corrections(sentence: str, following: str) -> frozenset[float]:
    """Returns the numbers that end a phrase after a result, as 56 in "8 * 7 = 54. Make that 56."

    The final answer and the operands of the next step correct nothing: they leave the slip unsaid.
    """
    prose = sentence.rpartition("=")[2] + ("" if _has_equation(following) else following)
    numbers = _CLOSING_NUMBER.findall(_FINAL_ANSWER.split(prose)[0])
    return frozenset(float(number.replace(",", "")) for number in numbers)
