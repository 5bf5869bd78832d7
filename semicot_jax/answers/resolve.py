"""Finds the task that a config names."""

from semicot_jax.answers.built_in import built_in_task
from semicot_jax.answers.task import Task
from semicot_jax.answers.wording import worded
from semicot_jax.settings import TaskFields


def resolve(answer_type: str, fields: TaskFields) -> Task:
    """Returns the task for `data.answer_type` and the config's `task` section."""
    return worded(built_in_task(answer_type, fields.labels), fields)
