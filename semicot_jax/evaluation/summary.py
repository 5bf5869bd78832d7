"""`results.json` as the short table that ends a run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from semicot_jax.evaluation import throughput
from semicot_jax.evaluation.tables import percent, table


def summary(results: Mapping[str, Any]) -> str:
    sections: dict[str, Callable[[Any], Iterator[str]]] = {
        "gate": _gate,
        "train": _train,
        "arms": _arms,
        "comparisons": _verdicts,
        "cost": _cost,
        "benchmark": throughput.tables,
        "roofline": _roofline,
        "plan": _plan,
        "preflight": _preflight,
    }
    blocks = (lines(results[name]) for name, lines in sections.items() if results.get(name))
    return "\n\n".join(text for block in blocks if (text := "\n".join(block)))


def _interval(ends: Sequence[float] | None) -> str:
    return "-" if ends is None else f"{ends[0]:.1%} to {ends[1]:.1%}"


def _gate(gate: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"The gate (entropy at most {gate['max_entropy']:g}) accepted {gate['accepted']} of "
        f"{gate['questions']} questions: coverage {percent(gate['coverage'])}."
    )
    if gate["chain_accuracy"] is None:
        yield "Their precision is unknown: no question has a gold answer."
    elif gate["precision"] is not None:
        yield (
            f"Precision {percent(gate['precision'])} (95% interval "
            f"{_interval(gate['precision_ci'])}, n={gate['precision_n']}); one chain alone is "
            f"right {percent(gate['chain_accuracy'])} of the time."
        )
    if gate["unreadable"]:
        yield f"{percent(gate['unreadable'])} of chains have no readable answer."
    if gate["truncated"]:
        yield f"{percent(gate['truncated'])} of chains hit the length limit."
    if gate["faulty"]:
        yield f"{percent(gate['faulty'])} of chains state a wrong equation, and are not kept."
    if gate["undrawn"]:
        saved = percent(gate["undrawn"] / (gate["undrawn"] + gate["chains"]))
        yield f"Stopping early left {saved} of the chains undrawn."
    if undecided := gate["reasons"].get("undecided"):
        yield (
            f"{undecided} questions were stopped early for another threshold, and count as "
            "rejected. Run their job with this one, and it draws what is missing."
        )
    if gate["accepted"]:
        return
    reasons = ", ".join(f"{count} {reason}" for reason, count in gate["reasons"].items())
    if gate["undrawn"]:
        yield f"The gate accepted nothing ({reasons})."
        yield "Once most chains have an answer, sampling.early_stop=off shows other thresholds too."
        return
    looser = [row for row in gate["thresholds"] if row["accepted"]]
    if not looser:
        yield f"The gate accepted nothing, and no threshold would ({reasons})."
        yield "Check data.answer_type, or raise sampling.num_chains or sampling.max_new_tokens."
        return
    yield "The gate accepted nothing. Looser values of gate.max_entropy would keep:"
    rows = [
        [f"{row['max_entropy']:g}", str(row["accepted"]), percent(row["coverage"])]
        for row in looser
    ]
    yield from table([["max_entropy", "accepted", "coverage"], *rows])


def _train(train: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"The {train['method']} student is from step {train['chosen_step']} of {train['steps']}, "
        f"in a round that used {train['unlabeled_used']:.1%} of the unlabeled questions."
    )
    for number, round_ in enumerate(train["rounds"][1:], 2):
        if gate := round_["gate"]:
            yield (
                f"Its own labels in round {number}: coverage {percent(gate['coverage'])}, "
                f"precision {percent(gate['precision'])}."
            )
    if train["collapsed"]:
        yield "Training stopped early, because validation accuracy collapsed."


def _arms(arms: Mapping[str, Any]) -> Iterator[str]:
    rows = [
        [
            *(name, percent(arm["accuracy"]), _interval(arm["ci"])),
            *(percent(arm["unreadable"]), percent(arm["truncated"]), str(arm["n"])),
        ]
        for name, arm in arms.items()
    ]
    yield from table([["arm", "accuracy", "95% interval", "unreadable", "cut", "n"], *rows])


def _verdicts(comparisons: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    for pair in comparisons:
        verdict = "better" if pair["difference"] > 0 else "worse"
        if pair["p_value"] >= 0.05:
            verdict = "no clear difference"
        low, high = (100 * end for end in pair["ci"])
        yield (
            f"{pair['arm']} against {pair['baseline']}: {verdict} "
            f"({100 * pair['difference']:+.1f} points, {low:+.1f} to {high:+.1f}, "
            f"p={pair['p_value']:.2g})."
        )


def _cost(cost: Mapping[str, Any]) -> Iterator[str]:
    if cost.get("useful_tokens"):
        yield (
            f"Drew {cost['useful_tokens']:,} tokens at {cost['tokens_per_second']:,.0f} tokens per "
            f"second, prefill and compilation included; {cost['seconds']:,.0f} s in all."
        )
    elif "useful_tokens" in cost:
        yield "Drew no tokens: every chain was already in the workdir."


def _roofline(rates: Mapping[str, float]) -> Iterator[str]:
    yield (
        f"One device multiplied matrices at {rates['flops_per_second'] / 1e9:,.0f} GFLOP/s, and "
        f"read memory at {rates['bytes_per_second'] / 1e9:,.0f} GB/s."
    )


def _plan(plan: Mapping[str, Any]) -> Iterator[str]:
    rows = [[f"{plan['devices']} devices, {plan['dtype']}", "GiB per device"]]
    for phase, parts in plan["bytes_per_device"].items():
        rows += [
            [phase, ""],
            *([f"  {name}", f"{size / 2**30:.2f}"] for name, size in parts.items()),
        ]
    yield from table(rows)


def _preflight(checks: Mapping[str, str]) -> Iterator[str]:
    yield from (f"ok, {name}: {finding}" for name, finding in checks.items())
