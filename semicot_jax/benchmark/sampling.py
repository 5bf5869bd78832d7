"""Times our sampler. Every host runs the same work, and the metrics are totals over all hosts."""

import dataclasses
import statistics
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from semicot_jax.benchmark.clock import compilations
from semicot_jax.planning.roofline import Roofline, decode_work
from semicot_jax.records import Chain, Question
from semicot_jax.runtime import hosts
from semicot_jax.runtime.memory import watch_peak
from semicot_jax.runtime.mesh import num_replicas
from semicot_jax.sampling.memory import batch_bytes
from semicot_jax.sampling.request import Cost, Request
from semicot_jax.sampling.sampler import Sampler


def time_sampling(
    sampler: Sampler, request: Request, questions: Sequence[Question], repeats: int
) -> dict[str, Any]:
    """Samples `repeats` times, and returns the median of each metric.

    A timing runs from the prompts' text to the chains' text. Compilation is reported separately.
    """
    with watch_peak() as peak_bytes:
        runs = [_run(sampler, request, questions) for _ in range(repeats)]
    median = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    prefix, shape = sampler.plan(request, questions)
    return {
        "batch_size": shape.rows,
        "num_chains": request.sampling.num_chains,
        "questions": len(questions) * hosts.share_of(sampler.decoder.mesh)[1],
        "prefix_tokens": len(prefix),
        **median,
        "compile_seconds": runs[0]["compile_seconds"],
        "tokens_per_second": median["useful_tokens"] / median["seconds"],
        "chains_per_second": median["chains"] / median["seconds"],
        "repeats": [run["useful_tokens"] / run["seconds"] for run in runs],
        "prompt_cache_bytes": batch_bytes(sampler.decoder, shape)["prompt cache"],
        "peak_bytes": peak_bytes(),
    }


def _run(sampler: Sampler, request: Request, questions: Sequence[Question]) -> dict[str, float]:
    cost = Cost()
    hosts.barrier("timing")
    with compilations() as compiled:
        started = time.perf_counter()
        for _ in dataclasses.replace(sampler, cost=cost).sample(request, questions):
            pass
        hosts.barrier("timed")
        seconds = time.perf_counter() - started - compiled.seconds()
    prefill = max(0.0, cost.prefill_seconds - compiled.seconds() + compiled.seconds("decode"))
    counts = cost.metrics(sampler.decoder.mesh)
    return {
        **{
            name: counts[name] for name in ("prompt_tokens", "useful_tokens", "chains", "occupancy")
        },
        "seconds": seconds,
        "prefill_seconds": prefill,
        "decode_seconds": seconds - prefill,
        "compile_seconds": compiled.seconds(),
    }


def roofline_seconds(
    sampler: Sampler, request: Request, questions: Sequence[Question], roofline: Roofline
) -> float:
    """Returns the roofline for decoding `questions` in one batch, up to the length limit."""
    decoder, sampling, prompter = sampler.decoder, request.sampling, sampler.prompter(request)
    prefix = len(sampler.plan(request, questions)[0])
    replica = questions[:: num_replicas(decoder.mesh)]
    own = [len(prompter.encode(question)) - prefix - 1 for question in replica]
    size = np.dtype(decoder.dtype).itemsize
    steps = range(1, sampling.max_new_tokens + 1)
    work = (decode_work(decoder.arch, size, prefix, own, sampling.num_chains, n) for n in steps)
    return sum(roofline.seconds(*step) for step in work) / decoder.mesh.shape["model"]


def sample_chains(sampler: Sampler, request: Request, questions: Sequence[Question]) -> list[Chain]:
    """Returns all chains in one list, in the order of their questions."""
    by_id = {each.question.id: each.chains for each in sampler.sample(request, questions)}
    return [chain for question in questions for chain in by_id[question.id]]


def sample_twice(
    sampler: Sampler, request: Request, questions: Sequence[Question]
) -> tuple[int, int]:
    """Samples twice, and returns the number of chains and how many differed the second time.

    A chain differs if its text or its log-probabilities do. The programs are compiled anew in
    between, as they would be by a second run.
    """
    first = sample_chains(sampler, request, questions)
    jax.clear_caches()
    second = sample_chains(sampler, request, questions)
    differing = sum(one != other for one, other in zip(first, second, strict=True))
    counts = hosts.speaks_for(sampler.decoder.mesh)
    chains, differing = hosts.total(len(first) * counts, differing * counts)
    return chains, differing


def trace(sampler: Sampler, request: Request, questions: Sequence[Question], folder: str) -> None:
    """Samples once under JAX's profiler, which writes its trace to `folder`."""
    with jax.profiler.trace(folder):
        sample_chains(sampler, request, questions)
