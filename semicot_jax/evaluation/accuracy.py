"""Computes each arm's accuracy on the test questions, and compares the arms."""

import collections
from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import ceil, comb, floor
from typing import Any, NamedTuple

from semicot_jax.data.contamination import near_copies
from semicot_jax.data.fingerprints import fingerprint
from semicot_jax.data.load import JobData
from semicot_jax.data.splits import normalized
from semicot_jax.evaluation.statistics import paired, wilson
from semicot_jax.records import Question
from semicot_jax.workdir.workdir import Workdir


class Outcome(NamedTuple):
    """How one arm did on one question.

    Attributes:
        answer: The arm's answer, or None if it gave none.
        correct: Whether that answer is right.
        truncated: The share of its chains that were cut off.
        chains_correct: Whether each of its chains is right.
        vetoed: Whether it has no answer because a user's verifier vetoed those that it gave.
    """

    answer: str | None
    correct: bool
    truncated: float
    chains_correct: tuple[bool, ...] = ()
    vetoed: bool = False


Arms = Mapping[str, Sequence[Outcome]]  # by the arm's name, an outcome for each test question
_SAMPLED = "self_consistency"  # the arm whose chains are independent samples


def compare_arms(arms: Arms, student: str, data: JobData) -> dict[str, Any]:
    """Returns `arms`, `pass_at_k`, `comparisons` and `contamination` of `results.json`."""
    correct = {name: [outcome.correct for outcome in outcomes] for name, outcomes in arms.items()}
    comparisons = [
        {"arm": arm, "baseline": baseline, **paired(correct[arm], correct[baseline])}
        for arm, baseline in _pairs(arms, student)
    ]
    contamination = _contamination(arms, data) if data.splits.test else None
    sampled = [outcome.chains_correct for outcome in arms.get(_SAMPLED, ())]
    return {
        "arms": accuracies(arms),
        "pass_at_k": {_SAMPLED: pass_at_k(sampled)} if sampled else {},
        "comparisons": comparisons,
        "contamination": contamination,
    }


def pass_at_k(correct: Sequence[Sequence[bool]]) -> list[dict[str, Any]]:
    """Returns the chance that one of k chains is right, for k = 1, 2, 4, ... and K.

    A question with c right chains among K scores `1 - C(K - c, k) / C(K, k)`, the unbiased
    estimator of Chen et al. (2021). The interval is Wilson's over the questions. It errs on the
    wide side, since scores between 0 and 1 vary less than scores of 0 or 1 with the same mean.

    Args:
        correct: For each question, whether each of its K chains is right.
    """
    questions, most = len(correct), min(map(len, correct))
    counts = collections.Counter((len(each), sum(each)) for each in correct)
    rows = []
    for k in sorted({most, *(2**power for power in range(most.bit_length()))}):
        missed = (n * Fraction(comb(K - c, k), comb(K, k)) for (K, c), n in counts.items())
        total = questions - sum(missed)
        low, high = (wilson(rounded(total), questions) or [] for rounded in (floor, ceil))
        rows.append({"k": k, "accuracy": float(total / questions), "ci": [low[0], high[1]]})
    return rows


def accuracies(arms: Arms) -> dict[str, dict[str, Any]]:
    """Returns each arm's accuracy with its 95% interval, and its unreadable and cut-off shares.

    If a user's verifier vetoed an answer in any arm, each has its `vetoed` share too.
    """
    has_vetoes = any(outcome.vetoed for arm in arms.values() for outcome in arm)
    return {
        name: {
            "accuracy": (correct := sum(outcome.correct for outcome in arm)) / len(arm),
            "ci": wilson(correct, len(arm)),
            "n": len(arm),
            "unreadable": sum(each.answer is None and not each.vetoed for each in arm) / len(arm),
            **({"vetoed": sum(each.vetoed for each in arm) / len(arm)} if has_vetoes else {}),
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
        | {"chains": len(chains), "chains_correct": sum(chains)}
        for name, arm in arms.items()
        for q, hashed, (answer, correct, _, chains, _) in zip(test, hashes, arm, strict=True)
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
        *(
            (student, control)
            for control in ("student_few_shot", "supervised", "ungated", "random")
        ),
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
