"""Finding a question's options by their text or their value."""

import functools
import re
import string
from typing import NamedTuple

from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import canonical, find_numerals, spaced
from semicot_jax.records import Question

_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+|[-+*/:^√π<>=%]")
_ARTICLES = frozenset({"a", "an", "the"})
_AMOUNT_ONLY = re.compile(r"(?:Rs\.?|[€£¥₹])?\s*#\s*(?:%|°|[^\W\d]{2,}[\w ./^]*|[mgsl])?\.?")


class _Option(NamedTuple):
    letter: str  # AQuA repeats options: copies are one answer, and take the first one's letter
    text: str
    key: str
    value: str | None  # canonical, if the option is one amount


def option_equal_to(text: str, question: Question) -> str | None:
    """The option with this text, ignoring case and punctuation where that leaves only one."""
    options = _options(question.choices)
    if exact := [option for option in options if option.text == text.strip().removesuffix(".")]:
        return exact[0].letter
    key = _key(text)
    return _only({option.letter for option in options if key and option.key == key})


def offered(letter: str, question: Question) -> str | None:
    """The letter's canonical form, if there is such an option.

    A question with no `choices` may list them in its text, so there any letter passes.
    """
    if not question.choices:
        return letter
    options, index = _options(question.choices), ord(letter) - ord("A")
    return options[index].letter if 0 <= index < len(options) else None


def option_with_value(value: str, question: Question) -> str | None:
    """The option with this amount, unless two have it in different units."""
    return _only({option.letter for option in _options(question.choices) if option.value == value})


def options_within(text: str, question: Question) -> tuple[set[str], str]:
    """The worded options that a sentence mentions, and the rest of the sentence."""
    letters, rest = set(), f" {_key(text)} "
    # Longest first, so that "ice cream" is not also a mention of "ice".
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
    numerals = find_numerals(text)
    if len(numerals) != 1:
        return None
    value, start, end = numerals[0]
    is_amount = _AMOUNT_ONLY.fullmatch(f"{text[:start]}#{text[end:]}")
    return canonical(value) if value is not None and is_amount else None
