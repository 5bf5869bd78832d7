"""Builds a run's task, whose labels may come from its data."""

import dataclasses

from semicot_jax.answers import Task
from semicot_jax.answers.built_in import with_date_order
from semicot_jax.answers.readers.label import LIST_THEM, labels_of
from semicot_jax.answers.resolve import resolve
from semicot_jax.data.fingerprints import fingerprint
from semicot_jax.data.formats.chains_file import read_chains
from semicot_jax.data.formats.sources import read_questions
from semicot_jax.errors import UserError
from semicot_jax.settings import Settings


def load_task(settings: Settings) -> Task:
    """Returns the task of a run. Without `task.labels`, a `label` task takes those of its data."""
    fields = settings.task
    if settings.data.answer_type == "label" and not fields.labels:
        fields = dataclasses.replace(fields, labels=_labels_in_data(settings))
    return with_date_order(resolve(settings.data.answer_type, fields), fields)


def _labels_in_data(settings: Settings) -> tuple[str, ...]:
    """Returns the answers of all of `data.labeled`, or else of `data.calibration`.

    The gold answers of the pool and of the test file are never used, since the labels reach the
    prompts and decide which chains vote.
    """
    data, is_select = settings.data, settings.workflow == "select"
    if data.labeled and not (is_select and data.calibration):
        source = data.labeled
        questions = read_questions(source, data.columns.given, data.encoding)
    elif source := data.calibration:
        lines = read_chains(source, data.columns.given, data.questions, data.encoding)
        questions = [line.question for line in lines]
    else:
        field = "data.calibration" if is_select else "data.labeled"
        raise UserError(
            f"data.answer_type is label, but nothing says what the labels are. {LIST_THEM}, or "
            f"name a file that has them as its answers in {field}."
        )
    if not any(question.answer for question in questions):
        raise UserError(
            f"{source}: no question has an answer, so task.labels cannot be taken from it. Name "
            "the column of the labels with --config.data.columns.answer=NAME."
        )
    return labels_of(questions)


def task_fingerprint(task: Task) -> dict[str, str]:
    """Returns the entry of `config.json` for what the task depends on besides its name, if any."""
    return {"task": fingerprint(task.depends_on)} if task.depends_on else {}
