"""The whole job: calibrate, sample, gate, demonstrate, train, evaluate."""

from typing import Any

from etils import epath

from semicot_jax.data.contamination import near_copies
from semicot_jax.data.shelf import Shelf
from semicot_jax.data.splits import Splits, normalized
from semicot_jax.data.workdir import fingerprint, retract, write_config, write_rows
from semicot_jax.evaluation.scores import Outcome, arm_scores, comparisons
from semicot_jax.model.source import open_model
from semicot_jax.runtime import hosts
from semicot_jax.runtime.progress import say
from semicot_jax.sampling.request import Cost
from semicot_jax.settings import Settings
from semicot_jax.workflows import arms, examples, ledger, students
from semicot_jax.workflows.demonstrating import demonstrate
from semicot_jax.workflows.drawing import Reasoner, open_models
from semicot_jax.workflows.harvest import Harvest
from semicot_jax.workflows.holdout import hold_out
from semicot_jax.workflows.inputs import Inputs
from semicot_jax.workflows.pool import label_pool
from semicot_jax.workflows.student import School


def run(settings: Settings, workdir: epath.Path, shelf: Shelf) -> dict[str, Any]:
    cost, inputs = Cost(), Inputs.load(settings)
    splits, train = inputs.splits, settings.train
    for note in splits.notes:
        say(note)
    teacher_source, student_source = open_models(settings)
    teacher = Reasoner.load(settings, shelf, teacher_source, cost)
    labeled = examples.worked_examples(teacher, splits.labeled)
    teacher = teacher.shown(labeled[: settings.demonstrations.num_labeled])
    methods, relabels = students.names(train, splits.test), students.relabel(train, splits.test)
    held = hold_out(settings, splits, teacher.demonstrations, inputs.calibration, relabels)

    calibrated, decisions = label_pool(teacher, inputs, held, methods)
    harvest = Harvest(methods, demonstrations="semicot_demos" in settings.evaluation.arms)
    decisions = map(harvest.note, decisions)
    if hosts.is_leader():
        retract(workdir)
        write_config(workdir, settings, model_revision=teacher.source.revision, data=inputs.prints)
        gate = ledger.record(decisions, calibrated, workdir)
    else:
        gate = ledger.score(decisions, calibrated)

    enriched, shipped, demonstrations = demonstrate(teacher, harvest.candidates, held.validation)
    outcomes, trained = arms.prompting_arms(teacher, enriched, splits.test), None
    del teacher, enriched, decisions  # frees the devices for the students
    if methods:
        unseen, taught = held.calibration if relabels else (), harvest.labels(gate, settings.seed)
        withheld = set(map(normalized, unseen))
        labeled = [example for example in labeled if normalized(example) not in withheld]
        tested, trained = students.train_all(
            School(settings, workdir, shelf, student_source, splits, labeled, unseen, taught, cost)
        )
        outcomes |= tested

    if hosts.is_leader():
        write_rows(workdir / "demonstrations.jsonl", map(ledger.example_row, shipped))
        _write_predictions(workdir, splits, outcomes)
    return {
        "gate": gate,
        "demonstrations": demonstrations,
        "train": trained,
        "arms": {name: arm_scores(arm) for name, arm in outcomes.items()},
        "comparisons": comparisons(outcomes, arms.pairs(outcomes, train.method)),
        "contamination": _contamination(splits, outcomes),
        "cost": _cost(cost, hosts.speaks_for(hosts.sampling_mesh(settings.mesh.model))),
    }


def provenance(settings: Settings) -> dict[str, Any]:
    """What a run would record in `config.json` now."""
    source = open_model(settings.model.name, settings.model.revision)
    return {"model_revision": source.revision, "data": Inputs.load(settings).prints}


def _write_predictions(
    workdir: epath.Path, splits: Splits, outcomes: dict[str, list[Outcome]]
) -> None:
    # A sweep knows a question by its fingerprint: one id may mean two in different files.
    prints = [fingerprint(normalized(question)) for question in splits.test]
    rows = (
        {"arm": name, "id": q.id, "answer": answer, "correct": correct, "fingerprint": known_as}
        for name, arm in outcomes.items()
        for q, known_as, (answer, correct, _) in zip(splits.test, prints, arm, strict=True)
    )
    write_rows(workdir / "predictions.jsonl", rows)


def _contamination(splits: Splits, outcomes: dict[str, list[Outcome]]) -> dict[str, Any] | None:
    if not splits.test:
        return None
    near = near_copies(splits.test, (*splits.labeled, *splits.validation, *splits.unlabeled))
    clean = [place for place, copied in enumerate(near) if not copied]
    return {
        "test": len(near),
        "removed": splits.removed,
        "near_copies": sum(near),
        "clean_arms": {
            name: arm_scores([arm[at] for at in clean]) for name, arm in outcomes.items() if clean
        },
    }


def _cost(cost: Cost, counts: bool) -> dict[str, Any]:
    """What this invocation drew, over all hosts; stored chains cost nothing again."""
    mine = (cost.prompt_tokens, cost.useful_tokens, cost.decode_slots, cost.chains)
    prompt, useful, slots, chains = hosts.total(*(count * counts for count in mine))
    return {
        "chains": chains,
        "prompt_tokens": prompt,
        "useful_tokens": useful,
        "occupancy": useful / slots if slots else None,
        "sampling_seconds": cost.seconds,
        "tokens_per_second": useful / cost.seconds if cost.seconds else 0.0,
    }
