"""Finds the option of a multiple-choice question by its letter, its text or its value."""

import functools
import re
import string
from typing import NamedTuple

from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import canonical, find_numerals, spaced
from semicot_jax.answers.units import same_quantity, unit_at, with_unit
from semicot_jax.records import Question

_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+|[-+*/:^√π<>=%]")
_ARTICLES = frozenset({"a", "an", "the"})
_FORMULA = re.compile(r"(?=.*\d)(?!.*[^\W\d]{5}|.*[^\x00-\x7f√π]).*")
_AMOUNT_ONLY = re.compile(r"(?:Rs\.?|[€£¥₹])?\s*#\s*(?:%|°|[^\W\d]{2,}[\w ./^]*|[mgsl])?\.?")


class _Option(NamedTuple):
    letter: str  # copies of one option, which AQuA has, all take the first copy's letter
    text: str
    key: str  # the text without case, punctuation or a leading article
    value: str | None  # the canonical number, if the option is a single amount


def option_equal_to(text: str, question: Question) -> str | None:
    """Returns the letter of the option with this text, or None.

    Case and punctuation are ignored, provided that only one option then matches.
    """
    options = _options(question.choices)
    if exact := [option for option in options if option.text == text.strip().removesuffix(".")]:
        return exact[0].letter
    key = _key(text)
    return _only({option.letter for option in options if key and option.key == key})


def offered(letter: str, question: Question) -> str | None:
    """Returns the letter's canonical form, or None if the question has no such option.

    A question with no `choices` may list them in its text, so any letter is accepted for it.
    """
    if not question.choices:
        return letter
    options, index = _options(question.choices), ord(letter) - ord("A")
    return options[index].letter if 0 <= index < len(options) else None


def option_with_value(value: str, question: Question) -> str | None:
    """Returns the letter of the option with this amount, unless several have it."""
    options = _options(question.choices)
    return _only(
        {each.letter for each in options if each.value and same_quantity(each.value, value)}
    )


def option_numbered(number: int, question: Question, explicit: bool) -> str | None:
    """Returns the letter of the option at this place, counted from 1.

    Unless the chain is `explicit` that it names a place, the number may be a result instead. It
    then counts only if no option is an amount or a formula, or has this number in it.
    """
    options = _options(question.choices)
    if not 1 <= number <= len(options):
        return None
    is_result = any(
        o.value or _FORMULA.fullmatch(o.key) or f"{number}" in o.key.split() for o in options
    )
    return options[number - 1].letter if explicit or not is_result else None


def options_within(text: str, question: Question) -> tuple[set[str], str]:
    """Returns the letters of the non-numeric options in a sentence, and its remaining words."""
    letters, rest = set(), f" {_key(text)} "
    # The longest option is tried first, so that "ice cream" is not also a mention of "ice".
    for option in sorted(_options(question.choices), key=lambda option: -len(option.key)):
        if option.value is None and len(option.key) > 1 and f" {option.key} " in rest:
            letters.add(option.letter)
            rest = rest.replace(f" {option.key} ", " ")
    return letters, rest.replace("n t ", "n't ")


@functools.lru_cache(maxsize=256)  # the chains of one question arrive together
def _options(choices: tuple[str, ...]) -> tuple[_Option, ...]:
    options = []
    for choice in choices[: len(string.ascii_uppercase)]:
        letter, text = string.ascii_uppercase[choices.index(choice)], plain(choice)
        options.append(_Option(letter, text.removesuffix("."), _key(text), _amount(spaced(text))))
    return tuple(options)


def _only(letters: set[str]) -> str | None:
    return letters.pop() if len(letters) == 1 else None


def _key(text: str) -> str:
    tokens = _TOKEN.findall(text.casefold())
    has_article = len(tokens) > 1 and tokens[0] in _ARTICLES and tokens[1].isalpha()
    return " ".join(tokens[1:] if has_article else tokens)


def _amount(text: str) -> str | None:
    """Returns the canonical number of a text that is one number with at most a currency or unit."""
    numerals = find_numerals(text)
    if len(numerals) != 1:
        return None
    value, start, end = numerals[0]
    is_amount = _AMOUNT_ONLY.fullmatch(f"{text[:start]}#{text[end:]}")
    if value is None or not is_amount:
        return None
    unit = unit_at(text, end)
    return with_unit(
        canonical(value), unit["unit"] if unit and unit.end() >= len(text) - 1 else None
    )
