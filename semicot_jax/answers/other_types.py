"""Recognizes an answer of another type than the task's, such as "yes" where a number is wanted."""

import functools
import re

from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.numerals import DATE, find_numerals, spaced
from semicot_jax.answers.parsing.prose import REFUSAL, closing_sentences, without_reason
from semicot_jax.answers.readers import yes_no
from semicot_jax.records import AnswerType, Question

_LABEL = r"(?:(?i:option|choice) \(?[A-Z]\)?|\([A-Za-z]\)|[A-Z]\))(?!\w)"
_OPENING_LABEL = re.compile(rf"{_LABEL}|[A-J](?=[.:,。]|\Z)")
_CLOSING_LABEL = re.compile(rf"(?<![^\s*])(?:{_LABEL}(?: is correct)?|(?<=\*\*)[A-J])\W*\Z")
_CLOSING_VERDICT = re.compile(r"(?:\A|[.!\n]|[Ss]o,?)[\s*]*(?i:yes|no)[.!*]*\Z")
_FORMULA = re.compile(r"[√π^∞]|\\[a-z]|\bsqrt|\d[a-z]\b ?[-+]|^[(\[][^()]*,[^()]*[)\]]")
_NAME = re.compile(r"""["']?[^\W\d][\w'-]*(?: [\w'-]+){0,2}["']?[.!]?""")
_NO_NAME = re.compile(
    r"(?:none|no |nothing|infinit|not\b|as |an? |in |to |above|below|here|simple|obvious|wrong"
    r"|incorrect|rounded|the (?:follow|same|number|total|sum|result))",
    re.IGNORECASE,
)
_POLAR_QUESTION = re.compile(
    r"(?:^|[.!?,:]\s+)(?:is|are|was|were|can|could|do|does|did|will|would|should|has|have)"
    r" (?!you\b)[^.!?]{1,300}\?\s*\Z",
    re.IGNORECASE,
)


def type_of_statement(statement: str) -> AnswerType | None:
    """Returns the answer type that would read a statement, or None if that is unclear."""
    text = spaced(without_reason(plain(statement)))
    if yes_no.opens_with_verdict(text):
        return "yes_no"
    if numerals := find_numerals(text):
        if all(DATE.fullmatch(text, start, end) for _, start, end in numerals):
            return "date"
        if _FORMULA.search(text):
            return "math"
        return "number" if len(numerals) == 1 and numerals[0].value is not None else None
    if _OPENING_LABEL.match(text):
        return "choice"
    is_name = _NAME.fullmatch(text) and not (_NO_NAME.match(text) or REFUSAL.search(text))
    return "text" if is_name else None


def type_of_conclusion(reply: str, question: Question) -> AnswerType | None:
    """Returns "yes_no" or "choice" if a reply with no marker ends in a verdict or in a label."""
    end = reply[-24:].rstrip()
    if _CLOSING_VERDICT.search(end) or (
        _is_polar(question.text) and yes_no.inferred(reply, question)
    ):
        return "yes_no"
    if not _CLOSING_LABEL.search(end):
        return None
    lists_options = "(B)" in question.text or "\nB" in question.text
    last = plain("".join(closing_sentences(reply)[-1:]))
    return "choice" if lists_options or not find_numerals(last) else None


@functools.lru_cache(maxsize=256)  # the chains of one question arrive together
def _is_polar(question: str) -> bool:
    """Returns whether a question asks for yes or no, as "Can a hen fly?" does."""
    return bool(_POLAR_QUESTION.search(question[-300:]))
