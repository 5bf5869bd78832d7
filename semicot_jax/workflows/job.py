"""The whole job: sample chains, gate them, use them as demonstrations and to train, and test."""

from typing import Any

from semicot_jax.settings import Settings
from semicot_jax.workdir.workdir import Workdir
from semicot_jax.workflows.steps import Job, check, provenance

__all__ = ["check", "provenance", "run"]


def run(settings: Settings, workdir: Workdir) -> dict[str, Any]:
    """Runs the steps that docs/architecture.md describes, and returns `results.json`."""
    job = Job.open(settings, workdir)
    labeled = job.label()
    job.check_idle_teacher(labeled)

    job.clear_other_students()
    job.begin_outputs()
    gate = job.gate(labeled)
    to_learn = job.filter(labeled, gate)

    demonstrations, arms = job.test_teacher(labeled)
    students, train = job.students(to_learn)
    tested = job.compare(demonstrations, arms | students)
    return {"gate": gate, "train": train, **tested, **job.kept_classes(labeled), **job.costs()}
