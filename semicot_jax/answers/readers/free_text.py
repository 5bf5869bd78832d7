"""Reads a short free-text answer, such as a word or a name."""

import re
import unicodedata

from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.prose import (
    NEGATION,
    REFUSAL,
    UNUSABLE,
    closing_sentences,
    without_reason,
)
from semicot_jax.records import Question

_BARE_WORD = re.compile(r"([A-Za-z]+)\.?")
_QUOTED = r"""(?:"[^"]{1,200}"|“[^”]{1,200}”|'[^']{1,200}'(?!\w)|‘[^’]{1,200}’(?!\w)
               |\*\*[^*]{1,200}\*\*|`[^`]{1,200}`|「[^」]{1,200}」|«[^»]{1,200}»)"""
_LEADING_QUOTE = re.compile(rf"{_QUOTED}(?=[\s.,;!。]|\Z)", re.VERBOSE)
_CLOSING_QUOTE = re.compile(
    rf"(?:\b(?:is|be|get|gives|us|you|yields|forms?|makes|spells?|answer|word|string|in)|[:=])"
    rf"\ (?P<quote>{_QUOTED})[.!]?\Z",
    re.VERBOSE,
)
_ANOTHER_QUOTE = re.compile(rf",?\ (?:or|and)\ {_QUOTED}", re.VERBOSE)
_HEDGE = re.compile(
    r"either\b.+\bor\b|.+\bor (?:maybe|perhaps|possibly)\b|\w+ or \w+\.?\Z", re.IGNORECASE
)
_GLOSS = re.compile(r"(?<=\w)(?:, (?:the|an?|which|who) .*| \(\w[^()]*\)\.?)\Z")
_HAS_CONTENT = re.compile(r"[^\s.*_…?-]")
_WRAPPING = " \"'「」«»"
_MAX_BARE_WORDS = 3


def normalized(text: str) -> str:
    """Returns the text in lower case, without extra spaces, markup, quotes or final punctuation."""
    text = unicodedata.normalize("NFKC", plain(text)).casefold()
    return " ".join(text.split()).lstrip(_WRAPPING).rstrip(_WRAPPING + ".,;:!。")


def stated(statement: str, question: Question, context: str = "") -> str | None:
    """Returns the phrase that a statement gives, without the reason or explanation after it."""
    if (word := _BARE_WORD.fullmatch(statement)) and not REFUSAL.match(statement):
        return word[1].lower()
    if quote := _LEADING_QUOTE.match(statement):
        return UNUSABLE if _ANOTHER_QUOTE.match(statement, quote.end()) else normalized(quote[0])
    if REFUSAL.search(statement) or _HEDGE.match(statement):
        return UNUSABLE
    closing = _CLOSING_QUOTE.search(statement)
    answer = normalized(closing["quote"] if closing else _GLOSS.sub("", without_reason(statement)))
    return answer if _HAS_CONTENT.search(answer) else None


def inferred(text: str, question: Question) -> str | None:
    """Returns the quoted result that ends the chain, or the whole chain if it is a few words."""
    sentences = closing_sentences(text)
    if not sentences or REFUSAL.search(sentences[-1]) or NEGATION.search(sentences[-1]):
        return None
    if closing := _CLOSING_QUOTE.search(sentences[-1]):
        return normalized(closing["quote"])
    is_bare = len(sentences) == 1 and len(text.split(maxsplit=_MAX_BARE_WORDS)) <= _MAX_BARE_WORDS
    return stated(sentences[0], question) if is_bare else None
