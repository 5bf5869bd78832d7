"""The part of a chain that answers this question: no private thinking, no next question."""

import itertools
import re

from semicot_jax.answers.markers import find_statements
from semicot_jax.records import Question

_MAX_HEADERS = 8

_THINK_TAG = re.compile(r"<(/?)think(?:ing)?>")
_END_OF_TURN = re.compile(r"<(?:\|(?:im_end|endoftext|eot_id)\||end_of_turn|/s)>")
_QUESTION_HEADER = re.compile(
    r"""\n[ \t#*\[]{0,8}
        (?:Q|(?:New\ |Next\ )?(?:Question|QUESTION|question|Problem)|Exercise|User|Human)
        (?P<number>\ ?\d{1,3})?(?:\*{0,2}:|\])\s{0,4}(?P<text>[^\n]{0,300})""",
    re.VERBOSE,
)
_WORD = re.compile(r"\w+")
_DIGIT = re.compile(r"\d")


def is_still_thinking(text: str) -> bool:
    return text.rfind("<think") > text.rfind("</think") and bool(_THINK_TAG.search(text))


def own_text(text: str, question: Question) -> str:
    if "<" in text:
        text = _END_OF_TURN.split(_without_thinking(text).lstrip(), maxsplit=1)[0]
    for header in itertools.islice(_QUESTION_HEADER.finditer(text), _MAX_HEADERS):
        before = text[: header.start() + 1]
        if _starts_new_question(header, before, question):
            return before
    return text


def _without_thinking(text: str) -> str:
    spoken: list[str] = []
    start, thinking = 0, False
    for tag in _THINK_TAG.finditer(text):
        if not thinking:
            if tag[1]:
                spoken.clear()  # some chat templates open the block in the prompt
            else:
                spoken.append(text[start : tag.start()])
        start, thinking = tag.end(), not tag[1]
    if not thinking:
        spoken.append(text[start:])
    return "\n".join(spoken)


def _starts_new_question(header: re.Match[str], before: str, question: Question) -> bool:
    if any(statement.text for statement in find_statements(before)):
        return True
    # With no marker yet, the header may number a step or restate the question.
    if header["number"] or not (_DIGIT.search(before) or len(before.split()) > 12):
        return False
    words = set(_WORD.findall(header["text"].lower()))
    known = words.intersection(_WORD.findall(question.text.lower()))
    return len(known) <= 0.7 * len(words)
