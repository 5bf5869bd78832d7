"""Builds a run's task, whose labels may come from its data."""

from semicot_jax.answers import Task
from semicot_jax.answers.resolve import resolve
from semicot_jax.data.fingerprints import fingerprint
from semicot_jax.settings import Settings


def load_task(settings: Settings) -> Task:
    """Returns the task of a run."""
    return resolve(settings.data.answer_type, settings.task)


def task_fingerprint(task: Task) -> dict[str, str]:
    """Returns the entry of `config.json` for what the task depends on besides its name, if any."""
    return {"task": fingerprint(task.depends_on)} if task.depends_on else {}
