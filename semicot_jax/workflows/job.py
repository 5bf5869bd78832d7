"""The whole job: sample, gate, demonstrate, train, evaluate."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from etils import epath

from semicot_jax.data.chains_file import read_chains
from semicot_jax.data.workdir import atomic, json_line, write_config
from semicot_jax.errors import UserError
from semicot_jax.evaluation.scores import Outcome, arm_scores, comparisons
from semicot_jax.records import Question, Sampled
from semicot_jax.runtime import hosts
from semicot_jax.runtime.progress import say
from semicot_jax.sampling.request import Cost
from semicot_jax.settings import Data, Settings
from semicot_jax.workflows import arms, examples, gating, questions, students
from semicot_jax.workflows.drawing import POOL, Reasoner, open_models
from semicot_jax.workflows.early_stop import Stopper
from semicot_jax.workflows.harvest import Harvest
from semicot_jax.workflows.methods import METHODS, Labels
from semicot_jax.workflows.student import School


def run(settings: Settings, workdir: epath.Path) -> dict[str, Any]:
    data, threshold, cost = settings.data, gating.max_entropy(settings.gate), Cost()
    given = [sampled.question for sampled in _given(data)] if data.chains else []
    splits = questions.load_splits(data, settings.seed, given)
    for note in splits.notes:
        say(note)
    if not given and (settings.sampling.temperature == 0 or settings.sampling.top_k == 1):
        say(
            "Sampling is greedy, so a question's chains are all one: their agreement means nothing."
        )

    teacher_source, student_source = open_models(settings)
    teacher = Reasoner.load(settings, workdir, teacher_source, cost)
    labeled = examples.worked_examples(teacher, splits.labeled)
    teacher = teacher.shown(labeled[: settings.demonstrations.num_labeled])
    methods = students.names(settings.train, splits.test)
    pool = _pool(teacher, splits.unlabeled, given, methods)
    harvest = Harvest(methods, demonstrations=bool(splits.test))
    decisions = map(harvest.note, gating.decide(pool, data.answer_type, settings.gate))
    if hosts.is_leader():
        (workdir / "results.json").unlink(missing_ok=True)  # it is another config's from here on
        revision, prints = teacher.source.revision, questions.fingerprints(splits)
        write_config(workdir, settings, model_revision=revision, data=prints)
        results = {"gate": gating.record(decisions, threshold, workdir)}
    else:
        results = {"gate": gating.score(decisions, threshold)}

    count = settings.demonstrations.num_pseudo
    pseudo = examples.pseudo_demonstrations(harvest.candidates, count, settings.seed)
    outcomes = arms.prompting_arms(teacher, pseudo, splits.test)
    del teacher  # frees the devices for the students
    if methods:
        taught = {name: Labels(kept, results["gate"]) for name, kept in harvest.kept.items()}
        school = School(settings, workdir, student_source, splits, labeled, taught, cost)
        trained, results["train"] = students.train_all(school)
        outcomes |= trained

    if hosts.is_leader():
        _write_predictions(workdir, [question.id for question in splits.test], outcomes)
    return {
        **results,
        "arms": {name: arm_scores(arm) for name, arm in outcomes.items()},
        "comparisons": comparisons(outcomes, arms.pairs(outcomes)),
        "cost": _cost(cost, hosts.speaks_for(hosts.sampling_mesh(settings.mesh.model))),
    }


def _given(data: Data) -> Iterator[Sampled]:
    return read_chains(data.chains, questions.columns(data))


def _pool(
    teacher: Reasoner, unlabeled: Sequence[Question], given: Sequence[Question], methods: list[str]
) -> Iterator[Sampled]:
    """The chains of `unlabeled`: from `data.chains`, whose questions are `given`, or drawn."""
    settings = teacher.settings
    whole = next((name for name in methods if METHODS[name].needs_all_chains), None)
    if not given:
        stopper = Stopper.of(settings, len(unlabeled))
        if stopper and whole:
            say(f"No question stops early, since the {whole} control needs all its chains.")
        return teacher.draw(POOL, unlabeled, stopper=None if whole else stopper)
    if whole and any(sampled.early_stop for sampled in _given(settings.data)):
        raise UserError(
            f"The {whole} control needs all chains, but those of data.chains were stopped early. "
            "Run their job again with sampling.early_stop=off, or leave the control out."
        )
    chosen = set(map(id, unlabeled))  # the same objects; ids in a file may repeat
    return itertools.compress(_given(settings.data), (id(q) in chosen for q in given))


def _write_predictions(
    workdir: epath.Path, ids: list[str | int], outcomes: dict[str, list[Outcome]]
) -> None:
    with atomic(workdir / "predictions.jsonl") as file:
        for name, arm in outcomes.items():
            for question_id, (answer, correct, _) in zip(ids, arm, strict=True):
                row = {"arm": name, "id": question_id, "answer": answer, "correct": correct}
                file.write(json_line(row))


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
