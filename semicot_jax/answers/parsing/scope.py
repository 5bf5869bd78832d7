"""Finds the part of a chain that answers its question, without `<think>` or later questions."""

import itertools
import re
from typing import NamedTuple

from semicot_jax.answers.parsing.markers import find_statements
from semicot_jax.answers.parsing.ranking import question_facts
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
# These two are weaker signs of a new question, so they count only once the model has answered.
_INLINE_QUESTION = re.compile(r"\.(?= (?:Q|Question): )")
_WORD_PROBLEM = re.compile(
    r"\n\n(?![^\n]{0,400}\b(?i:wait|but|i|we|let|check|hmm)\b)"
    r"[^\n?\d]{1,200}+\d[^\n?]{0,300}?\. (?:How|What) [^\n?]{1,200}+\?"
)
_WORD = re.compile(r"\w+")
_DIGIT = re.compile(r"\d")


class Scope(NamedTuple):
    """The part of a chain from which its answer is read.

    Attributes:
        text: That part, with its `<think>` blocks blanked out.
        end: The position at which it ends in the chain as written.
        interrupted: Whether it ends before any answer, at a question that may be only a step of
            the chain's own working.
    """

    text: str
    end: int
    interrupted: bool


def is_still_thinking(text: str) -> bool:
    """Returns whether the text ends inside a `<think>` block."""
    return text.rfind("<think") > text.rfind("</think") and bool(_THINK_TAG.search(text))


def own_part(text: str, question: Question, answer_type: AnswerType) -> str:
    r"""Returns a chain's text up to where it ends its turn or goes on to another question.

    Args:
        text: The chain's text.
        question: The question that the chain answers. A restatement of it is not a new question.
        answer_type: The kind of answer. The result is the same for all the built-in kinds.

    Returns:
        The start of `text` as it was written, including any `<think>` block.

    Example:
        >>> question = Question(id=1, text="What is 2 + 3?")
        >>> own_part("The answer is 5.\nQ: What is 4 + 4?", question, "number")
        'The answer is 5.'
    """
    end = own_scope(text, question).end
    return text if end == len(text) else text[:end].rstrip()


def own_scope(text: str, question: Question) -> Scope:
    """Returns the part of a chain from which its answer is read."""
    interrupted = False
    own = _without_thinking(_END_OF_TURN.split(text, maxsplit=1)[0]) if "<" in text else text
    for header in itertools.islice(_QUESTION_HEADER.finditer(own), _MAX_HEADERS):
        if _starts_new_question(header, own[: header.start() + 1], question):
            own = own[: header.start()]
            interrupted = not (_has_answered(own) or _adds_numbers(header["text"], own, question))
            break
    if "?" in own:
        for sign in (_INLINE_QUESTION, _WORD_PROBLEM):
            if (start := sign.search(own)) and _has_answered(own[: start.start() + 1]):
                own = own[: start.start() + 1]
    visible = own.lstrip() + ("\n" if len(own) < len(text) else "")
    return Scope(visible, len(own), interrupted)


def _adds_numbers(asked: str, before: str, question: Question) -> bool:
    """Returns whether `asked` has numbers of its own, which a step of the working would not."""
    known = question_facts(question.text).givens | question_facts(before).givens
    return bool(_DIGIT.search(asked) and question_facts(asked).givens - known)


def _has_answered(text: str) -> bool:
    return any(statement.text for statement in find_statements(text))


def _without_thinking(text: str) -> str:
    """Replaces `<think>` blocks with spaces, so that every other character keeps its position."""
    visible: list[str] = []
    start, thinking = 0, False
    for tag in _THINK_TAG.finditer(text):
        if thinking:
            visible.append(" " * (tag.start() - start))
        elif tag[1]:
            visible = [" " * tag.start()]  # some chat templates open the block in the prompt
        else:
            visible.append(text[start : tag.start()])
        visible.append("\n".rjust(len(tag[0])) if tag[1] else " " * len(tag[0]))
        start, thinking = tag.end(), not tag[1]
    visible.append(" " * (len(text) - start) if thinking else text[start:])
    return "".join(visible)


def _starts_new_question(header: re.Match[str], before: str, question: Question) -> bool:
    """Returns whether a header such as "Q:" begins a different question."""
    if _has_answered(before):
        return True
    # With no marker yet, the header may number a step or restate the question.
    if header["number"] or not (_DIGIT.search(before) or len(before.split()) > 12):
        return False
    words = set(_WORD.findall(header["text"].lower()))
    known = words.intersection(_WORD.findall(question.text.lower()))
    return len(known) <= 0.7 * len(words)
