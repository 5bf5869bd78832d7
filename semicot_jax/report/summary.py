"""Formats `results.json` as the summary that is printed at the end of a run."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from semicot_jax.report import plan_tables, sweep_tables, throughput, verdicts
from semicot_jax.report.tables import interval, percent, table


def summary(results: Mapping[str, Any]) -> str:
    """Returns a block of text for each section that `results` has."""
    sections: dict[str, Callable[[Any], Iterator[str]]] = {
        "gate": _gate,
        "train": training,
        "demonstrations": verdicts.demonstrations,
        "arms": lambda arms: table(arm_rows(arms)),
        "comparisons": lambda pairs: map(verdicts.compared, pairs),
        "contamination": verdicts.contamination,
        "sweep": sweep_tables.text,
        "cost": cost,
        "benchmark": throughput.tables,
        "roofline": _roofline,
        "plan": plan_tables.text,
        "preflight": _preflight,
    }
    blocks = (lines(results[name]) for name, lines in sections.items() if results.get(name))
    return "\n\n".join(text for block in blocks if (text := "\n".join(block)))


def _gate(gate: Mapping[str, Any]) -> Iterator[str]:
    yield from (*verdicts.gate_quality(gate), *chain_notes(gate), *verdicts.audit(gate))
    if not gate["accepted"]:
        yield from _nothing_accepted(gate)


def chain_notes(gate: Mapping[str, Any]) -> Iterator[str]:
    """Yields sentences on the chains that were unreadable, cut off, wrong or never sampled."""
    yield from greedy_copies(gate)
    if gate["unreadable"]:
        yield f"{percent(gate['unreadable'])} of chains have no readable answer."
    if gate["truncated"]:
        yield f"{percent(gate['truncated'])} of chains hit the length limit."
    if gate["faulty"]:
        yield f"{percent(gate['faulty'])} of all chains state a wrong equation."
    if gate["undrawn"]:
        saved = percent(gate["undrawn"] / (gate["undrawn"] + gate["chains"]))
        yield f"Stopping early left {saved} of the chains undrawn."
    if undecided := gate["reasons"].get("undecided"):
        yield (
            f"{undecided} questions were stopped early for another threshold, and count as "
            "rejected. Run their job with this one, and it samples what is missing."
        )


def greedy_copies(gate: Mapping[str, Any]) -> Iterator[str]:
    """Yields a sentence on the chains that cast no vote of their own, if there are any."""
    if copies := gate.get("greedy_copies"):
        yield (
            f"Identical copies from greedy decoding count as one vote, which left out {copies:,} "
            f"of {copies + gate['chains']:,} chains. Decoding counts as greedy if the temperature "
            "is 0, if top-k is 1, or if long chains are identical on nearly every question. Sample "
            "with a temperature above 0, such as 0.7, so that agreement means something."
        )


def _nothing_accepted(gate: Mapping[str, Any]) -> Iterator[str]:
    """Yields advice for a gate that accepted nothing, such as what looser thresholds keep."""
    reasons = ", ".join(f"{count} {reason}" for reason, count in gate["reasons"].items())
    if gate["undrawn"]:
        yield f"The gate accepted nothing ({reasons})."
        yield "Once most chains have an answer, sampling.early_stop=off shows other thresholds too."
        return
    looser = [row for row in gate["thresholds"] if row["accepted"]]
    if not looser:
        yield f"The gate accepted nothing, and no threshold would ({reasons})."
        if not gate.get("greedy_copies"):
            yield "Check data.answer_type, or raise sampling.num_chains or sampling.max_new_tokens."
        return
    yield "The gate accepted nothing. Looser values of gate.max_entropy would keep:"
    rows = [
        [f"{row['max_entropy']:g}", str(row["accepted"]), percent(row["coverage"])]
        for row in looser
    ]
    yield from table([["max_entropy", "accepted", "coverage"], *rows])


def training(train: Mapping[str, Any]) -> Iterator[str]:
    """Yields sentences on the student's chosen step and on each round's pseudo-labels."""
    yield from verdicts.chosen_weights(train)
    yield from (each["note"] for each in (train, *train["controls"].values()) if "note" in each)
    for number, round_ in enumerate(train["rounds"][1:], 2):
        if round_["gate"]:
            yield (
                f"Its labels in round {number}: {percent(round_['unlabeled_used'])} of the pool "
                f"used, precision {percent(round_.get('precision', round_['gate']['precision']))}."
            )
            if round_["gate"].get("calibration", {}).get("questions"):
                yield round_["gate"]["calibration"]["reason"]


def arm_rows(arms: Mapping[str, Any]) -> list[list[str]]:
    """Returns a table of test accuracy, as a header and a row for each arm."""
    rows = [
        [
            *(name, percent(arm["accuracy"]), interval(arm["ci"])),
            *(percent(arm["unreadable"]), percent(arm["truncated"]), str(arm["n"])),
        ]
        for name, arm in arms.items()
    ]
    return [["arm", "accuracy", "95% interval", "unreadable", "cut", "n"], *rows]


def cost(cost: Mapping[str, Any]) -> Iterator[str]:
    """Yields a sentence on the tokens that the run sampled and the time that it took."""
    if cost.get("useful_tokens"):
        yield (
            f"Sampled {cost['useful_tokens']:,} tokens at {cost['tokens_per_second']:,.0f} tokens "
            f"per second, prefill and compilation included; {cost['seconds']:,.0f} s in all."
        )
    elif "useful_tokens" in cost:
        yield "Sampled no tokens: every chain that the run needs already existed."
    elif "seconds" in cost:
        yield f"It took {cost['seconds']:,.1f} s."


def _roofline(rates: Mapping[str, float]) -> Iterator[str]:
    yield (
        f"One device multiplied matrices at {rates['flops_per_second'] / 1e9:,.0f} GFLOP/s, and "
        f"read memory at {rates['bytes_per_second'] / 1e9:,.0f} GB/s."
    )


def _preflight(checks: Mapping[str, str]) -> Iterator[str]:
    yield from (f"ok, {name}: {finding}" for name, finding in checks.items())
