"""The whole job: sample chains, gate them, use them as demonstrations and to train, and test."""

from collections.abc import Sequence
from typing import Any

from semicot_jax.answers import Task
from semicot_jax.data.fingerprints import fingerprint
from semicot_jax.data.load import JobData, load_data
from semicot_jax.data.task import load_task, task_fingerprint
from semicot_jax.evaluation.accuracy import compare_arms, write_predictions
from semicot_jax.evaluation.arms import evaluate_prompts
from semicot_jax.evaluation.decision_files import example_row, write_decisions
from semicot_jax.evaluation.pinned_demonstrations import keep_or_choose
from semicot_jax.generation.generator import Generator, load_teacher
from semicot_jax.labeling.holdout import HeldOut, hold_out
from semicot_jax.labeling.pool import label_pool
from semicot_jax.labeling.rationales import labeled_demonstrations, worked_examples
from semicot_jax.methods.method import Method, methods_to_train
from semicot_jax.runtime import hosts
from semicot_jax.runtime.omissions import left_out
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Settings
from semicot_jax.student.train import load_student, train_students, training_data
from semicot_jax.tuning.choice import recorded
from semicot_jax.workdir.pins import Pins
from semicot_jax.workdir.previous import set_aside_results
from semicot_jax.workdir.replaced import EarlierRun, remove_other_metrics, set_aside_export
from semicot_jax.workdir.workdir import Workdir
from semicot_jax.workflows.migration import migrate


def run(settings: Settings, workdir: Workdir) -> dict[str, Any]:
    """Runs the steps that docs/architecture.md describes, and returns `results.json`."""
    task = load_task(settings)
    data = load_data(settings, task)
    methods = _methods(settings, task, data)
    teacher = load_teacher(settings, task, workdir)  # opens nothing until it is asked for chains
    student = load_student(teacher)
    pins = _pins(data, teacher, student, workdir)
    migrate(pins, teacher, data.splits.labeled, methods)

    examples = worked_examples(teacher, data.splits.labeled)
    shown = labeled_demonstrations(teacher, data.splits.labeled, examples, pins)
    teacher = teacher.with_demonstrations(shown)
    later_rounds = max((method.calibrated_rounds for method in methods), default=0)
    held_out = hold_out(settings, data, teacher.demonstrations, later_rounds)

    needs_all_chains = next((method.name for method in methods if method.needs_all_chains), None)
    pool = label_pool(teacher, data, held_out.calibration, needs_all_chains, held_out.shortage)
    _check_idle_teacher(teacher, data, held_out, workdir)
    earlier = EarlierRun.read(workdir)
    _clear_other_students(pins, methods, earlier)
    set_aside_results(workdir)
    workdir.write_config(settings, **_provenance(data, teacher, student))
    gate = write_decisions(workdir, pool, pool.calibration, data.splits.labeled)  # reads answers
    to_learn = training_data(methods, data, examples, held_out, pool, gate, pins)

    demonstrations = keep_or_choose(teacher, pool.candidates, held_out.validation, pins)
    arms = evaluate_prompts(teacher, demonstrations.tested, data.splits.test)
    teacher.backend.release()

    students, train = train_students(student, methods, to_learn, workdir, earlier, pins)

    workdir.write_rows(
        "demonstrations.jsonl", (example_row(each, task) for each in demonstrations.recommended)
    )
    write_predictions(workdir, arms | students, data.splits.test)
    return {
        "gate": gate,
        "demonstrations": demonstrations.metrics,
        "train": train,
        **compare_arms(arms | students, settings.train.method, data),
        "kernels": recorded(workdir.cache),
        "cost": teacher.backend.cost.metrics(hosts.sampling_mesh(settings.mesh)),
    }


def check(settings: Settings) -> None:
    """Refuses a method whose parts do not fit together, before the workdir is created."""
    methods_to_train(settings.train, load_task(settings), with_controls=False)


def provenance(settings: Settings, with_teacher: bool) -> dict[str, Any]:
    """Returns what a run would record in `config.json` now, so a sweep can tell stale trials.

    `with_teacher` says whether the earlier run opened its teacher.
    """
    teacher = load_teacher(settings, load_task(settings), None)
    found = _provenance(load_data(settings, teacher.task), teacher, load_student(teacher))
    if with_teacher:
        found["model_revision"] = revision = teacher.backend.model.revision
        found["student_revision"] = found["student_revision"] or revision
    return found


def _pins(data: JobData, teacher: Generator, student: Generator, workdir: Workdir) -> Pins:
    """Returns the run's pins. It opens a teacher that labels the pool, to learn its revision."""
    found = _provenance(data, teacher, student)
    if not data.imported:
        found["model_revision"] = teacher.backend.model.revision
    return Pins(workdir, workdir.config_record(teacher.settings, **found))


def _clear_other_students(pins: Pins, methods: Sequence[Method], earlier: EarlierRun) -> None:
    """Clears away the export and the metrics that this run's config will not describe."""
    workdir, names = pins.workdir, [method.name for method in methods]
    last = Pins(workdir, earlier.config)
    if earlier.has_export and not (names and pins.has_inputs(names[0], last.inputs(names[0]))):
        set_aside_export(workdir, earlier)
    remove_other_metrics(workdir, names)


def _check_idle_teacher(
    teacher: Generator, data: JobData, held_out: HeldOut, workdir: Workdir
) -> None:
    """Opens a teacher that has had no work yet but will have some, before any output is replaced.

    A misspelt or oversized model then leaves the workdir's earlier results in place.
    """
    settings, backend = teacher.settings, teacher.backend
    is_tested = (data.splits.test and settings.evaluation.arms) or held_out.validation
    if (is_tested or settings.gate.clustering == "entailment") and not backend.used_revision:
        earlier = workdir.read_json("config.json").get("model_revision")
        if hosts.total(backend.model.revision != earlier)[0]:  # else its chains may all be cached
            backend.download()


def _provenance(data: JobData, teacher: Generator, student: Generator) -> dict[str, Any]:
    """Returns the models' revisions and hashes of the data and user code. Unused ones are None."""
    revision = teacher.backend.used_revision
    student_revision = student.backend.used_revision or revision
    methods = methods_to_train(teacher.settings.train, teacher.task, with_controls=False)
    code = [source for method in methods for source in method.user_code()]
    return {
        "user_code": fingerprint(code) if code else None,
        "model_revision": revision,
        "student_revision": student_revision,
        "data": data.fingerprints,
        **task_fingerprint(teacher.task),
    }


def _methods(settings: Settings, task: Task, data: JobData) -> list[Method]:
    """Returns the methods to train, and prints any warnings about them and about the data."""
    methods = methods_to_train(settings.train, task, with_controls=bool(data.splits.test))
    for note in data.splits.notes:
        left_out(note)
    for warning in (line for method in methods for line in method.warnings(settings)):
        say(warning)
    return methods
