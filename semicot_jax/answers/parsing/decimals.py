"""Tells whether a text uses a decimal point or a decimal comma, and rewrites it with points.

Only numbers such as 1.250 and 1,250 can be read in both ways. The other numbers of the question and
the chain decide for them, and failing that the language does.
"""

import functools
import re
from fractions import Fraction
from typing import Literal

from semicot_jax.answers.parsing.prose import CLOSING_LENGTH

Convention = Literal["point", "comma", "open"]

UNREADABLE = "0/0"  # this replaces a number that stays ambiguous, so that no reader can use it

# These are common words of each language. Spanish is apart, because its countries differ.
_WORDS: dict[Convention, str] = {
    "point": "the The is of and to are what What How many much we so So each has answer Answer",
    "comma": """der das und ist ein Ein eine viele wie Wie für mit sind nicht kostet kosten
        insgesamt Antwort le les des est une et combien Combien il dans pour donc Réponse
        réponse coûte coûtent du au Was di che quanti quante sono è risposta het een hoeveel
        zijn antwoord não são uma um quantos Quantos quantas resposta é jest ile się odpowiedź
        och är hur bir kaç için cevap yang dan berapa Berapa adalah Jawaban là của và bao nhiêu
        Đáp án и в на за стоит сколько Сколько Ответ это""",
    "open": "el los las es cuántos cuántas cuánto ¿Cuántos ¿Cuántas ¿Cuánto respuesta una tiene",
}
_LANGUAGE_OF = {word: kind for kind, words in _WORDS.items() for word in words.split()}

_SEPARATED = re.compile(r"[.,'’ }](?<=[\d,].)\d")
_SPACE = r"(?:['’ ~\u00a0\u202f]|\\[ ,;])"
_NUMBER = re.compile(rf"(?<![\d.,])\d++(?:(?:[.,]|\{{,\}})\d++|{_SPACE}\d{{3}}(?![\d/]))++")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_WITH_POINT = re.compile(r"(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?")
_WITH_COMMA = re.compile(r"(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d+)?")
# No list of numbers looks like these, so they show a decimal comma even in English.
_SURELY_COMMA = re.compile(
    r",(?:(?<=\d\.\d{3},)\d\d?(?![\d.])|\d\d? ?€)|\{,\}\d\d?(?!\d)|€ ?\d+,\d\d\b"
)
_PAIR = re.compile(r"(?:(?<!\\)[(\[]|\\\{)-?\Z")
_STEP = re.compile(
    r"(?<![\d.,])(\d{1,6})(?: ?([×x*+/÷]) ?|(\}\{))(\d{1,6})\}? ?= ?([1-9]\d{0,2})([.,])(\d{3})\b"
)


def with_decimal_points(text: str, question: str) -> str:
    """Rewrites the numbers of a chain so that their decimal sign is the point.

    Example:
        >>> with_decimal_points("3 × 9.000 = 27.000", "Was kosten 3 Autos für 9000 Euro?")
        '3 × 9000 = 27000'
    """
    asked = _question_language(question) or "point"
    if asked == "point" and (" the " in text or not _SEPARATED.search(text)):
        language: Convention = "point"
    else:
        language = _language(text[-400:]) or asked
    if asked == language == "point" and not (
        _SURELY_COMMA.search(text) or _SURELY_COMMA.search(question)
    ):
        return text
    shown = _shown(f"{question[-CLOSING_LENGTH:]}\n{text[-CLOSING_LENGTH:]}")

    def rewrite(found: re.Match[str]) -> str:
        number = _bare(found)
        if not _AMBIGUOUS.fullmatch(number):
            return _as(number, "comma") if _fits(found) == {"comma"} else number
        grouping: Convention = "comma" if "." in number else "point"
        if number.endswith("000"):  # three zeros are decimals only by a rare habit
            return _as(number, grouping) if shown <= {grouping} or len(shown) > 1 else UNREADABLE
        conventions = shown or {language}
        # Models often group digits with commas in any language, so only a number can rule that out.
        is_open = len(conventions) > 1 or not (shown or language in ("point", grouping))
        return UNREADABLE if is_open else _as(number, *conventions)

    return _NUMBER.sub(rewrite, text)


def gold_with_decimal_point(gold: str, question: str) -> str:
    """Like `with_decimal_points`, for a gold answer, which a program may have written.

    So 1.125 and 2,125 are read as in English, unless the question has decimal commas itself.
    """
    if gold.isdecimal():
        return gold
    if not _AMBIGUOUS.fullmatch(gold) or gold.endswith(".000"):
        return with_decimal_points(gold, question)
    is_foreign = _question_language(question) in ("comma", "open")
    return UNREADABLE if is_foreign and "comma" in _shown(question[-CLOSING_LENGTH:]) else gold


def _language(text: str) -> Convention | None:
    """Returns the convention of the text's language, or None if it has too few known words."""
    words = _LANGUAGE_OF.keys() & text.replace(":", " ").replace("*", " ").split()
    found = [_LANGUAGE_OF[word] for word in words]
    return max(_WORDS, key=found.count) if len(found) > 1 else None


@functools.lru_cache(maxsize=256)  # the chains of one question arrive together
def _question_language(question: str) -> Convention | None:
    return _language(question[-CLOSING_LENGTH:])


def _shown(text: str) -> set[Convention]:
    """Returns the conventions that the text's numbers and steps prove."""
    shown: set[Convention] = set()
    integers = set(re.findall(r"\d{4,6}", text))
    for found in _NUMBER.finditer(text):
        if len(fits := _fits(found)) == 1:
            shown |= fits
        elif fits and re.sub("[.,]", "", number := _bare(found)) in integers - {number}:
            shown.add("comma" if "." in number else "point")  # 9.000 is also written as 9000
    for a, operator, _, b, whole, sign, rest in _STEP.findall(text.replace("{,}", ",")):
        if operator in ("/", "÷", ""):
            result = Fraction(int(a), int(b) or 1)
        else:
            result = Fraction(int(a) + int(b) if operator == "+" else int(a) * int(b))
        if result == int(whole + rest):
            shown.add("comma" if sign == "." else "point")
        elif abs(result * 1000 - int(whole + rest)) < 1:
            shown.add("point" if sign == "." else "comma")
    return shown


def _fits(found: re.Match[str]) -> set[Convention]:
    """Returns the conventions in which a number is well formed. A pair, as in (1,2), fits none."""
    if _PAIR.search(found.string, max(0, found.start() - 3), found.start()):
        return set()
    forms: dict[Convention, re.Pattern[str]] = {"point": _WITH_POINT, "comma": _WITH_COMMA}
    return {name for name, form in forms.items() if form.fullmatch(_bare(found))}


def _bare(found: re.Match[str]) -> str:
    return re.sub(_SPACE, "", found[0]).replace("{,}", ",")


def _as(number: str, convention: Convention) -> str:
    if convention == "comma":
        return number.replace(".", "").replace(",", ".")
    return number.replace(",", "")
