"""Sums up a run in the few sentences that lead both its printed summary and its report."""

from collections.abc import Iterator

from semicot_jax.evaluation.gate_metrics import contradicts_certificate
from semicot_jax.evaluation.statistics import UNCLEAR, verdict
from semicot_jax.report import classes, rejections
from semicot_jax.report.tables import interval, listed, percent
from semicot_jax.report.verdicts import Metrics, difference

_BASELINES = {
    "supervised": "the labeled-only control",
    "student_few_shot": "its own few_shot prompt before training",
    "few_shot": "the teacher's few_shot prompt",
    "zero_shot": "the teacher's zero_shot prompt",
}
_RELATIONS = {
    "better": "better than",
    "worse": "worse than",
    UNCLEAR: "no clear difference from",
}
_EFFECTS = {"better": "helped", "worse": "hurt", UNCLEAR: "made no clear difference"}
_MOSTLY_CUT = 0.5  # the share of cut chains above which the headline gives it
_MOST_ARMS = 3  # that a headline names


def sentences(results: Metrics) -> Iterator[str]:
    """Yields the headline of any stage's results. It is empty without a gate, student or arm."""
    gate, train, arms = (results.get(name) for name in ("gate", "train", "arms"))
    yield from classes.collapse(classes.holder(results))
    if train:
        yield from _student(results)
    elif arms and not gate:
        yield _scores(arms)
    if gate:
        if train and "filter" in train:
            yield _own_filter(train)
        else:
            yield _precision(gate, by_teacher=len(train["rounds"] if train else ()) > 1)
        if (gate.get("truncated") or 0) > _MOSTLY_CUT:
            yield rejections.length_limit(gate)
        effects = [*_as_demonstrations(results)]
        yield from effects if effects or train else ["This run does not test whether they help."]
    if train and not train["chosen_step"]:
        yield "Training failed validation, so the export is the untrained model."


def _student(results: Metrics) -> Iterator[str]:
    """Yields the student's accuracy, and how it compares with the control and the teacher."""
    name, is_trained = results["train"]["method"], bool(results["train"]["chosen_step"])
    if not (arm := results["arms"].get(name)):
        if is_trained:
            yield f"The {name} student is trained, but not tested."
        return
    pairs = {pair["baseline"]: pair for pair in results["comparisons"] if pair["arm"] == name}
    relations = [
        f"{_RELATIONS[verdict(pairs[baseline])]} {words} ({_figures(pairs[baseline])})"
        for baseline, words in _BASELINES.items()
        if baseline in pairs
    ]
    who = f"The {name} student" if is_trained else "The untrained model"
    scores = f"{who} scores {_accuracy(arm)} on {arm['n']:,} test questions"
    yield f"{scores}: {', and '.join(relations)}." if relations else f"{scores}."
    if is_trained and "supervised" not in (name, *pairs):
        yield "No labeled-only control shows whether the pseudo-labels helped it."


def _figures(pair: Metrics) -> str:
    """Returns a difference, with its p-value if the interval alone suggests another verdict."""
    low, high = pair["ci"]
    disagrees = verdict(pair) == UNCLEAR and low * high > 0
    return difference(pair) + f", but p={pair['p_value']:.2g}" * disagrees


def _scores(arms: Metrics) -> str:
    first = list(arms.items())[:_MOST_ARMS]
    scores = listed([f"{name} scores {_accuracy(arm)}" for name, arm in first])
    return f"On {first[0][1]['n']:,} test questions, {scores}."


def _accuracy(arm: Metrics) -> str:
    return f"{percent(arm['accuracy'])} (95% interval {interval(arm['ci'])})"


def _precision(gate: Metrics, by_teacher: bool) -> str:
    """Returns how often the pseudo-labels are right. A student may make those of later rounds."""
    labels = "The teacher's pseudo-labels" if by_teacher else "The pseudo-labels"
    if not gate["accepted"]:
        return "The gate accepted no question."
    if gate["certified"] and not contradicts_certificate(gate):
        target = 100 * gate["calibration"]["target_precision"]
        return f"{labels} are certified to be at least {target:g}% right."
    if gate["precision"] is None:
        return "Nothing shows how often the pseudo-labels are right."
    return (
        f"{labels} are not certified; {gate['precision']:.0%} of the "
        f"{gate['precision_n']:,} that could be checked are right."
    )


def _own_filter(train: Metrics) -> str:
    """Returns how often the pseudo-labels are right, if another filter than the gate chose them."""
    chosen = f"The filter {train['filter']} chose its pseudo-labels, so they are not certified"
    if train["precision"] is None:
        return f"{chosen}."
    return f"{chosen}; {train['precision']:.0%} of those that could be checked are right."


def _as_demonstrations(results: Metrics) -> Iterator[str]:
    if (results.get("demonstrations") or {}).get("tested") == "few_shot":
        yield "As demonstrations they failed validation, and are left out."
        return
    for pair in results.get("comparisons", ()):
        if pair["arm"] == "semicot_demos":
            yield f"As demonstrations they {_EFFECTS[verdict(pair)]} ({_figures(pair)})."
