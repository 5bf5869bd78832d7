"""Computes each arm's accuracy on the test questions, and compares the arms."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from semicot_jax.data.contamination import near_copies
from semicot_jax.data.fingerprints import fingerprint
from semicot_jax.data.load import JobData
from semicot_jax.data.splits import normalized
from semicot_jax.evaluation.statistics import paired, wilson
from semicot_jax.records import Question
from semicot_jax.workdir.workdir import Workdir


class Outcome(NamedTuple):
    """How one arm did on one question. `truncated` is the share of its chains that were cut off."""

    answer: str | None
    correct: bool
    truncated: float


Arms = Mapping[str, Sequence[Outcome]]  # by the arm's name, an outcome for each test question


def compare_arms(arms: Arms, student: str, data: JobData) -> dict[str, Any]:
    """Returns the entries `arms`, `comparisons` and `contamination` of `results.json`."""
    correct = {name: [outcome.correct for outcome in outcomes] for name, outcomes in arms.items()}
    comparisons = [
        {"arm": arm, "baseline": baseline, **paired(correct[arm], correct[baseline])}
        for arm, baseline in _pairs(arms, student)
    ]
    contamination = _contamination(arms, data) if data.splits.test else None
    return {"arms": accuracies(arms), "comparisons": comparisons, "contamination": contamination}


def accuracies(arms: Arms) -> dict[str, dict[str, Any]]:
    """Returns each arm's accuracy with its 95% interval, and its unreadable and cut-off shares."""
    return {
        name: {
            "accuracy": (correct := sum(outcome.correct for outcome in arm)) / len(arm),
            "ci": wilson(correct, len(arm)),
            "n": len(arm),
            "unreadable": sum(outcome.answer is None for outcome in arm) / len(arm),
            "truncated": sum(outcome.truncated for outcome in arm) / len(arm),
        }
        for name, arm in arms.items()
    }


def write_predictions(workdir: Workdir, arms: Arms, test: Sequence[Question]) -> None:
    """Writes `predictions.jsonl`, which has a row for each arm and test question."""
    # A sweep pairs questions by fingerprint, since one id may mean two in different files.
    hashes = [fingerprint(normalized(question)) for question in test]
    rows = (
        {"arm": name, "id": q.id, "answer": answer, "correct": correct, "fingerprint": hashed}
        for name, arm in arms.items()
        for q, hashed, (answer, correct, _) in zip(test, hashes, arm, strict=True)
    )
    workdir.write_rows("predictions.jsonl", rows)


def _pairs(arms: Arms, student: str) -> list[tuple[str, str]]:
    """Returns the (arm, baseline) pairs to compare. They do not depend on any result."""
    teacher = "few_shot" if "few_shot" in arms else "zero_shot"
    prompted = ("self_consistency", "re_reading", "contrastive", "st_cot", "semicot_demos")
    wanted = [
        ("few_shot", "zero_shot"),
        ("plan_and_solve", "zero_shot" if "zero_shot" in arms else teacher),
        *((arm, teacher) for arm in (*prompted, "supervised", student)),
        *((student, control) for control in ("supervised", "ungated", "random")),
        ("gold", student),
    ]
    return [pair for pair in dict.fromkeys(wanted) if len({*pair} & {*arms}) == 2]


def _contamination(arms: Arms, data: JobData) -> dict[str, Any]:
    """Counts the test questions with a near copy in another split, and scores the arms without."""
    splits = data.splits
    seen = *splits.labeled, *splits.validation, *splits.unlabeled, *data.retrieved
    copied = near_copies(splits.test, seen)
    clean = [index for index, is_copied in enumerate(copied) if not is_copied]
    return {
        "test": len(copied),
        "removed": splits.removed,
        "near_copies": sum(copied),
        "clean_arms": accuracies({name: [arms[name][i] for i in clean] for name in arms if clean}),
    }
