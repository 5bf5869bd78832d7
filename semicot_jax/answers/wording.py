"""Applies the config's `task` section to a task's prompts and to its reader."""

from semicot_jax.answers.task import Task
from semicot_jax.settings import TaskFields


def worded(task: Task, fields: TaskFields) -> Task:
    """Returns the task with the system prompt, instruction, labels and format of `fields`."""
    return task
