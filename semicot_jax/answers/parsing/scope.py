"""The part of a chain that answers this question: no private thinking, no next question."""

import itertools
import re
from typing import NamedTuple

from semicot_jax.answers.parsing.markers import find_statements
from semicot_jax.answers.parsing.ranking import question_clues
from semicot_jax.records import AnswerType, Question

_MAX_HEADERS = 8

_THINK_TAG = re.compile(r"<(/?)think(?:ing)?>")
_END_OF_TURN = re.compile(r"<(?:\|(?:im_end|endoftext|eot_id|end_of_text|end)\||end_of_turn|/s)>")
_QUESTION_HEADER = re.compile(
    r"""\n[ \t#*\[]{0,8}+
        (?:Q|(?:New\ |Next\ )?(?:Question|QUESTION|question|Problem)|Exercise|User|Human)
        (?P<number>\ ?\d{1,3})?(?:\*{0,2}(?::|(?=\n))|\])\s{0,4}(?P<text>[^\n]{0,300})""",
    re.VERBOSE,
)
# These are weaker signs, so they count only once the model has answered.
_INLINE_QUESTION = re.compile(r"\.(?= (?:Q|Question): )")
_WORD_PROBLEM = re.compile(
    r"\n\n(?![^\n]{0,400}\b(?i:wait|but|i|we|let|check|hmm)\b)"
    r"[^\n?\d]{1,200}+\d[^\n?]{0,300}?\. (?:How|What) [^\n?]{1,200}+\?"
)
_WORD = re.compile(r"\w+")
_DIGIT = re.compile(r"\d")


class Scope(NamedTuple):
    """The part of a chain that the vote reads."""

    text: str  # less its thinking
    end: int  # in the chain as written
    interrupted: bool  # it stops, with no answer, at what may be a step of its own working


def is_still_thinking(text: str) -> bool:
    return text.rfind("<think") > text.rfind("</think") and bool(_THINK_TAG.search(text))


def own_part(text: str, question: Question, answer_type: AnswerType) -> str:
    """The chain as written, up to a new question or the end of its turn."""
    end = own_scope(text, question).end
    return text if end == len(text) else text[:end].rstrip()


def own_scope(text: str, question: Question) -> Scope:
    interrupted = False
    own = _without_thinking(_END_OF_TURN.split(text, maxsplit=1)[0]) if "<" in text else text
    for header in itertools.islice(_QUESTION_HEADER.finditer(own), _MAX_HEADERS):
        if _starts_new_question(header, own[: header.start() + 1], question):
            own = own[: header.start()]
            interrupted = not (_has_answered(own) or _brings_numbers(header["text"], own, question))
            break
    if "?" in own:
        for sign in (_INLINE_QUESTION, _WORD_PROBLEM):
            if (start := sign.search(own)) and _has_answered(own[: start.start() + 1]):
                own = own[: start.start() + 1]
    spoken = own.lstrip() + ("\n" if len(own) < len(text) else "")
    return Scope(spoken, len(own), interrupted)


def _brings_numbers(asked: str, before: str, question: Question) -> bool:
    """Whether a question has givens of its own, as a step towards the answer would not."""
    known = question_clues(question.text).givens | question_clues(before).givens
    return bool(_DIGIT.search(asked) and question_clues(asked).givens - known)


def _has_answered(text: str) -> bool:
    return any(statement.text for statement in find_statements(text))


def _without_thinking(text: str) -> str:
    """Spaces take the place of thinking, so that every other character keeps its position."""
    spoken: list[str] = []
    start, thinking = 0, False
    for tag in _THINK_TAG.finditer(text):
        if thinking:
            spoken.append(" " * (tag.start() - start))
        elif tag[1]:
            spoken = [" " * tag.start()]  # some chat templates open the block in the prompt
        else:
            spoken.append(text[start : tag.start()])
        spoken.append("\n".rjust(len(tag[0])) if tag[1] else " " * len(tag[0]))
        start, thinking = tag.end(), not tag[1]
    spoken.append(" " * (len(text) - start) if thinking else text[start:])
    return "".join(spoken)


def _starts_new_question(header: re.Match[str], before: str, question: Question) -> bool:
    if _has_answered(before):
        return True
    # With no marker yet, the header may number a step or restate the question.
    if header["number"] or not (_DIGIT.search(before) or len(before.split()) > 12):
        return False
    words = set(_WORD.findall(header["text"].lower()))
    known = words.intersection(_WORD.findall(question.text.lower()))
    return len(known) <= 0.7 * len(words)
