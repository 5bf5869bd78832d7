"""Turns each measurement of the hardware check into a `Finding`, with a sentence for the report."""

import collections
import dataclasses
import math
from collections.abc import Sequence

from semicot_jax.benchmark.checklist import Finding, Metrics
from semicot_jax.planning.roofline import Roofline

# If the rates could not be measured, the timings use these and still report their own speed.
UNMEASURED = Roofline(math.nan, math.nan)


def sentence(phrase: str) -> Finding:
    """Returns a passing finding that states `phrase` as a sentence."""
    return Finding(f"{phrase[0].upper()}{phrase[1:]}.")


def of_baseline(timing: Metrics) -> Finding:
    """Reports a baseline's sampling speed. It fails if the baseline gave no timing."""
    if "failed" in timing:
        return Finding(f"It gave no timing: {timing['failed']}", passed=False)
    detail = "It sampled {tokens_per_second:,.0f} tokens/s at batch {batch_size} ({version})."
    return Finding(detail.format(**timing), timing)


def of_kernels(trials: Sequence[Metrics]) -> Finding:
    """Reports how the kernels compare with the plain code. It fails if any kernel failed."""
    counts = collections.Counter(trial["status"] for trial in trials)
    tally = ", ".join(f"{counts[each]} {each}" for each in ("matched", "unsupported", "failed"))
    failed = [f"{t['kernel']}: {t['reason']}" for t in trials if t["status"] == "failed"]
    detail = " ".join([f"Against the plain code: {tally}.", *failed])
    return Finding(detail, {"trials": list(trials)}, passed=not failed)


def of_roofline(rates: Roofline) -> Finding:
    return Finding(
        f"One device multiplies matrices at {rates.flops_per_second / 1e9:,.0f} GFLOP/s, and reads "
        f"memory at {rates.bytes_per_second / 1e9:,.0f} GB/s.",
        dataclasses.asdict(rates),
    )


def of_sampling(timing: Metrics) -> Finding:
    detail = (
        "It sampled {tokens_per_second:,.0f} tokens/s at batch {batch_size} per copy of the "
        "weights, with K={num_chains} and {shots} shots of {prefix_tokens:,} tokens together. "
        "Prefill took {prefill_seconds:.2f} s, decoding {decode_seconds:.2f} s, and compiling "
        "{compile_seconds:.0f} s."
    )
    return Finding(detail.format(**timing), timing)


def of_repeated_sampling(chains: int, differing: int) -> Finding:
    """Reports on sampling twice from one seed. It fails if any chain differs."""
    metrics = {"chains": chains, "differing": differing, "equal": not differing}
    outcome = f"{differing:,} of {chains:,} differ" if differing else f"all {chains:,} are equal"
    detail = f"The chains were sampled twice from one seed, with a compilation between: {outcome}."
    return Finding(detail, metrics, passed=not differing)


def of_training(timing: Metrics) -> Finding:
    detail = (
        "It trained {what} at {tokens_per_second:,.0f} tokens/s, with {microbatch_tokens:,} tokens "
        "per replica in a step and mesh.fsdp={fsdp}. Compiling took {compile_seconds:.0f} s."
    )
    what = "all weights" if timing["kind"] == "full" else "LoRA adapters"
    return Finding(detail.format(what=what, **timing), timing)
