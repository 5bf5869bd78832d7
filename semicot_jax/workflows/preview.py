"""Shows the prompts, the data and the budget of a job or a sweep. It needs no weights."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from ml_collections import ConfigDict

from semicot_jax.config import freeze
from semicot_jax.errors import UserError
from semicot_jax.methods.method import methods_to_train, require_examples
from semicot_jax.model.defaults import announce
from semicot_jax.planning.preview import questions, texts
from semicot_jax.planning.preview.asks import Asks
from semicot_jax.planning.preview.budget import Budget
from semicot_jax.planning.preview.fit import Fit
from semicot_jax.planning.preview.lengths import Measurer
from semicot_jax.planning.preview.opening import Openings
from semicot_jax.planning.preview.rehearsal import quietly
from semicot_jax.planning.preview.speeds import Speeds, read_speeds
from semicot_jax.planning.preview.work import Draw, Job, at_most
from semicot_jax.runtime import omissions
from semicot_jax.settings import Settings
from semicot_jax.workdir.workdir import Workdir
from semicot_jax.workflows import single
from semicot_jax.workflows.preview_trials import Planned, planned_trials
from semicot_jax.workflows.stored_prompt import stored_demonstrations

# Seeds share nothing, and differ only in their splits. So a few stand for all, and a single one
# does if the pool takes long to split.
_MOST_SEEDS, _LARGE_POOL = 3, 50_000


def run(config: ConfigDict, workdir: Workdir) -> dict[str, Any]:
    """Writes and returns the results. In another run's workdir, they go to `preview.json`."""
    settings = freeze(config)
    speeds = read_speeds(settings.preview.benchmark) if settings.preview.benchmark else None
    with workdir.claim(settings) as results_file:
        with omissions.collecting() as left_out:
            found = _preview(planned_trials(config), workdir, speeds)
        results = single.no_results() | {"preview": found, "left_out": left_out}
        workdir.write_json(results_file, results)
    return results


def planner(workdir: Workdir) -> Callable[[Settings], Job]:
    """Returns a function that plans a trial, and reuses what it has measured for earlier ones."""
    openings, measurer = Openings(functools.partial(stored_demonstrations, workdir)), Measurer()
    asks = functools.cache(lambda opening: Asks(opening, measurer))

    def job_of(settings: Settings) -> Job:
        opening = openings.of(settings)
        has_test = bool(opening.data.splits.test)
        methods = methods_to_train(settings.train, opening.teacher.task, with_controls=has_test)
        methods = at_most(methods, settings, opening) if opening.has_pool else []
        require_examples(methods, opening.examples)
        return Job(
            settings=settings,
            opening=opening,
            methods=methods,
            held_out=openings.held_out(settings, methods),
            asks=asks(opening),
            measurer=measurer,
        )

    return job_of


def _preview(
    seeds: Sequence[Sequence[Planned]], workdir: Workdir, speeds: Speeds | None
) -> dict[str, Any]:
    """Describes the first trial that can run, and adds up the work of all."""
    job_of = planner(workdir)
    budget, fit, failed, counted = Budget(speeds), Fit(), [], 0
    jobs: dict[Planned, Job] = {}
    for trials in seeds[:_MOST_SEEDS]:
        if any(len(job.opening.data.splits.unlabeled) > _LARGE_POOL for job in jobs.values()):
            break
        counted += 1
        for trial in trials:
            try:
                # What a further trial leaves out would pass for a note on the one that is shown.
                with quietly() if jobs else contextlib.nullcontext():
                    work = [*(job := job_of(trial.settings())).work()]
            except UserError as error:
                failed.append((trial, error))
                continue
            jobs[trial] = job
            for each in work:
                budget.add(each)
                if isinstance(each, Draw):
                    fit.check(each)
    if not jobs:
        raise failed[0][1]
    shown, job = next(iter(jobs.items()))
    announce(job.settings)
    scale = len(seeds) / counted
    return {
        "trial": shown.name,
        "stored_prompt": job.opening.is_stored,
        "prompts": texts.prompts(job),
        "training_example": texts.training_example(job),
        "gold": questions.gold_answers(job),
        "splits": questions.splits(job),
        "too_long": [*fit, *texts.long_examples(job)],
        "warnings": [line for method in job.methods for line in method.warnings(job.settings)],
        "budget": {
            "trials": sum(map(len, seeds)),
            "seeds": len(seeds),
            "seeds_counted": counted,
            "failing": round(scale * len(failed)),
            "first_failure": next((f"{trial.name}: {error}" for trial, error in failed), None),
            "judges_entailment": any(j.settings.gate.clustering != "exact" for j in jobs.values()),
            **budget.result(scale),
            "benchmark": speeds and _assumed(speeds, [*jobs.values()]),
        },
    }


def _assumed(speeds: Speeds, jobs: Sequence[Job]) -> dict[str, Any]:
    """Returns what the hours assume, with the models that the benchmark did not time."""
    models = {job.settings.model.name for job in jobs}
    models |= {job.opening.student.backend.name for job in jobs if job.methods}
    others = sorted(
        name for name in models if name.rstrip("/") != speeds.about["model"].rstrip("/")
    )
    return {**speeds.about, "other_models": others, "untimed": sorted(speeds.untimed)}
