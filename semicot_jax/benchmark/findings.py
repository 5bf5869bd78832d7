"""The hardware check's measurements as findings: what each showed, and whether it passed."""

import collections
import dataclasses
import math
from collections.abc import Sequence

from semicot_jax.benchmark.checklist import Figures, Finding
from semicot_jax.planning.roofline import Roofline

# Stands in for rates that could not be measured, so that the timings still give their speed.
UNMEASURED = Roofline(math.nan, math.nan)


def sentence(phrase: str) -> Finding:
    return Finding(f"{phrase[0].upper()}{phrase[1:]}.")


def of_peer(timing: Figures) -> Finding:
    if "failed" in timing:
        return Finding(f"It gave no timing: {timing['failed']}", passed=False)
    detail = "It drew {tokens_per_second:,.0f} tokens/s at batch {batch_size} ({version})."
    return Finding(detail.format(**timing), timing)


def of_kernels(trials: Sequence[Figures]) -> Finding:
    counts = collections.Counter(trial["status"] for trial in trials)
    tally = ", ".join(
        f"{counts[status]} {status}" for status in ("matched", "unsupported", "failed")
    )
    failed = [f"{t['kernel']}: {t['reason']}" for t in trials if t["status"] == "failed"]
    detail = " ".join([f"Against the plain code: {tally}.", *failed])
    return Finding(detail, {"trials": list(trials)}, passed=not failed)


def of_roofline(rates: Roofline) -> Finding:
    return Finding(
        f"One device multiplies matrices at {rates.flops_per_second / 1e9:,.0f} GFLOP/s, and reads "
        f"memory at {rates.bytes_per_second / 1e9:,.0f} GB/s.",
        dataclasses.asdict(rates),
    )


def of_sampling(timing: Figures) -> Finding:
    detail = (
        "It drew {tokens_per_second:,.0f} tokens/s at batch {batch_size} per copy of the weights, "
        "with K={num_chains} and {shots} shots of {prefix_tokens:,} tokens together. Prefill took "
        "{prefill_seconds:.2f} s, decoding {decode_seconds:.2f} s, and compiling "
        "{compile_seconds:.0f} s."
    )
    return Finding(detail.format(**timing), timing)


def of_two_draws(chains: int, differing: int) -> Finding:
    figures = {"chains": chains, "differing": differing, "equal": not differing}
    outcome = f"{differing:,} of {chains:,} differ" if differing else f"all {chains:,} are equal"
    detail = f"The chains were drawn twice from one seed, with a compilation between: {outcome}."
    return Finding(detail, figures, passed=not differing)


def of_training(timing: Figures) -> Finding:
    detail = (
        "It trained {what} at {tokens_per_second:,.0f} tokens/s, with {microbatch_tokens:,} tokens "
        "per replica in a step and mesh.fsdp={fsdp}. Compiling took {compile_seconds:.0f} s."
    )
    what = "all weights" if timing["kind"] == "full" else "LoRA adapters"
    return Finding(detail.format(what=what, **timing), timing)
