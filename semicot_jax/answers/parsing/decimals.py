"""Tells whether a text uses a decimal point or a decimal comma, and rewrites it with points.

Only numbers such as 1.250 and 1,250 can be read in both ways. The other numbers of the question and
the chain decide for them, and failing that the language does.
"""

import functools
import re
from typing import Literal

from semicot_jax.answers.parsing.prose import CLOSING_LENGTH

Convention = Literal["point", "comma", "open"]

UNREADABLE = "0/0"  # this replaces a number that stays ambiguous, so that no reader can use it

# These are common words that English lacks. Spanish is apart, because its countries differ.
_WORDS: dict[Convention, str] = {
    "point": "the is of and to are what how many much we so each has answer",
    "comma": """der das und ist ein eine viele wie für mit sind nicht kostet kosten antwort
        insgesamt le les des est une et combien il dans pour donc réponse di che quanti quante sono
        è risposta het een hoeveel zijn antwoord não são uma um quantos quantas resposta é jest ile
        się odpowiedź och är hur bir kaç için cevap yang dan berapa adalah jawaban là của và nhiêu
        и в на сколько ответ это""",
    "open": "el los las es cuántos cuántas cuánto cuál respuesta una tiene",
}
_LANGUAGE_OF = {word: kind for kind, words in _WORDS.items() for word in words.split()}

_SEPARATED = re.compile(r"[.,'’ ](?<=\d.)\d")
_NUMBER = re.compile(r"(?<![\d.,])\d++(?:(?:[.,]|\{,\})\d++|['’ \u00a0\u202f]\d{3}(?![\d/]))++")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SPACES = re.compile(r"['’ \u00a0\u202f]")
_WITH_POINT = re.compile(r"(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?")
_WITH_COMMA = re.compile(r"(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d+)?")
# No list of numbers looks like these, so they show a decimal comma even in English.
_SURELY_COMMA = re.compile(
    r",(?:(?<=\d\.\d{3},)\d\d?(?![\d.])|\d\d? ?€)|\{,\}\d\d?(?!\d)|€ ?\d+,\d\d\b"
)
_PAIR = re.compile(r"[(\[]-?\d+,\d+[)\]]")


def with_decimal_points(text: str, question: str) -> str:
    """Rewrites the numbers of a chain so that their decimal sign is the point.

    Example:
        >>> with_decimal_points("3 × 9.000 = 27.000", "Was kosten 3 Autos zu 9000 Euro?")
        '3 × 9000 = 27000'
    """
    language = _question_language(question) or "point"
    if language == "point" and " the " not in text and _SEPARATED.search(text):
        language = _language(text[-200:]) or "point"  # the reply may be in another language
    if language == "point" and not (_SURELY_COMMA.search(text) or _SURELY_COMMA.search(question)):
        return text
    shown = _shown(f"{question[-CLOSING_LENGTH:]}\n{text[-CLOSING_LENGTH:]}")

    def rewrite(found: re.Match[str]) -> str:
        number = _bare(found)
        if not _AMBIGUOUS.fullmatch(number):
            return _as(number, "comma") if _fits(found) == {"comma"} else number
        if len(shown) == 1:
            return _as(number, *shown)
        if number.endswith("000"):  # nobody writes three zeros as decimals without a reason
            is_grouped = ("." in number) == (language == "comma") or language == "open"
            return re.sub("[.,]", "", number) if is_grouped else UNREADABLE
        return UNREADABLE if shown or language != "comma" else _as(number, "comma")

    return _NUMBER.sub(rewrite, text)


def gold_with_decimal_point(gold: str, question: str) -> str:
    """Like `with_decimal_points`, for a gold answer, which a program may have written.

    So 1.125 and 2,125 are read as in English, unless the question has decimal commas itself.
    """
    if not _AMBIGUOUS.fullmatch(gold) or gold.endswith(".000"):
        return with_decimal_points(gold, question)
    is_foreign = _question_language(question) in ("comma", "open")
    return UNREADABLE if is_foreign and "comma" in _shown(question[-CLOSING_LENGTH:]) else gold


def _language(text: str) -> Convention | None:
    """Returns the convention of the text's language, or None if it has too few known words."""
    words = _LANGUAGE_OF.keys() & text.lower().replace(":", " ").replace("*", " ").split()
    found = [_LANGUAGE_OF[word] for word in words]
    return max(_WORDS, key=found.count) if found else None


@functools.lru_cache(maxsize=256)  # the chains of one question arrive together
def _question_language(question: str) -> Convention | None:
    return _language(question[-CLOSING_LENGTH:])


def _shown(text: str) -> set[Convention]:
    """Returns the conventions that the text's numbers prove."""
    shown: set[Convention] = set()
    integers = set(re.findall(r"\d{4,6}", text))
    for found in _NUMBER.finditer(text):
        if len(fits := _fits(found)) == 1:
            shown |= fits
        elif fits and re.sub("[.,]", "", number := _bare(found)) in integers - {number}:
            shown.add("comma" if "." in number else "point")  # 9.000 is also written as 9000
    return shown


def _fits(found: re.Match[str]) -> set[Convention]:
    """Returns the conventions in which a number is well formed. A pair, as in (1,2), fits none."""
    if _PAIR.match(found.string, max(0, found.start() - 1)):
        return set()
    forms: dict[Convention, re.Pattern[str]] = {"point": _WITH_POINT, "comma": _WITH_COMMA}
    return {name for name, form in forms.items() if form.fullmatch(_bare(found))}


def _bare(found: re.Match[str]) -> str:
    return _SPACES.sub("", found[0]).replace("{,}", ",")


def _as(number: str, convention: Convention) -> str:
    if convention == "comma":
        return number.replace(".", "").replace(",", ".")
    return number.replace(",", "")
