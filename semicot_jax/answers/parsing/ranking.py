"""Chooses which of a sentence's numbers is the answer.

Chat models often close by restating the question ("7 boxes with 6 pears each"), so the last number
may well be one that the question gave. The likeliest answer is a number that was computed, is not
in the question, and counts what the question asks for.
"""

import functools
import re
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import Numeral, find_numerals, spaced
from semicot_jax.answers.parsing.prose import CLOSING_LENGTH
from semicot_jax.records import Question

# This matches a sentence up to its last "=", ", so" or the like, which is where the result begins.
PIVOT = re.compile(
    r".*(?:[=≈]| equals |, so |(?:for|gives|giving|makes|making) a total of )", re.DOTALL
)
_ASKED_NOUN = re.compile(r"how (?:many|much) (?:more |total |fewer )?((?:\w+ ?){1,2})")
_NEXT_WORDS = re.compile(r" (?:more |total |fewer )?((?:[^\W\d]+ ?){1,2})")
_RESULT_LEAD = re.compile(r"(?:[=≈]|\bequals|\bequal to)[\s€£¥₹]{0,4}\Z")
_PREDICATE_LEAD = re.compile(r"(?:\b(?:is|are|be|was|were|total of|leaves|left with)|:) \Z")
_BACKGROUND_LEAD = re.compile(
    r"\b(?:the|all|those|these|his|her|their|remaining|other|each|every|per|after|from|among"
    r"|(?<!total )of|(?<!left )with|than|initial|original) \Z"
)
_DENIED_LEAD = re.compile(
    r"(?:\bnot|n't(?: be)?|instead of|(?:rather|more|less|greater|fewer) than) \Z"
)
_SUBORDINATE = re.compile(
    r"\b(?:after|if|when|since|because|before|while|given|assuming|using|considering)\b[^,]*+",
    re.IGNORECASE,
)
_OPERAND = re.compile(r"(?: [a-z]+){0,3}[ )]{0,3}(?:[+*×÷=]|[-/x] |-\d)")
_PRONOUN_ONE = re.compile(r"one\b(?! [a-z])|one (?:of|another|can|could|would|must|is|has|way)\b")


class QuestionFacts(NamedTuple):
    """The numbers that a question gives, and the nouns that follow its "how many" or "how much"."""

    givens: frozenset[Fraction | None]
    asked_nouns: frozenset[str]


def choose(
    text: str,
    numerals: list[Numeral],
    question: Question,
    earlier: Callable[[], list[str]],
    stressed: str = "",
) -> int | None:
    """Returns the index of the numeral that is most likely the answer, or None if none can be.

    Args:
        text: One sentence in plain text.
        numerals: Its numerals.
        question: The question that the chain answers.
        earlier: Returns the sentences before it. It is called only if several numerals compete.
        stressed: The parts of the sentence that were written in bold.
    """
    candidates = [index for index, numeral in enumerate(numerals) if _may_answer(text, numeral)]
    if len(candidates) <= 1:
        return candidates[0] if candidates else None
    facts = question_facts(question.text)
    results = last_results([text]) or last_results(earlier())
    emphasized = {numeral.value for numeral in find_numerals(plain(stressed))} if stressed else ()
    background = [clause.span() for clause in _SUBORDINATE.finditer(text)]
    pivot = PIVOT.match(text)

    def evidence(index: int) -> tuple[int, int]:
        numeral = numerals[index]
        next_words = _NEXT_WORDS.match(text, numeral.end)
        is_aside = any(start <= numeral.start < end for start, end in background)
        score = (
            6 * (numeral.value in emphasized)
            + 3 * (numeral.value not in facts.givens)
            + 3 * (numeral.value in results[-1:])
            + 2 * bool(next_words and facts.asked_nouns & _stems(next_words[1]))
            + 1 * _follows(_PREDICATE_LEAD, text, numeral)
            - 2 * _follows(_BACKGROUND_LEAD, text, numeral)
            - 3 * (is_aside and not _follows(_RESULT_LEAD, text, numeral))
            - 4 * bool(pivot and numeral.start < pivot.end())
            - 2 * text[numeral.end - 1].isalpha()
            + 4 * _rounds(numeral.value, results)
        )
        return score, index

    return max(candidates, key=evidence)


def last_results(sentences: list[str]) -> list[Fraction | None]:
    """Returns the numbers that follow an equals sign, in the last sentence that has any."""
    for sentence in reversed(sentences):
        if "=" in sentence or "equal" in sentence or "≈" in sentence:
            text = spaced(plain(sentence))
            if values := [n.value for n in find_numerals(text) if _follows(_RESULT_LEAD, text, n)]:
                return values
    return []


@functools.lru_cache(maxsize=256)  # the chains of one question arrive together
def question_facts(question: str) -> QuestionFacts:
    """Returns the numbers that a question's text gives, and the nouns that it asks about."""
    text = spaced(plain(question[-CLOSING_LENGTH:]))
    asked = _ASKED_NOUN.findall(text.lower())
    givens = frozenset(numeral.value for numeral in find_numerals(text))
    return QuestionFacts(givens, _stems(asked[-1]) if asked else frozenset())


def _may_answer(text: str, numeral: Numeral) -> bool:
    """Returns False for the pronoun "one", an ordinal, an operand or a number that is denied."""
    is_one = text[numeral.start : numeral.end].lower() == "one"
    is_pronoun = is_one and _PRONOUN_ONE.match(text[numeral.start : numeral.end + 10].lower())
    is_ordinal = text.startswith(("st ", "nd ", "rd ", "th "), numeral.end)
    is_operand = _OPERAND.match(text, numeral.end) and "=" in text[numeral.end :]
    return not (is_pronoun or is_ordinal or is_operand or _follows(_DENIED_LEAD, text, numeral))


def _rounds(value: Fraction | None, results: list[Fraction | None]) -> bool:
    """Returns whether a value is the last result rounded, as 4 is in "= 3.5, so 4 buses"."""
    if value is None or not results or results[-1] is None:
        return False
    return value.denominator == 1 != results[-1].denominator and abs(value - results[-1]) < 1


def _stems(words: str) -> frozenset[str]:
    return frozenset(word.removesuffix("s") for word in words.lower().split() if len(word) > 3)


def _follows(lead: re.Pattern[str], text: str, numeral: Numeral) -> bool:
    return bool(lead.search(text, max(0, numeral.start - 16), numeral.start))
