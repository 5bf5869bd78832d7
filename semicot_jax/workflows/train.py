"""The job's second stage: train the student and its controls, and export the student."""

import dataclasses
from typing import Any

from semicot_jax.errors import UserError
from semicot_jax.runtime import hosts
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Settings
from semicot_jax.workdir.stages import has_pool
from semicot_jax.workdir.workdir import Workdir
from semicot_jax.workflows import steps
from semicot_jax.workflows.steps import Job, provenance

__all__ = ["check", "provenance", "run"]


def run(settings: Settings, workdir: Workdir) -> dict[str, Any]:
    """Trains on the pool's chains, and first samples any that are missing. It tests nothing."""
    job = Job.open(settings, workdir)
    job.stage.require_test_file()
    _announce(job)
    labeled = job.label()
    job.check_idle_teacher(labeled, tests=False)

    job.clear_other_students()
    job.begin_outputs()
    gate = job.gate(labeled)
    untested = [dataclasses.replace(each, test=()) for each in job.filter(labeled, gate)]
    _, train = job.students(untested)
    own = {"gate": gate, "train": train, **job.kept_classes(labeled)}
    return job.stage.with_later_results(own) | job.costs()


def check(settings: Settings) -> None:
    """Refuses a run that would train nothing, before the workdir is created."""
    data = settings.data
    if not settings.train.trains:
        raise UserError("workflow=train has nothing to do, since train.steps is 0. Raise it.")
    if data.source == "files" and not (data.unlabeled or data.chains):
        raise UserError(
            "workflow=train has no chains to learn from. In the workdir of workflow=sample, repeat "
            "that command's flags. Otherwise name a workdir, a chains file or a selected.jsonl "
            "with --config.data.chains=PATH."
        )
    steps.check(settings)


def _announce(job: Job) -> None:
    """Says what the run does besides training the student, before it spends any time on that."""
    if hosts.is_leader() and not (job.data.imported or has_pool(job.workdir)):
        say(
            f"workflow=sample has not finished in {job.workdir.path}, so the teacher samples the "
            "pool first. To learn from another workdir's chains, name it in data.chains."
        )
    student, *others = job.methods
    controls = [method.name for method in others if not method.is_second_model_of(student)]
    if controls and not job.data.splits.test:
        say(
            f"The controls ({', '.join(controls)}) are trained too, so that workflow=evaluate can "
            "compare the student with them. --config.train.controls= leaves them out."
        )
