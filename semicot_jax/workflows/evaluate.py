"""The job's last stage: test any model, or what the earlier stages made. It never trains."""

from typing import Any

from semicot_jax.errors import UserError
from semicot_jax.evaluation.arms import evaluate_alone, is_an_export, shows_examples
from semicot_jax.evaluation.demonstrations import Demonstrations
from semicot_jax.model.recorded_prompt import has_files
from semicot_jax.runtime import hosts
from semicot_jax.runtime.omissions import left_out
from semicot_jax.settings import Settings
from semicot_jax.workdir.stages import has_pool
from semicot_jax.workdir.workdir import Workdir
from semicot_jax.workflows import steps
from semicot_jax.workflows.steps import Job, provenance

__all__ = ["check", "provenance", "run"]


def run(settings: Settings, workdir: Workdir) -> dict[str, Any]:
    """Tests `model.name`. After the other stages, it also tests their kept chains and students."""
    has_student = (workdir.cache / "checkpoints").exists() or (workdir.path / "export").exists()
    follows, has_student = map(bool, hosts.total(has_pool(workdir), has_student))
    job = Job.open(settings, workdir, with_student=follows and has_student)
    if not job.data.splits.test:
        raise UserError("workflow=evaluate has no test question. Raise data.num_test.")
    return (_after_stages(job, has_student) if follows else _alone(job)) | job.costs()


def _after_stages(job: Job, has_student: bool) -> dict[str, Any]:
    job.stage.require_same_inputs(job.data.splits.removed)
    labeled = job.label()
    job.check_idle_teacher(labeled)

    job.begin_outputs()
    gate = job.gate(labeled)
    to_test = job.filter(labeled, gate, may_train=False) if has_student else ()
    students, train = job.students(to_test, may_train=False)
    job.stage.require_student(train)
    demonstrations, arms = job.test_teacher(labeled)
    tested = job.compare(demonstrations, arms | students)
    return {"gate": gate, "train": train, **tested, **job.kept_classes(labeled)}


def _alone(job: Job) -> dict[str, Any]:
    teacher, splits, model = job.teacher, job.data.splits, job.teacher.settings.model
    is_export = has_files(model) and is_an_export(model)
    if is_export and splits.removed:
        left_out(
            f"{splits.removed:,} copies of test questions are among the labeled or unlabeled ones. "
            f"Unless {model.name} was trained with this test file, which leaves them out, it may "
            "have learned them, and its accuracy is then too high."
        )
    if splits.unlabeled and job.methods and not is_export:
        left_out("No student is tested, since none was trained in this workdir.")
    if shows_examples(teacher.settings.evaluation.arms, is_export):
        teacher, _ = job.prompt_teacher()
    arms = evaluate_alone(teacher, splits.test, is_export)
    job.begin_outputs()
    return job.compare(Demonstrations(None, teacher.demonstrations, None), arms)


def check(settings: Settings) -> None:
    """Refuses a run without test questions, before the workdir is created."""
    if settings.data.source == "files" and not settings.data.test:
        raise UserError(
            "workflow=evaluate needs questions with gold answers. Add --config.data.test=FILE."
        )
    steps.check(settings)
