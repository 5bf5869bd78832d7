"""Reads an answer of "yes" or "no", which may also be written as "true" or "false"."""

import re

from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.prose import CONCLUDING, REFUSAL, UNUSABLE, closing_sentences
from semicot_jax.records import Question

_YES = "yes|true|sí|oui|ja|да|是的|是|はい"
_NO = "no|false|non|nein|нет|不是|否|いいえ"
_AFFIRMS = re.compile(_YES, re.IGNORECASE)
# "No doubt" and "true love" are not answers, so only a function word may follow a verdict. The same
# rule applies to yes and to no, which keeps the vote unbiased.
_FUNCTION_WORD = r"""because|since|as|given|due|if|unless|when|while|although|though|so|or|and|but
    |in|on|at|for|to|by|with|under|from|of|based|according|assuming|considering|except|despite
    |i|it|they|he|she|we|you|the|an?|this|that|there|here|not|again|too|overall|either|then|now
    |indeed|however|(?:general|usual|typical|definite|probab|clear|most|actual)ly"""
_VERDICT = rf"""(?P<verdict>{_YES}|{_NO})(?!\w|-\w)
    (?: (?<!no)(?<!yes)(?<!true)(?<!false) | (?!\ (?!(?:{_FUNCTION_WORD})\b)\w) )"""
_LEADING = re.compile(
    rf"""(?:[\W_]|\([A-Za-z]\)|[A-Z]\)|(?:no\ doubt|an?|that|most|likely|probably|clearly|definitely
          |clear|simply|definite|resounding|therefore|thus|still|also|indeed|either|both)\b)*+{_VERDICT}""",
    re.VERBOSE | re.IGNORECASE,
)
_OPENING = re.compile(rf"\W*+{_VERDICT}(?!\ \w)", re.VERBOSE | re.IGNORECASE)
_CLOSING = re.compile(
    rf"""(?:\b(?:(?:statement|claim|it|this|that)(?:\ is|'s)|say)|[:,])\ ["']?{_VERDICT}\W*\Z""",
    re.VERBOSE | re.IGNORECASE,
)
_BOTH = re.compile(
    r"\W*(?:or|and|/)\W*(?:maybe |perhaps )?(?:yes|no|true|false)\b(?! (?!depending|cannot)\w)",
    re.IGNORECASE,
)
_CONDITIONAL = re.compile(r"\b(?:yes|no),? (?:if|when|for|otherwise)\b", re.IGNORECASE)
_UNDECIDED = re.compile(r"\W*(?:maybe|perhaps|possibly|it depends|neither)\b", re.IGNORECASE)


def stated(statement: str, question: Question, context: str = "") -> str | None:
    """Returns the yes or no that opens or ends a statement."""
    text = plain(statement)
    if verdict := _LEADING.match(text):
        return _as_answer(verdict)
    if REFUSAL.search(text) or _UNDECIDED.match(text):
        return UNUSABLE
    return _as_answer(verdict) if (verdict := _CLOSING.search(text)) else None


def inferred(text: str, question: Question) -> str | None:
    """Returns the yes or no that ends or opens the chain. It does not read "so it cannot"."""
    sentences = closing_sentences(text)
    if not sentences:
        return None
    last = plain(sentences[-1])
    cue = CONCLUDING.match(last)
    if verdict := _OPENING.match(last, cue.end() if cue else 0) or _CLOSING.search(last):
        return _as_answer(verdict)
    if REFUSAL.search(last):
        return None
    return _as_answer(verdict) if (verdict := _OPENING.match(plain(text[:200]))) else None


def opens_with_verdict(text: str) -> bool:
    """Returns whether a plain text begins with yes or no."""
    return bool(_LEADING.match(text))


def _as_answer(verdict: re.Match[str]) -> str:
    if _BOTH.match(verdict.string, verdict.end()) or len(_CONDITIONAL.findall(verdict.string)) > 1:
        return UNUSABLE
    return "yes" if _AFFIRMS.fullmatch(verdict["verdict"]) else "no"
