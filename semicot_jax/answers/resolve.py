"""Finds the task that a config names: a built-in one, or a user's own."""

import contextlib
import contextvars
import dataclasses
import functools
import hashlib
import reprlib
from collections.abc import Iterator
from typing import NamedTuple, get_args

from semicot_jax.answers.built_in import built_in_task
from semicot_jax.answers.completion import completed, is_ours
from semicot_jax.answers.guard import CONTRACTS, Guarded
from semicot_jax.answers.task import Task
from semicot_jax.answers.wording import worded
from semicot_jax.errors import UserError
from semicot_jax.records import AnswerType
from semicot_jax.runtime import user_code, user_objects
from semicot_jax.settings import TaskFields

OBJECT = "<python>:task"  # the value of `data.answer_type` for a task that was given as an object


class _Found(NamedTuple):
    """A user's task as they wrote it, and a hash of its code."""

    task: Task
    code: str


_object: contextvars.ContextVar[_Found | None] = contextvars.ContextVar("task", default=None)


def resolve(answer_type: str, fields: TaskFields) -> Task:
    """Returns the task for `data.answer_type` and the config's `task` section."""
    if ":" not in answer_type:
        return worded(built_in_task(answer_type, fields.labels), fields)
    task, code = _find(answer_type)
    if not isinstance(task.name, str):
        raise UserError(
            f"The task's first argument is its name, but is {reprlib.repr(task.name)}. Give each "
            "function by keyword, as in Task(read_answer=...)."
        )
    is_derived = task.name in get_args(AnswerType)
    if not is_derived and task.read_answer is Task.read_answer:
        raise UserError(
            f"The task {task.name!r} has no read_answer. Give it one, or start from a built-in "
            f'answer type, as in Task("number", verify=...): {", ".join(get_args(AnswerType))}.'
        )
    if task.veto or task.own_fields:
        raise UserError(
            "The task has a veto or own_fields, which only a run fills in. Give the task as you "
            "wrote it, with its verifier as verify=."
        )
    if fields.labels and not is_derived:
        raise UserError(
            f"task.labels is set, but the task {task.name!r} has no labels. Start from the answer "
            'type label, as in Task("label", verify=...), or leave task.labels empty.'
        )
    own = {
        field: Guarded.of(function, field, _loader(answer_type, code, field))
        for field in CONTRACTS
        if not is_ours(function := getattr(task, field))
    }
    base = built_in_task(task.name, fields.labels) if is_derived else Task()
    depends_on = *base.depends_on, code, user_objects.digest(task.depends_on)
    # An answer format tells by the name whether it may count on a built-in reader's ways.
    name = Task.name if "read_answer" in own else task.name
    ready = dataclasses.replace(completed(task, base, own), name=name, depends_on=depends_on)
    return dataclasses.replace(worded(ready, fields), name=task.name)


def base_type(answer_type: str) -> str:
    """Returns a task's name. For a user's task, that may be the built-in type that it builds on."""
    return _find(answer_type).task.name if ":" in answer_type else answer_type


@contextlib.contextmanager
def named(task: Task | str) -> Iterator[str]:
    """Yields a value of `data.answer_type` that stands for the task within the block."""
    if not isinstance(task, Task):
        yield task
        return
    token = _object.set(_Found(task, user_objects.digest(task)))  # once, since a run may change it
    try:
        yield OBJECT
    finally:
        _object.reset(token)


def _find(name: str) -> _Found:
    if name == OBJECT:
        if found := _object.get():
            return found
        raise UserError(
            "The task was a Python object, which only its own program has. Pass it again as "
            "task=, or name it with data.answer_type=MODULE:NAME."
        )
    task = user_code.find("data.answer_type", name)
    if not isinstance(task, Task):
        raise UserError(
            f"data.answer_type is {name!r}, which is {reprlib.repr(task)} and not a Task. Name a "
            "variable such as TASK = semicot_jax.Task(read_answer=...)."
        )
    code = ascii([name, *user_code.sources([name.partition(":")[0]])])
    return _Found(task, hashlib.sha256(code.encode()).hexdigest())


def _loader(name: str, code: str, field: str) -> object:
    """Returns how a worker process gets a function. It imports the task, so lambdas work too."""
    return None if name == OBJECT else (_load, (name, code, field))


@functools.cache
def _load(name: str, code: str, field: str) -> Guarded:
    found = _find(name)
    if found.code != code:
        raise ImportError(f"{name} was edited after the run imported it.")
    return Guarded.of(getattr(found.task, field), field)
