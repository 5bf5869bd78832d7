"""Finding a question's options by their text or their value."""

import functools
import re
import string
from typing import NamedTuple

from semicot_jax.answers.markup import plain
from semicot_jax.answers.numerals import canonical, find_numerals, spaced
from semicot_jax.records import Question

_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+|[-+*/:^√π<>=%]")
_ARTICLES = frozenset({"a", "an", "the"})
_AMOUNT_ONLY = re.compile(r"(?:Rs\.?|[€£¥₹])?\s*#\s*(?:%|°|[^\W\d]{2,}[\w ./^]*|[mgsl])?\.?")


class _Option(NamedTuple):
    letter: str
    key: str
    value: str | None  # canonical, if the option is one amount


def option_equal_to(text: str, question: Question) -> str | None:
    """The first option with this text. Published questions do repeat an option."""
    key = _key(text)
    return next((o.letter for o in _options(question.choices) if key and o.key == key), None)


def option_with_value(value: str, question: Question) -> str | None:
    """The option with this amount, unless two have it in different units."""
    matches = [option for option in _options(question.choices) if option.value == value]
    return matches[0].letter if len({option.key for option in matches}) == 1 else None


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
    texts = map(plain, choices)
    return tuple(
        _Option(letter, _key(text), _amount(spaced(text)))
        for letter, text in zip(string.ascii_uppercase, texts, strict=False)
    )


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
