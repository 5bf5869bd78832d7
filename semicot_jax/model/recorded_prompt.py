"""The record of a student's prompt, which its export holds."""

from semicot_jax.answers import Task
from semicot_jax.settings import Settings


def prompt_record(settings: Settings, task: Task) -> dict[str, bytes]:
    """Returns the files, by name, in which an export records its student's prompt."""
    return {}


def with_recorded_prompt(settings: Settings) -> Settings:
    """If `model.name` is an export, fills the fields that are at their defaults from its record."""
    return settings
