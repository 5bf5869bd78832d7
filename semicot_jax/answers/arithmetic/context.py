"""Finds the signs, in the text around an equation, that it is not claimed as plain arithmetic."""

import re

_OTHER_ARITHMETIC = re.compile(
    r"""\b(?: [pb]?mod(?![a-z]) | m[oó]dul(?:o|ar) | congruen | residue | remainder(?!\ of\ [a-z])
            | (?:last|final|units?|ones|tens)'?\ (?:\S+\ )?digit | ends?\ in\ \W?\d | clock\b
            | (?:finite|galois)\ field | gf\( | characteristic\ \W?\d | z[_/]\W?[\dnp]
            | bas[ei]s?[ -]\W{0,2}(?:\d|[bnk]\b|two|three|four|five|six|seven|eight|nine|twelve)
            | (?:what|which)\ base | bin[aä]i?r | ternary | o[ck]tal | hexade
            | xor\b | boolean | bitwise | permutation )
        | \\equiv | [≡ℤ𝔽] | mathbb\W?[zf]\W?[_/] | \d(?:_\{?\d|[₀-₉]) | 进制 | 余数""",
    re.VERBOSE,
)
_DEFINED_OPERATOR = re.compile(
    r"\b[a-z] ?(?:\*|\\ast) ?[a-z]\W{0,3}(?:=|as|by|to)|\bdefine.{0,30}operat|operat.{0,30}defined"
)
_SECOND_THOUGHT = re.compile(
    r"""\b(?: (?:wait|hm+|oops|hold\ on|actually|sorry|i\ meant?|should\ (?:be|have|read))\b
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
            | fals[eo] | fail\w* | untrue | invalid | inconsistent | reject\w*
            | suppos\w* | whether | claim\w* | check\w* | verif\w* | would\ (?:need|mean|require)
            | (?:if|for|when|try\w*)\ \W{0,3}[a-z](?=\ ?=)
            | (?<!\\)approx\w* | round\w* | roughly | nearest | estimat\w* | carry | borrow )\b
        | n['’]t\b | \\neq?\b | != | ~~ | [?？≠✗✘❌不]""",
    re.VERBOSE,
)
_SENTENCE_START = re.compile(r"(?:(?<=[.!?] )|(?<=[\n。]))(?=[-*# ]{0,9}+[^\W\d_])")


def has_other_arithmetic(reply: str, question: str) -> bool:
    """Returns whether the texts speak of residues, another base, or an operator of their own."""
    both = f"{question}\n{reply}".lower()
    return bool(_OTHER_ARITHMETIC.search(both) or _DEFINED_OPERATOR.search(question.lower()))


def asserted_part(reply: str) -> str:
    """Returns the sentences of a reply that it neither doubts nor takes back.

    A second thought, such as "wait" or "a contradiction", may concern anything before it. A
    reservation, such as "not", "suppose" or "rounded", concerns its sentence and the one before.
    """
    kept, is_next_reserved = [], False
    for sentence in reversed(_SENTENCE_START.split(reply)):
        if _SECOND_THOUGHT.search(sentence.lower()):
            break
        is_reserved = _RESERVATION.search(sentence.lower()) is not None
        kept.append("\n" if is_reserved or is_next_reserved else sentence)
        is_next_reserved = is_reserved
    return "".join(reversed(kept))
