"""Pools a sweep's trials over their seeds, and compares the arms under Holm's correction.

A point is one combination of the grid's values, and has a trial for each seed.
"""

import collections
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from semicot_jax.evaluation.gate_metrics import contradicts_certificate
from semicot_jax.evaluation.statistics import holm, mean_interval, paired, verdict, wilson

Answered = dict[int, dict[str, bool]]  # whether an arm was right, by seed and question


class TrialResult(NamedTuple):
    """What one trial of a sweep produced. With neither results nor an error, it has yet to run.

    Attributes:
        name: The trial's name.
        point: The value of each field that the sweep varies.
        seed: The trial's seed.
        results: The contents of its `results.json`, if it finished.
        error: The error's message, if it failed.
        predictions: A row for each arm and test question.
    """

    name: str
    point: Mapping[str, Any]
    seed: int
    results: dict[str, Any] | None
    error: str | None
    predictions: Sequence[Mapping[str, Any]]


def pool(trials: Sequence[TrialResult]) -> dict[str, Any]:
    """Returns the `sweep` section of `results.json`, with each point's metrics and the comparisons.

    The comparisons are those within each point, and each point's main arm against the first's. The
    main arm is the student, or else `semicot_demos`.
    """
    groups: dict[tuple, list[TrialResult]] = collections.defaultdict(list)
    for trial in trials:
        groups[tuple(trial.point.items())].append(trial)
    answered = [_answered(group) for group in groups.values()]
    points = [_point(group, arms) for group, arms in zip(groups.values(), answered, strict=True)]
    wanted = [
        (place, arm, place, baseline)
        for place, group in enumerate(groups.values())
        for arm, baseline in dict.fromkeys(
            (pair["arm"], pair["baseline"])
            for each in _results(group)
            for pair in each["comparisons"]
        )
    ]
    wanted += [(at, point["main"], 0, points[0]["main"]) for at, point in enumerate(points) if at]
    return {"points": points, "comparisons": _compare(answered, wanted)}


def total_cost(trials: Sequence[TrialResult]) -> dict[str, Any]:
    """Returns the `cost` section of `results.json`, summed over the finished trials."""
    costs = [results["cost"] for results in _results(trials)]
    names = ("chains", "prompt_tokens", "useful_tokens", "sampling_seconds", "seconds")
    total = {
        name: sum(c.get(name, 0) for c in costs) for name in names if any(name in c for c in costs)
    }
    if total.get("sampling_seconds"):
        total["tokens_per_second"] = total["useful_tokens"] / total["sampling_seconds"]
    return total


def cost_alone(results: Mapping[str, Any], sampled: Mapping[str, int] | None) -> dict[str, int]:
    """Returns what a trial would cost without the others, given the chains and tokens it needs.

    `sampled` is None for a workflow that has no model. Its cost is the chains that it reads.
    """
    cost = dict(sampled or {"chains": results["gate"]["chains"]})
    if train := results["train"]:
        cost["steps"] = sum(each["steps"] for each in (train, *train["controls"].values()))
    return cost


def _results(trials: Iterable[TrialResult]) -> list[dict[str, Any]]:
    return [trial.results for trial in trials if trial.results]


def _answered(group: Sequence[TrialResult]) -> dict[str, Answered]:
    """Returns for each arm which questions it answered right in one point's trials."""
    arms: dict[str, Answered] = collections.defaultdict(lambda: collections.defaultdict(dict))
    for trial in group:
        for row in trial.predictions:
            arms[row["arm"]][trial.seed][row["fingerprint"]] = row["correct"]
    # In a seed whose gate kept nothing, `semicot_demos` is the same prompt as `few_shot`.
    if "semicot_demos" in arms:
        arms["semicot_demos"] = arms.get("few_shot", {}) | arms["semicot_demos"]
    return dict(arms)


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def _point(group: Sequence[TrialResult], answered: Mapping[str, Answered]) -> dict[str, Any]:
    """Returns the metrics of one point, pooled over its trials."""
    done = _results(group)
    trained = [each["train"] for each in done if each["train"]]
    gates = [each["gate"] for each in done if each["gate"]]  # a selected.jsonl has none
    judged = sum(gate["precision_n"] for gate in gates)
    right = sum((gate["precision"] or 0) * gate["precision_n"] for gate in gates)
    questions, coverage, truncated = (
        _mean(gate.get(name) for gate in gates) for name in ("questions", "coverage", "truncated")
    )
    costs = [each.get("cost", {}).get("alone", {}) for each in done]
    # Seeds may share their pool, so an interval counts the questions of only one seed.
    judged_once = -(-judged // len(gates)) if gates else 0
    main = [train["method"] for train in trained] + ["semicot_demos"]
    return {
        "values": dict(group[0].point),
        "trials": [trial.name for trial in group],
        "finished": len(done),
        "finished_seeds": {trial.name: trial.seed for trial in group if trial.results},
        "errors": {trial.name: trial.error for trial in group if trial.error},
        "certified": sum(gate["certified"] for gate in gates),
        "contradicted": sum(map(contradicts_certificate, gates)),
        "threshold": _mean(gate["max_entropy"] for gate in gates),
        "questions": questions,
        "coverage": coverage,
        "coverage_ci": _wilson(coverage or 0, round(questions)) if questions else None,
        "precision": right / judged if judged else None,
        "precision_ci": _wilson(right / judged, judged_once) if judged else None,
        "precision_n": judged_once,
        "truncated": truncated,
        "collapsed": sum(bool((r["gate"] or r).get("classes", {}).get("collapse")) for r in done),
        "cost": {n: _mean(cost.get(n) for cost in costs) for n in ("chains", "tokens", "steps")},
        "untrained": sum(train["chosen_step"] == 0 for train in trained),
        "unlabeled_used": _mean(train["unlabeled_used"] for train in trained),
        "used_precision": _mean(train["precision"] for train in trained),
        "main": next((name for name in main if name in answered), None),
        "arms": {name: _arm(name, seeds, done) for name, seeds in answered.items()},
    }


def _wilson(share: float, total: int) -> list[float] | None:
    """Returns the Wilson interval of a pooled share, widened if needed to contain the share."""
    low, high = wilson(round(share * total), total) or (0, 1)
    return [min(low, share), max(high, share)]


def _arm(name: str, seeds: Answered, done: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    accuracy = statistics.fmean(right for each in seeds.values() for right in each.values())
    questions = len(set().union(*seeds.values()))
    return {
        "accuracy": accuracy,
        "ci": _wilson(accuracy, questions),
        "n": questions,
        "by_seed": [statistics.fmean(each.values()) for each in seeds.values()],
        **{
            flaw: _mean(each["arms"].get(name, {}).get(flaw) for each in done)
            for flaw in ("unreadable", "truncated")
        },
    }


def _compare(
    answered: Sequence[Mapping[str, Answered]], wanted: Sequence[tuple[int, Any, int, Any]]
) -> list[dict[str, Any]]:
    """Returns a tested comparison for each (point, arm, baseline's point, baseline) in `wanted`."""
    rows, keys = [], []
    # Points whose two arms gave the same results share one test, so the correction counts it once.
    tests: dict[tuple, dict[str, Any]] = {}
    for place, arm, other, baseline in wanted:
        first, second = answered[place].get(arm, {}), answered[other].get(baseline, {})
        changes = tuple(
            (seed, question, right - second[seed][question])
            for seed in first.keys() & second.keys()
            for question, right in first[seed].items()
            if question in second[seed]
        )
        if changes:
            keys.append(key := (arm, baseline, changes))
            tests[key] = tests.get(key) or _test(changes)
            rows.append({"point": place, "arm": arm, "baseline_point": other, "baseline": baseline})
    adjusted = holm([test["p_value"] for test in tests.values()])
    for test, p_value in zip(tests.values(), adjusted, strict=True):
        test["p_holm"] = p_value
        test["verdict"] = verdict(test)
    return [row | tests[key] for row, key in zip(rows, keys, strict=True)]


def _test(changes: Sequence[tuple[int, str, int]]) -> dict[str, Any]:
    """Returns the paired test of (seed, question, difference) triples, and each seed's mean."""
    by_question, by_seed = collections.defaultdict(list), collections.defaultdict(list)
    for seed, question, change in changes:
        by_question[question].append(change)
        by_seed[seed].append(change)
    gains, tries = zip(*((sum(each), len(each)) for each in by_question.values()), strict=True)
    means = [statistics.fmean(by_seed[seed]) for seed in sorted(by_seed)]
    across_seeds = {"by_seed": means, "seeds_ci": mean_interval(means)}
    return paired(gains, [0] * len(gains), tries) | across_seeds
