"""Formats a preview's budget as a table, with sentences on what its figures assume."""

from collections.abc import Iterator, Mapping
from typing import Any

from semicot_jax.report.tables import table


def lines(budget: Mapping[str, Any]) -> Iterator[str]:
    """Yields the budget's lines."""
    total, benchmark = budget["total"], budget["benchmark"]
    if budget["trials"] > 1:
        yield f"The sweep has {budget['trials']:,} trials. What they share counts once."
    if failing := budget["failing"]:
        yield f"{failing:,} of them would fail, and do not count. {budget['first_failure']}"
    rows = {name: _row(figures) for name, figures in (budget["steps"] | {"total": total}).items()}
    yield from table([["step", *rows["total"]], *([name, *rows[name].values()] for name in rows)])
    yield "A draw is one model's chains for one set of prompts, whose shared prefix counts once."
    if total["chains"] or not total["exact_steps"]:
        yield "<= marks an upper limit, where the work depends on chains that do not exist yet."
    if total["prompts_sampled"]:
        yield "~ marks prompt tokens that were scaled up from a sample of the questions."
    if total["expected_chain_tokens"] is None:
        yield "There is no labeled chain from which to estimate how long the chains will be."
    elif total["chains"]:
        yield "The estimate assumes that chains are as long as the labeled ones."
    if (counted := budget["seeds_counted"]) < budget["seeds"]:
        yield f"The figures are scaled up from {counted} of the {budget['seeds']:,} seeds."
    if budget["judges_entailment"]:
        yield "Judging entailment is not counted. It takes two prompts per pair of answers."
    yield "Chains and students that the workdir already holds are not subtracted."
    if benchmark:
        yield from _assumptions(benchmark)
    else:
        yield "For hours, add --config.preview.benchmark=WORKDIR of a benchmark on your hardware."


def _row(figures: Mapping[str, Any]) -> dict[str, str]:
    def cell(name: str, mark: str = "") -> str:
        return f"{mark}{figures[name]:,}" if figures[name] else "-"

    at_most = "" if figures["exact_chains"] else "<="
    prompts = "<=" * (not figures["exact_prompts"]) + "~" * figures["prompts_sampled"]
    row = {
        "draws": cell("draws"),
        "chains": cell("chains", at_most),
        "prompt tokens": cell("prompt_tokens", prompts),
        "chain tokens": cell("most_chain_tokens", "<="),
        "estimate": cell("expected_chain_tokens"),
        "training steps": cell("training_steps", "" if figures["exact_steps"] else "<="),
    }
    if "most_hours" in figures:
        row["hours"] = _hours(figures["expected_hours"])
        row["at the limit"] = _hours(figures["most_hours"])
    return row


def _hours(hours: float | None) -> str:
    if not hours:
        return "-"
    return "<0.01" if hours < 0.01 else f"{hours:,.{2 if hours < 10 else 0}f}"


def _assumptions(benchmark: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"The hours assume the benchmark's speeds: {benchmark['model']} in {benchmark['dtype']} on "
        f"{benchmark['devices']} x {benchmark['device']}, with full batches and chains of "
        f"{benchmark['new_tokens']} tokens. Small draws and longer chains are slower, and loading, "
        'compiling and saving come on top. "At the limit", every chain reaches the length limit.'
    )
    if benchmark["other_models"]:
        yield (
            f"That benchmark timed another model than {' and '.join(benchmark['other_models'])}, "
            "so the hours may be far off."
        )
    if benchmark["untimed"]:
        yield f"The hours leave out {' and '.join(benchmark['untimed'])}, which it did not time."
