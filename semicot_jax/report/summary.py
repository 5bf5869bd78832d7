"""Formats `results.json` as the summary that is printed at the end of a run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from semicot_jax.report import (
    classes,
    headline,
    plan_tables,
    rejections,
    sweep_tables,
    throughput,
    verdicts,
)
from semicot_jax.report.tables import interval, percent, printable, table


def summary(results: Mapping[str, Any]) -> str:
    """Returns the headline, and a block of text for each section that `results` has."""
    sections: dict[str, Callable[[Any], Iterator[str]]] = {
        "gate": _gate,
        "classes": lambda _: classes.text(classes.holder(results)),
        "train": training,
        "demonstrations": verdicts.demonstrations,
        "arms": lambda arms: table(arm_rows(arms)),
        "pass_at_k": lambda found: table(pass_at_k_rows(found)),
        "comparisons": lambda pairs: map(verdicts.compared, pairs),
        "contamination": verdicts.contamination,
        "left_out": _left_out,
        "sweep": sweep_tables.text,
        "cost": cost,
        "benchmark": throughput.tables,
        "roofline": _roofline,
        "plan": plan_tables.text,
        "preflight": _preflight,
    }
    shown = {**results, "left_out": left_out(results)}
    shown["classes"] = classes.holder(results).get("classes")
    blocks = [
        headline.sentences(results),
        classes.advice(classes.holder(results)),
        *(lines(shown[name]) for name, lines in sections.items() if shown.get(name)),
    ]
    return "\n\n".join(text for block in blocks if (text := "\n".join(block)))


def _gate(gate: Mapping[str, Any]) -> Iterator[str]:
    yield from (*verdicts.gate_quality(gate), *verdicts.audit(gate))
    if not gate["accepted"]:
        yield from _nothing_accepted(gate)


def left_out(results: Mapping[str, Any]) -> list[str]:
    """Returns a sentence for each thing that the run or its gate left out, with the reason."""
    found = list(results.get("left_out", ()))
    if gate := results.get("gate"):
        found += [*rejections.of_questions(gate), *greedy_copies(gate)]
        found += [*rejections.of_chains(gate, said=found)]
    return found


def _left_out(sentences: Sequence[str]) -> Iterator[str]:
    yield from ("Left out:", *(f"- {printable(sentence)}" for sentence in sentences))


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
            yield from classes.collapse(round_["gate"])
            if round_["gate"].get("calibration", {}).get("questions"):
                yield round_["gate"]["calibration"]["reason"]


def arm_rows(arms: Mapping[str, Any]) -> list[list[str]]:
    """Returns a table of test accuracy, as a header and a row for each arm."""
    lost = ["unreadable", *["vetoed"] * any("vetoed" in arm for arm in arms.values())]
    rows = [
        [
            *(name, percent(arm["accuracy"]), interval(arm["ci"])),
            *(percent(arm.get(why, 0)) for why in lost),
            *(percent(arm["truncated"]), str(arm["n"])),
        ]
        for name, arm in arms.items()
    ]
    return [["arm", "accuracy", "95% interval", *lost, "cut", "n"], *rows]


def pass_at_k_rows(arms: Mapping[str, Any]) -> list[list[str]]:
    """Returns a table of pass@k, as a header and a row for each arm and k."""
    rows = [
        [name, str(each["k"]), percent(each["accuracy"]), interval(each["ci"])]
        for name, arm in arms.items()
        for each in arm
    ]
    return [["arm", "k", "pass@k", "95% interval"], *rows]


def cost(cost: Mapping[str, Any]) -> Iterator[str]:
    """Yields a sentence on the tokens that the run sampled and the time that it took."""
    if server := cost.get("server"):
        yield (
            f"The server answered {server['requests']:,} requests, and counted "
            f"{server['prompt_tokens']:,} prompt tokens and {server['completion_tokens']:,} "
            f"sampled ones; {cost['seconds']:,.0f} s in all."
        )
    elif cost.get("useful_tokens"):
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
