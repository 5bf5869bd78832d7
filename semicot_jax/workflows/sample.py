"""The job's first stage: sample the pool's chains and gate them. It opens no student."""

from typing import Any

from semicot_jax.data.formats.selected_file import refuse_selected
from semicot_jax.settings import Settings
from semicot_jax.workdir.workdir import Workdir
from semicot_jax.workflows.steps import Job, check, provenance

__all__ = ["check", "provenance", "run"]


def run(settings: Settings, workdir: Workdir) -> dict[str, Any]:
    """Writes the chains and the decisions. What later stages made of the same ones stays."""
    job = Job.open(settings, workdir, with_student=False)
    if job.data.selected:
        refuse_selected(settings.data.chains)
    job.stage.require_test_file()
    labeled = job.label()
    job.check_idle_teacher(labeled, tests=False)

    job.begin_outputs(job.stage.keep_or_set_aside_export())
    return job.stage.with_later_results({"gate": job.gate(labeled)}) | job.costs()
