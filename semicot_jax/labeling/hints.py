"""Asks for a chain given its answer, and tells whether that chain would stand without the hint.

This is the rationalization of STaR (Zelikman et al. 2022, arXiv 2203.14465).
"""

import contextlib
import itertools
import re
from collections.abc import Callable

from semicot_jax.answers import Task, prompts
from semicot_jax.answers.parsing.prose import SENTENCE_END
from semicot_jax.answers.parsing.structure import split_chain
from semicot_jax.records import Chain, Question

_REFERENCE = re.compile(
    r"""\b(?: hint(?:s|ed)? | been\ told | th(?:e|is|your)\ note | answer\ key
            | you(?:['’]ve|\ have|\ already)?\ (?:told|gave|given|said|say|provided|revealed)
            | (?:i|we)(?:['’]m|['’]re|['’]ve|\ am|\ are|\ was|\ were|\ have|\ had)(?:\ not)?
                (?:\ already)?\ told
            | (?:given|provided|stated|supplied|suggested|known|expected|intended|target|gold)
                \ (?:correct\ |final\ )?(?:answer|label|solution)
            | (?:answer|label)\ (?:(?:that\ )?(?:is|was|has\ been)\ )?(?:already\ )?
                (?:given|provided|supplied|known|supposed\ to)
            | (?:since|because|given|knowing|knows?|says?|said|states?|stated|told(?:\ \w+)?
                 |recall)
                \ (?:that\ )?the\ (?:correct\ |right\ |final\ )?(?:answer|label)\ (?:is|was|should)
          )\b
      | \A[^.\n]{0,20}\bcorrect\ answer(?:\ is|:)  # it is known before any reasoning
      | 提示 | 给定的?答案 | 已知答案""",
    re.VERBOSE | re.IGNORECASE,
)
_CLAUSE = re.compile(r"[,;](?= (?:so|but|and so|therefore|thus|hence|however|yet)\b)")
_WORD = re.compile(r"[^\W_]+")
_FEWEST_WORDS = 2  # of reasoning


def hinted(question: Question, task: Task) -> Question:
    """Returns a labeled question whose text ends by giving away its answer."""
    answer = f"({task.read_gold(question)})" if question.choices else task.read_gold(question)
    hint = (
        f"(Hint: the correct answer is {answer}. Reason from the question to this answer, as if "
        "you had not been told it. Do not mention the hint.)"
    )
    return prompts.extended(question, hint)


def without_hint(text: str, question: Question) -> str | None:
    """Returns a chain that does not refer to the hint, or None if that takes more than a cut.

    A reasoning model usually discusses the hint while it thinks, and its reply is then used alone.
    A phrase that the question itself has, such as "password hint", is no reference.
    """
    asked = " ".join([question.text, *question.choices]).casefold()
    for part in (text, split_chain(text).visible.strip()):
        if all(found[0].casefold() in asked for found in _REFERENCE.finditer(part)):
            return part
    return None


def reasoning(text: str, answer: str, task: Task) -> tuple[str, ...]:
    """Returns a chain's words, without those of the line that states its `answer`."""
    parts, ending = split_chain(text), _words(split_chain(task.end_with_answer("", answer)).reply)
    words = _words(f"{parts.reasoning} {parts.reply}")
    while words and ending and words[-1] == ending.pop():
        words.pop()
    return tuple(words)


def argues_for(text: str, question: Question, gold: str, task: Task) -> bool:
    """Returns whether a chain has reasoning, which does not lead to another answer than `gold`.

    The closing clauses that only assert the gold answer are removed, and what is left is read. A
    number or a formula must also come out of that working.
    """

    def answer(part: str) -> str | None:
        # The reader of `text` would take any short clause for an answer, unless it is cut off.
        chain = Chain(f"{part}\n", "length" if task.name == "text" else "stop")
        with contextlib.suppress(Exception):  # a user's reader need not expect a part of a chain
            return task.read_answer(chain, question)
        return None

    def gives_gold(clause: str) -> bool:
        is_named = bool(task.classes) and not question.choices and _place(gold, clause) >= 0
        return is_named or task.is_right(answer(clause), gold)

    if len(reasoning(text, gold, task)) < _FEWEST_WORDS and "=" not in text:
        return False
    parts = split_chain(text)
    working = _working(f"{parts.reasoning}\n{parts.reply}", gives_gold)
    body = "".join(working)
    if (concluded := answer(body)) is not None:
        return task.is_right(concluded, gold)
    if task.name in ("number", "math"):
        return any(map(gives_gold, working))
    names = task.classes(question) if task.classes and task.name != "yes_no" else ()
    return bool(question.choices) or all(_place(n, body) <= _place(gold, body) for n in names)


def _working(text: str, gives_gold: Callable[[str], bool]) -> list[str]:
    """Returns a chain's clauses, up to where it only asserts the gold answer."""
    ends = {found.end() for mark in (SENTENCE_END, _CLAUSE) for found in mark.finditer(text)}
    clauses = [text[a:b] for a, b in itertools.pairwise(sorted({0, *ends, len(text)}))]
    while clauses and not gives_gold(clauses[-1]):  # what follows the answer
        clauses.pop()
    while clauses and "=" not in clauses[-1]:
        if _WORD.search(clauses[-1]) and not gives_gold(clauses[-1]):
            break
        clauses.pop()
    return clauses


def _place(name: str, text: str) -> int:
    """Returns where a text's last mention of a class ends, or -1 if it has none."""
    named = f" {' '.join(_words(name))} "
    start = f" {' '.join(_words(text))} ".rfind(named)
    return start + len(named) if start >= 0 else -1


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())
