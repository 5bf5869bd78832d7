"""The smallest job that uses every step, which the hardware check runs.

The teacher has random weights, so the student learns its first round from labeled chains alone. By
then it writes answers, which it gates and learns from in the second round.
"""

import math
from collections.abc import Mapping
from typing import Any

from semicot_jax import config
from semicot_jax.benchmark.builtin_models import SMALL, Shapes
from semicot_jax.benchmark.checklist import Finding
from semicot_jax.settings import Mesh, Settings

_FIELDS = {
    "data.source": "generated",
    "data.difficulty": 1,
    "data.num_labeled": 32,
    "data.num_unlabeled": 16,
    "data.num_test": 16,
    "sampling.num_chains": 4,
    "sampling.max_new_tokens": 20,
    "sampling.follow_up": False,
    "gate.max_entropy": 1.0,
    "gate.target_precision": None,
    "gate.audit": "off",
    "demonstrations.num_labeled": 0,
    "demonstrations.instruct": False,
    "evaluation.arms": (),
    "train.first_labeler": "nobody",
    "train.rounds": 2,
    "train.steps": 80,
    "train.checkpoint_every": 80,
    "train.batch_size": 8,
    "train.microbatch_tokens": 512,
    "train.lora_rank": 0,
    "train.learning_rate": 3e-3,
    "train.controls": (),
}


def shapes(axes: Mesh) -> Shapes:
    """Returns a small model whose heads fit the mesh, at the least size that all kernels take."""
    heads = math.lcm(SMALL["num_attention_heads"], axes.model)
    return {**SMALL, "num_attention_heads": heads, "head_dim": 64}


def settings(outer: Settings, model: str) -> Settings:
    """Returns the job's settings, with the seed, mesh, precision and kernels of `outer`.

    `model` is the folder of the untrained teacher.
    """
    shared = Settings(
        seed=outer.seed,
        compilation_cache=outer.compilation_cache,
        model=outer.model,
        mesh=outer.mesh,
    )
    return config.changed(shared, _FIELDS | {"model.name": model})


def finding(results: Mapping[str, Any], first_loss: float) -> Finding:
    """Reports on the job's results. It passes if the student has clearly learned."""
    train, (arm,) = results["train"], results["arms"].values()
    metrics = {
        "chains": results["cost"]["chains"],
        "first_loss": first_loss,
        "final_loss": train["final_loss"],
        "unlabeled_used": train["unlabeled_used"],
        "readable": 1 - arm["unreadable"],
    }
    detail = (
        "It sampled {chains} chains. The student's loss went from {first_loss:.2f} to "
        "{final_loss:.2f}, its second round used {unlabeled_used:.0%} of the pool, and "
        "{readable:.0%} of its test chains have an answer."
    ).format(**metrics)
    learned = (
        metrics["final_loss"] < first_loss / 2
        and metrics["unlabeled_used"] > 0
        and metrics["readable"] > 0.5
    )
    verdict = "" if learned else " A sound run halves the loss, keeps chains and mostly answers."
    return Finding(detail + verdict, metrics, passed=learned)
