"""Trains the student and its controls with the same settings, tests each, and exports the first."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from semicot_jax.data.load import JobData
from semicot_jax.evaluation.accuracy import Outcome
from semicot_jax.evaluation.arms import evaluate
from semicot_jax.generation.generator import Generator
from semicot_jax.generation.local import LocalBackend
from semicot_jax.labeling.holdout import HeldOut, without
from semicot_jax.labeling.pool import Pool
from semicot_jax.labeling.selected import SelectedPool
from semicot_jax.methods import PseudoLabels
from semicot_jax.methods.method import Method
from semicot_jax.model.recorded_prompt import PromptRecord
from semicot_jax.records import Question
from semicot_jax.runtime import hosts
from semicot_jax.runtime.omissions import left_out
from semicot_jax.student.dataset import TrainingData, with_durations
from semicot_jax.student.reuse import find_or_train, finished_earlier
from semicot_jax.student.rounds import apply_filter, with_gate_metrics
from semicot_jax.student.second_answers import second_answers
from semicot_jax.training.export import export
from semicot_jax.workdir.pins import Pins
from semicot_jax.workdir.replaced import EarlierRun, same_students, set_aside_export
from semicot_jax.workdir.workdir import Workdir

_UNTRAINED = "it has not finished training with these settings. Run workflow=train."


def load_student(teacher: Generator, download: bool = True) -> Generator:
    """Returns the model that students start from: `train.student`, or else the teacher's.

    If the job trains, `download` fetches it now, so that a mistake shows before any sampling.
    """
    train, backend = teacher.settings.train, teacher.backend
    if train.student and isinstance(backend, LocalBackend):
        backend = dataclasses.replace(backend, name=train.student, revision="main")
    elif train.student:
        backend = LocalBackend(
            teacher.settings, train.student, "main", backend.workdir, backend.cost
        )
    student = Generator(teacher.settings, teacher.task, backend)
    if train.trains and download:
        student.local.download()
    return student


def training_data(
    base: Generator,
    methods: Sequence[Method],
    data: JobData,
    examples: Sequence[Question],
    held_out: HeldOut,
    pool: Pool | SelectedPool,
    gate: Mapping[str, Any] | None,
    pins: Pins,
    may_train: bool,
) -> list[TrainingData]:
    """Returns what each method's student learns from, with the teacher's pool filtered its way.

    `gate` has the gate's metrics on `pool`, unless its chains were gated before. No student learns
    a question that certifies its gate. A filter may need the answers of the `supervised` control,
    which is then trained from `base`. Without `may_train`, the list is empty if that is unfinished.
    """
    size, splits = len(data.splits.unlabeled), data.splits
    metrics = gate or {"questions": size, "accepted": size, "precision": None}
    certifying = [question for each in held_out.later_calibration for question in each]
    common = TrainingData(
        labeled=without(examples, certifying),
        validation=splits.validation,
        unlabeled=splits.unlabeled,
        test=splits.test,
        calibration=held_out.later_calibration,
    )
    if any(method.needs_second_answer for method in methods):
        pool.model.backend.release()  # the two models may not fit the devices together
        if not (answer := second_answers(base, common, pins, may_train)):
            return []
        common = dataclasses.replace(common, second_answer=answer)

    def teacher_labels(method: Method) -> PseudoLabels:
        context = common.context(base, method, statistics={})
        is_used = method.config.labeler == "teacher" or method.unlabeled_factor(0)
        origin = "from data.chains" if data.selected else "from the teacher"
        source = origin if is_used and not finished_earlier(method, pins) else ""
        labels = apply_filter(method, pool, splits.unlabeled, context, source)
        return with_gate_metrics(labels, metrics)

    return [
        dataclasses.replace(
            common,
            retrieved=data.retrieved if method.config.retrieved else (),
            teacher_labels=teacher_labels(method) if method.uses_pool else None,
        )
        for method in methods
    ]


def train_students(
    base: Generator,
    methods: Sequence[Method],
    to_learn: Sequence[TrainingData],
    workdir: Workdir,
    earlier: EarlierRun,
    pins: Pins | None = None,
    may_train: bool = True,
) -> tuple[dict[str, list[Outcome]], dict[str, Any] | None]:
    """Trains and tests one student for each method, and exports the first to `export/`.

    Args:
        base: The model that every student starts from.
        methods: The exported student's method, and then the controls.
        to_learn: The examples and questions of each. It is empty if none has begun to train.
        workdir: Where the checkpoints, metrics and export go.
        earlier: The run that was in the workdir before this one.
        pins: The run's pins, if its examples depend on how chains are read.
        may_train: Whether to train an unfinished student. Otherwise it is left out.

    Returns:
        Each student's outcomes on the test questions, and the `train` entry of `results.json`.
    """
    outcomes, metrics = {}, {}
    if to_learn:
        methods = with_durations(base, methods, to_learn)
    for method, data in zip(methods, to_learn, strict=False):
        name, is_control = method.name, method is not methods[0]
        if is_control and not (method.uses_pool or data.labeled or finished_earlier(method, pins)):
            left_out(f"The {name} control is left out: there is no labeled chain.")
            continue
        # If the exported student has steps left, an export that is there is another student's.
        before_round = (lambda: None) if is_control else lambda: set_aside_export(workdir, earlier)
        if found := find_or_train(base, method, data, workdir, pins, may_train, before_round):
            student, metrics[name] = found
        elif is_control:
            left_out(f"The {name} control is left out: {_UNTRAINED}")
            continue
        else:
            break
        if not is_control and (may_train or not _is_exported(metrics[name], workdir, earlier)):
            record = PromptRecord(base.settings, base.task)
            export(workdir.path / "export", base.local.model, student.local.sampler, record)
        if data.test:
            outcomes[name] = evaluate(student, name, data.test)
        student.backend.release()
    if methods and not metrics:
        left_out(f"The {methods[0].name} student is left out: {_UNTRAINED}")
    return outcomes, {**metrics.pop(methods[0].name), "controls": metrics} if metrics else None


def _is_exported(metrics: Mapping[str, Any], workdir: Workdir, earlier: EarlierRun) -> bool:
    """Returns whether the last run left this student in `export/`. All hosts must call it."""
    last = earlier.results and earlier.results["train"]
    alone: dict[str, Any] = {"controls": {}}
    is_same = same_students(last and last | alone, {**metrics, **alone})
    return bool(hosts.total(is_same and (workdir.path / "export/config.json").exists())[0])
