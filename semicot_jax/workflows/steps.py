"""The steps that the job and its stages `sample`, `train` and `evaluate` are made of."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from semicot_jax.data.fingerprints import fingerprint
from semicot_jax.data.load import JobData, load_data
from semicot_jax.data.task import load_task, task_fingerprint
from semicot_jax.evaluation.accuracy import Arms, Outcome, compare_arms, write_predictions
from semicot_jax.evaluation.arms import evaluate_prompts
from semicot_jax.evaluation.class_metrics import ClassMetrics
from semicot_jax.evaluation.decision_files import example_row, write_decisions
from semicot_jax.evaluation.demonstrations import Demonstrations
from semicot_jax.evaluation.pinned_demonstrations import keep_or_choose
from semicot_jax.generation.generator import Generator, load_teacher
from semicot_jax.generation.server.backend import ServerBackend, no_student
from semicot_jax.labeling.edited_task import follow_edit
from semicot_jax.labeling.holdout import HeldOut, hold_out
from semicot_jax.labeling.pool import Pool, label_pool
from semicot_jax.labeling.rationales import labeled_demonstrations, worked_examples
from semicot_jax.labeling.selected import SelectedPool, with_stored_threshold
from semicot_jax.methods.method import Method, methods_to_train, require_examples
from semicot_jax.planning import long_rows
from semicot_jax.records import Question
from semicot_jax.runtime import hosts
from semicot_jax.runtime.omissions import left_out
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Settings
from semicot_jax.student.dataset import TrainingData
from semicot_jax.student.train import load_student, train_students, training_data
from semicot_jax.tuning.choice import recorded
from semicot_jax.workdir.edits import protect_edits, writing_selected
from semicot_jax.workdir.pins import Pins
from semicot_jax.workdir.previous import set_aside_results
from semicot_jax.workdir.replaced import EarlierRun, remove_other_metrics, set_aside_export
from semicot_jax.workdir.stages import Stage
from semicot_jax.workdir.workdir import Workdir
from semicot_jax.workflows.migration import migrate

Metrics = dict[str, Any]


class Labeled(NamedTuple):
    """A job's pool once it has its chains.

    Attributes:
        teacher: The teacher, with the labeled demonstrations in its prompt.
        examples: The labeled questions as worked examples.
        held_out: The labeled questions that are set aside for calibration and validation.
        pool: The decisions on the unlabeled questions.
    """

    teacher: Generator
    examples: Sequence[Question]
    held_out: HeldOut
    pool: Pool | SelectedPool


@dataclasses.dataclass(frozen=True)
class Job:
    """What every step needs. Each step takes from the workdir what an earlier run has computed.

    Attributes:
        data: The questions.
        methods: The exported student's method, and then the controls.
        teacher: The teacher, without demonstrations.
        student: The model that the students start from.
        pins: The pins, with the workdir and with what this run will record in `config.json`.
        earlier: The run that was in the workdir before this one.
    """

    data: JobData
    methods: Sequence[Method]
    teacher: Generator
    student: Generator
    pins: Pins
    earlier: EarlierRun

    @classmethod
    def open(cls, settings: Settings, workdir: Workdir, with_student: bool = True) -> "Job":
        """Reads the data and finds the models. It loads no weights, and replaces no output."""
        protect_edits(workdir, settings)
        teacher = load_teacher(settings, load_task(settings), workdir)
        data = load_data(settings, teacher.task)
        methods = _methods(teacher, data)
        student = load_student(teacher, download=with_student)
        if settings.workflow in ("job", "train"):
            long_rows.check(student, methods, data, workdir)
        if not data.imported:
            teacher.revision()  # opens the teacher that labels the pool, for its revision
        pins = Pins(workdir, workdir.config_record(settings, **_provenance(data, teacher, student)))
        migrate(pins, teacher, data.splits.labeled, methods)
        return cls(data, methods, teacher, student, pins, EarlierRun.read(workdir))

    @property
    def workdir(self) -> Workdir:
        return self.pins.workdir

    @property
    def record(self) -> Metrics:
        """This run's `config.json`, with the revisions of the models that it has opened by now."""
        return {**self.pins.run, **_revisions(self.teacher, self.student)}

    @property
    def stage(self) -> Stage:
        """What this run may keep of the earlier one's outputs, or must not replace."""
        return Stage(self.workdir, self.record, self.earlier)

    def prompt_teacher(self) -> tuple[Generator, Sequence[Question]]:
        """Returns the teacher with its labeled demonstrations, and all the worked examples."""
        labeled = self.data.splits.labeled
        examples = worked_examples(self.teacher, labeled)
        shown = labeled_demonstrations(self.teacher, labeled, examples, self.pins)
        return self.teacher.with_demonstrations(shown), examples

    def label(self) -> Labeled:
        """Calibrates the gate, and samples the chains that the pool lacks."""
        data, (teacher, examples) = self.data, self.prompt_teacher()
        require_examples(self.methods, examples)
        later_rounds = max((method.calibrated_rounds for method in self.methods), default=0)
        held_out = hold_out(teacher.settings, data, teacher.demonstrations, later_rounds)
        needs_all = next((method.name for method in self.methods if method.needs_all_chains), None)
        if data.selected:
            return Labeled(teacher, examples, held_out, SelectedPool(teacher, data, needs_all))
        if not data.imported:
            follow_edit(teacher, self.pins)
        pool = label_pool(teacher, data, held_out.calibration, needs_all, held_out.shortage)
        return Labeled(teacher, examples, held_out, with_stored_threshold(pool))

    def check_idle_teacher(self, labeled: Labeled, tests: bool = True) -> None:
        """Opens a teacher that has had no work yet but will have some, before outputs are replaced.

        A misspelt or oversized model then leaves the workdir's earlier results in place.
        """
        settings, backend = self.teacher.settings, self.teacher.backend
        has_arms = self.data.splits.test and settings.evaluation.arms
        is_tested = tests and (has_arms or labeled.held_out.validation)
        if (is_tested or settings.gate.clustering == "entailment") and not backend.used_revision:
            earlier = self.workdir.read_json("config.json").get("model_revision")
            local = self.teacher.local
            if hosts.total(local.model.revision != earlier)[0]:  # else all may be cached
                local.download()

    def clear_other_students(self) -> None:
        """Clears away the export and the metrics that this run's config will not describe."""
        names, last = [each.name for each in self.methods], Pins(self.workdir, self.earlier.config)
        if self.earlier.has_export and not (
            names and self.pins.has_inputs(names[0], last.inputs(names[0]))
        ):
            set_aside_export(self.workdir, self.earlier)
        remove_other_metrics(self.workdir, names)

    def begin_outputs(self, record: Mapping[str, Any] | None = None) -> None:
        """Moves the last results away, and writes `record` or else its own to `config.json`."""
        set_aside_results(self.workdir, self.workdir.holds_selected(self.teacher.settings))
        self.workdir.write_json("config.json", record or self.record)

    def gate(self, labeled: Labeled) -> Metrics | None:
        """Reads the answers and writes the decisions. Chains that were gated before have none."""
        if isinstance(pool := labeled.pool, SelectedPool):
            return None
        with writing_selected(self.workdir):
            return write_decisions(self.workdir, pool, pool.calibration, self.data.splits.labeled)

    def kept_classes(self, labeled: Labeled) -> Metrics:
        """Returns the entry `classes` for chains that were gated before, and so have no `gate`."""
        metrics = ClassMetrics(self.data.splits.labeled, is_gated=False)
        for decision in labeled.pool if isinstance(labeled.pool, SelectedPool) else ():
            metrics.add(decision)
        return metrics.result()

    def filter(
        self, labeled: Labeled, gate: Metrics | None, may_train: bool = True
    ) -> list[TrainingData]:
        """Returns what each method's student learns from, as `training_data` does."""
        return training_data(
            base=self.student,
            methods=self.methods,
            data=self.data,
            examples=labeled.examples,
            held_out=labeled.held_out,
            pool=labeled.pool,
            gate=gate,
            pins=self.pins,
            may_train=may_train,
        )

    def test_teacher(self, labeled: Labeled) -> tuple[Demonstrations, dict[str, list[Outcome]]]:
        """Chooses the kept chains for the teacher's prompt, and tests each of its prompts."""
        teacher, _, held_out, pool = labeled
        demonstrations = keep_or_choose(teacher, pool.candidates, held_out.validation, self.pins)
        enriched, test = demonstrations.tested, self.data.splits.test
        return demonstrations, evaluate_prompts(teacher, enriched, test, student=self.student)

    def students(
        self, to_learn: Sequence[TrainingData], may_train: bool = True
    ) -> tuple[dict[str, list[Outcome]], Metrics | None]:
        """Returns what `train_students` does, once the teacher has left the devices."""
        self.teacher.backend.release()
        return train_students(
            self.student, self.methods, to_learn, self.workdir, self.earlier, self.pins, may_train
        )

    def compare(self, demonstrations: Demonstrations, arms: Arms) -> Metrics:
        """Writes the recommended demonstrations and the predictions, and compares the arms."""
        rows = (example_row(each, self.teacher.task) for each in demonstrations.recommended)
        self.workdir.write_rows("demonstrations.jsonl", rows)
        write_predictions(self.workdir, arms, self.data.splits.test)
        compared = compare_arms(arms, self.teacher.settings.train.method, self.data)
        return {"demonstrations": demonstrations.metrics, **compared}

    def costs(self) -> Metrics:
        """Returns the entries `kernels` and `cost` of `results.json`."""
        mesh = hosts.sampling_mesh(self.teacher.settings.mesh)
        cost = (backend := self.teacher.backend).cost.metrics(mesh)
        if isinstance(backend, ServerBackend):  # its tokens took no row of our batches
            cost |= {"occupancy": None, "server": backend.usage}
        return {"kernels": recorded(self.workdir.cache), "cost": cost}


def check(settings: Settings) -> None:
    """Refuses a student that cannot be trained, before the workdir is created."""
    train, trains = settings.train, settings.workflow in ("job", "train")
    if settings.model.server and trains and train.trains and not train.student:
        raise no_student(settings)
    methods_to_train(train, load_task(settings), with_controls=False)


def provenance(settings: Settings, with_teacher: bool) -> Metrics:
    """Returns what a run would record in `config.json` now, so a sweep can tell stale trials.

    `with_teacher` says whether the earlier run opened its teacher.
    """
    teacher = load_teacher(settings, load_task(settings), None)
    trains = settings.workflow in ("job", "train")
    data, student = load_data(settings, teacher.task), load_student(teacher, download=trains)
    if with_teacher:
        teacher.revision()
    found = _provenance(data, teacher, student)
    return {name: found[name] for name in found if trains or name != "student_revision"}


def _provenance(data: JobData, teacher: Generator, student: Generator) -> Metrics:
    """Returns the models' revisions and hashes of the data and user code. Unused ones are None."""
    methods = methods_to_train(teacher.settings.train, teacher.task, with_controls=False)
    code = [source for method in methods for source in method.user_code()]
    return {
        "user_code": fingerprint(code) if code else None,
        **_revisions(teacher, student),
        "data": data.fingerprints,
        **task_fingerprint(teacher.task),
    }


def _revisions(teacher: Generator, student: Generator) -> dict[str, str | None]:
    train, revision = teacher.settings.train, teacher.backend.used_revision
    is_own = train.student and train.trains
    return {
        "model_revision": revision,
        "student_revision": student.backend.used_revision if is_own else revision,
    }


def _methods(teacher: Generator, data: JobData) -> list[Method]:
    """Returns the methods to train, and prints any warnings about them and about the data.

    A stage counts on the controls even without test questions, which `evaluate` may bring later.
    """
    settings = teacher.settings
    with_controls = bool(data.splits.test) or settings.workflow != "job"
    methods = methods_to_train(settings.train, teacher.task, with_controls)
    for note in data.splits.notes:
        left_out(note)
    for warning in (line for method in methods for line in method.warnings(settings)):
        say(warning)
    return methods
