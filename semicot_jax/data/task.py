"""Builds a run's task, whose labels may come from its data."""

import collections
import dataclasses
import functools
import logging
import statistics
from collections.abc import Sequence
from typing import get_args

from semicot_jax.answers import Task
from semicot_jax.answers.built_in import built_in_task
from semicot_jax.answers.readers.label import LIST_THEM, labels_of
from semicot_jax.answers.resolve import base_type, resolve
from semicot_jax.data.fingerprints import fingerprint
from semicot_jax.data.formats.chains_file import read_chains
from semicot_jax.data.formats.sources import read_questions
from semicot_jax.errors import UserError
from semicot_jax.records import AnswerType, Question
from semicot_jax.settings import Settings

_ROWS_OF_A_USUAL_CLASS = 5


def load_task(settings: Settings) -> Task:
    """Returns the task of a run. Without `task.labels`, a `label` task takes those of its data."""
    fields, kind = settings.task, base_type(settings.data.answer_type)
    if settings.gate.clustering == "entailment" and kind in set(get_args(AnswerType)) - {"text"}:
        raise UserError(
            f"gate.clustering=entailment is for free text, but your task builds on {kind}. Leave "
            "gate.clustering at its default."
        )
    if not fields.labels and kind == "label":
        fields = dataclasses.replace(fields, labels=_labels_in_data(settings))
    return resolve(settings.data.answer_type, fields)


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
    labels = labels_of(questions)
    _point_out_strays(questions, labels)
    return labels


def _point_out_strays(questions: Sequence[Question], labels: Sequence[str]) -> None:
    """Warns of a class with one row among large classes, as a typing error or "NaN" makes."""
    golds = [*map(built_in_task("label", labels).read_gold, questions)]
    sizes = collections.Counter(filter(None, golds))
    strays = [q for q, gold in zip(questions, golds, strict=True) if sizes[gold or ""] == 1]
    if strays and statistics.median_high(sizes.values()) >= _ROWS_OF_A_USUAL_CLASS:
        others = f" There are {len(strays):,} such classes." if len(strays) > 1 else ""
        _warn_once(
            f"{strays[0].origin}: {strays[0].answer!r} makes a class of only one row.{others} "
            "Correct it if it is a mistake, or list the labels in task.labels."
        )


@functools.cache  # a run loads its task more than once
def _warn_once(message: str) -> None:
    logging.warning("%s", message)


def task_fingerprint(task: Task) -> dict[str, str]:
    """Returns the entry of `config.json` for what the task depends on besides its name, if any."""
    return {"task": fingerprint(task.depends_on)} if task.depends_on else {}
