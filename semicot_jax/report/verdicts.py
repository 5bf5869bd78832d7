"""Says in plain sentences what a run's metrics mean, for both the terminal and the report."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from semicot_jax.evaluation.gate_metrics import contradicts_certificate
from semicot_jax.evaluation.statistics import UNCLEAR, verdict
from semicot_jax.report.tables import interval, percent, points, span

Metrics = Mapping[str, Any]

_NO_ARITHMETIC = 0.9  # a task has none if this share of its chains states no equation


def compared(pair: Metrics) -> str:
    """Returns a sentence that compares an arm with its baseline."""
    p_value = f"{pair['p_holm']:.2g} corrected" if "p_holm" in pair else f"{pair['p_value']:.2g}"
    figures = difference(pair) + f", p={p_value}" * (pair["ci"] != [0, 0])
    return f"{pair['arm']} against {pair['baseline']}: {verdict(pair)} ({figures})."


def difference(pair: Metrics) -> str:
    """Returns a comparison's difference in points, with its interval if it has one."""
    if pair["ci"] == [0, 0]:
        return "both get the same questions right"
    return ", ".join(filter(None, [f"{points(pair['difference'])} points", span(pair["ci"])]))


def gate_quality(gate: Metrics) -> Iterator[str]:
    """Yields sentences on the gate's coverage, its precision and its certificate."""
    yield (
        f"The gate (entropy at most {gate['max_entropy']:g}) accepted {gate['accepted']} of "
        f"{gate['questions']} questions: coverage {percent(gate['coverage'])}."
    )
    if gate["chain_accuracy"] is None:
        yield "Their precision is not measured: no question of the pool has a gold answer."
    elif gate["precision"] is not None:
        yield (
            f"Precision {percent(gate['precision'])} (95% interval "
            f"{interval(gate['precision_ci'])}, n={gate['precision_n']}); one chain alone is "
            f"right {percent(gate['chain_accuracy'])} of the time."
        )
    yield gate["calibration"]["reason"]
    if shared := gate["calibration"].get("in_pool"):
        yield f"{shared} of these questions helped to choose the threshold, so cannot check it."
    if contradicts_certificate(gate):
        yield (
            "The pool's own gold answers contradict that certificate. Are the calibration "
            "questions like the pool's, and their chains from the same sampler?"
        )


def audit(gate: Metrics) -> Iterator[str]:
    """Yields sentences on what the step audit found, or none for a task without arithmetic."""
    found = gate["audit"]
    wrong, right, unchecked = found["wrong_step"], found["right_by_wrong_step"], found["unchecked"]
    if not wrong and unchecked >= _NO_ARITHMETIC * found["chains"]:
        return
    yield f"Of {found['chains']:,} chains with an accepted answer, {wrong:,} have a wrong equation."
    if wrong:
        lucky = "" if right is None else f"; {right:,} reach the right answer all the same"
        yield f"Those are not kept{lucky}."
    yield (
        "The audit sees stated arithmetic only, not a wrong operation, a misread question or a "
        "fault of logic." + f" In {unchecked:,} chains it found nothing to check." * bool(unchecked)
    )


def demonstrations(metrics: Metrics) -> Iterator[str]:
    """Yields sentences on which strategy chose the demonstrations, and why."""
    tested, chosen, count = metrics["tested"], metrics["chosen"], metrics["validation_n"]
    if metrics["validation"]:
        scores = ", ".join(f"{name} {percent(a)}" for name, a in metrics["validation"].items())
        yield f"Demonstrations on {count} validation questions: {scores}."
        if chosen == "few_shot":
            yield "None clearly beat few_shot, so semicot_demos is that prompt, with no kept chain."
        else:
            yield f"semicot_demos adds the kept chains that {chosen} chose."
    if "note" in metrics:
        yield metrics["note"]
    if chosen == "nearest":
        yield "They differ by question, so they are in selected.jsonl, not demonstrations.jsonl."
    if tested != chosen:
        yield (
            f"semicot_demos tries the kept chains that {tested} chose. No validation question "
            "vouches for them, so demonstrations.jsonl leaves them out: set data.num_validation."
        )


def chosen_weights(train: Metrics) -> Iterator[str]:
    """Yields sentences on which weights were exported, and on any student whose training failed."""
    name = train["method"]
    if train["chosen_step"]:
        yield (
            f"The {name} student is from step {train['chosen_step']} of {train['steps']}. Its "
            f"last round trained on {train['unlabeled_used']:.1%} of the unlabeled questions."
        )
    else:
        yield (
            f"The {name} student is untrained: export/ holds the starting weights, because no "
            f"checkpoint reached their validation accuracy of {train['validation_accuracy']:.1%}. "
            "Try a lower train.learning_rate, or more validation questions."
        )
    if train["collapsed"]:
        yield f"Training stopped at step {train['steps']}, because validation accuracy collapsed."
        if train["chosen_step"] == train["steps"]:  # the checkpoints lack the starting weights
            yield "export/ holds the collapsed weights. Train again in a new workdir."
    for name, control in train["controls"].items():
        if not control["chosen_step"]:
            yield f"The {name} control is untrained: no checkpoint validated as well as its start."
        elif control["collapsed"]:
            yield f"The {name} control collapsed, and is from step {control['chosen_step']}."


def contamination(found: Metrics) -> Iterator[str]:
    """Yields a sentence on the copies of test questions among the other questions."""
    yield (
        f"{found['near_copies']} of {found['test']} test questions have a near copy among the "
        f"other questions; {found['removed']} exact copies were removed."
    )


def main_comparisons(sweep: Metrics) -> list[Metrics | None]:
    """Returns for each point of a sweep the comparison of its main arm, or None if it has none.

    The baseline is the supervised student if there is one, and else the teacher.
    """

    def of_point(place: int, arm: str | None) -> Metrics | None:
        own = [
            pair
            for pair in sweep["comparisons"]
            if (pair["point"], pair["baseline_point"], pair["arm"]) == (place, place, arm)
        ]
        own = own if arm != "supervised" else []
        return max(own, key=lambda pair: pair["baseline"] == "supervised", default=None)

    return [of_point(place, point["main"]) for place, point in enumerate(sweep["points"])]


def of_sweep(sweep: Metrics) -> Iterator[str]:
    """Yields the sentences that sum up a sweep. The first one is the report's headline."""
    every: Sequence[Metrics] = sweep["points"]
    trials, done = (sum(len(p["trials"]) for p in every), sum(p["finished"] for p in every))
    failed = sum(len(point["errors"]) for point in every)
    if collapsed := sum(point["collapsed"] for point in every):
        yield (
            f"In {collapsed} of {done} finished trials the pseudo-labels have collapsed onto some "
            "of the classes. Their reports say which."
        )
    if found := [pair["verdict"] for pair in main_comparisons(sweep) if pair]:
        yield (
            f"Of {len(found)} settings, {found.count('better')} clearly beat their baseline, "
            f"{found.count('worse')} did clearly worse, and {found.count(UNCLEAR)} made no clear "
            "difference."
        )
    else:
        yield "This sweep does not test whether the pseudo-labels help."
    against_first = [
        p["verdict"] for p in sweep["comparisons"] if p["point"] != p["baseline_point"]
    ]
    if against_first:
        yield (
            f"Against the first setting, {against_first.count('better')} are clearly better and "
            f"{against_first.count('worse')} clearly worse. These are test questions: confirm a "
            "choice made here on fresh ones."
        )
    if broken := sum(point["contradicted"] for point in every):
        yield f"In {broken} trials the pool's gold answers contradict the certificate."
    if untrained := sum(point["untrained"] for point in every):
        yield f"In {untrained} trials training failed validation, so the student is untrained."
    yield f"{done} of {trials} trials have finished, and {failed} failed."
