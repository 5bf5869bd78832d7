"""Completes a user's `Task`: it guards their functions, and derives those that they left out."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

from semicot_jax.answers import guard
from semicot_jax.answers.parsing.scope import is_unfinished_thought, own_scope
from semicot_jax.answers.parsing.structure import split_chain
from semicot_jax.answers.task import Task
from semicot_jax.errors import UserError
from semicot_jax.records import Chain, Question

Reader = Callable[[Chain, Question], str | None]


def is_ours(function: Any) -> bool:
    """Returns whether a task's function is one of this package's, or is not given at all."""
    while isinstance(function, functools.partial):
        function = function.func
    module = str(getattr(function, "__module__", ""))
    return function is None or function is operator.eq or module.startswith("semicot_jax.")


def completed(task: Task, base: Task, own: dict[str, guard.Guarded]) -> Task:
    """Returns a user's task as a run uses it.

    Args:
        task: The task as the user wrote it.
        base: The task that supplies the fields which `task` leaves at their defaults.
        own: The user's functions, by field.
    """
    values = {f.name: (getattr(task, f.name), f.default) for f in dataclasses.fields(Task)}
    given = {name: value for name, (value, default) in values.items() if value != default}
    fields: dict[str, Any] = given | own
    if verify := own.get("verify"):  # the step audit stays, as `gate.audit` sets it
        fields |= {"veto": verify, "verify": base.verify}
    if "equivalent" in own and "matches_gold" not in own:
        fields["matches_gold"] = own["equivalent"]
    task = dataclasses.replace(base, **fields, own_fields=tuple(own))
    is_typed = base.read_answer is not Task.read_answer
    if is_typed and "read_gold" in own:
        read_gold = functools.partial(_typed_gold, task.read_gold, base)
        task = dataclasses.replace(task, read_gold=read_gold)
    derived: dict[str, Any] = {}
    if "read_answer" in own:
        reader = functools.partial(_read_reply, task.read_answer, task.own_part)
        derived = {
            "needs_follow_up": functools.partial(_lacks_answer, reader),
            "end_with_answer": functools.partial(_unless_answered, reader, task.end_with_answer),
            "other_type": None,
        }
        derived |= {name: own[name] for name in derived if name in own}
        derived["read_answer"] = functools.partial(reader, typed=base if is_typed else None)
    return dataclasses.replace(task, **derived, read_gold=functools.partial(_checked_gold, task))


def _read_reply(
    read: Reader,
    own_part: Callable[[str, Question], str],
    chain: Chain,
    question: Question,
    typed: Task | None = None,
) -> str | None:
    """Has a user's reader read the reply alone, so that no guess in a thought counts as a vote.

    With `typed`, the answer is put in the canonical form of that built-in task, as gold ones are.
    """
    if is_unfinished_thought(chain, own_scope(chain.text, question)):
        return None
    reply = split_chain(own_part(chain.text, question)).visible
    if chain.truncated:  # its last line may hold half an answer
        reply = reply.rpartition("\n")[0]
    if not reply.strip():
        return None
    answer = (read(dataclasses.replace(chain, text=reply.strip()), question) or "").strip()
    if answer and typed:
        return typed.read_answer(Chain(f"<answer>{answer}</answer>", "stop"), question)
    return answer or None


def _typed_gold(
    read: Callable[[Question], str | None], typed: Task, question: Question
) -> str | None:
    return typed.read_gold(dataclasses.replace(question, answer=read(question)))


def _lacks_answer(read: Reader, text: str, question: Question) -> bool:
    if not (text.strip() and own_scope(text, question).is_open):
        return False
    with guard.noting() as failures:
        return read(Chain(text, "stop"), question) is None and not failures


def _unless_answered(read: Reader, end: Callable[[str, str], str], text: str, answer: str) -> str:
    """Leaves a worked example as it is if it already ends in the user's own format."""
    return text if read(Chain(text, "stop"), Question("", "")) else end(text, answer)


def _checked_gold(task: Task, question: Question) -> str | None:
    """Reads a gold answer, and refuses one with which no answer could be compared."""
    if not ((question.answer or "").strip() and (gold := task.read_gold(question))):
        return None
    with guard.noting() as failures:
        task.matches_gold(gold, gold)
    if failures:
        raise UserError(
            f"{question.origin or f'question {question.id}'}: on the gold answer {gold[:80]!r}, "
            f"the task's {failures[0].function} raises {failures[0].error}. Correct that answer, "
            "or give the task a read_gold that converts it."
        )
    return gold
