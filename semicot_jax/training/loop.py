"""The training loop: rounds of steps under one schedule, with fresh labels in each round."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from semicot_jax.errors import Preempted, UserError
from semicot_jax.model.decoder import Weights
from semicot_jax.runtime import preemption
from semicot_jax.runtime.mesh import BATCH, num_replicas, put
from semicot_jax.runtime.progress import progress as show_progress
from semicot_jax.runtime.progress import say
from semicot_jax.training.batches import Mixture, pack
from semicot_jax.training.checkpoints import Checkpoints, Progress
from semicot_jax.training.losses import CHUNK
from semicot_jax.training.step import State, Trainer, train_step

_EXAMPLES_PER_ROW = 3  # of the longest kind: enough for rows to fill well


@dataclasses.dataclass(frozen=True)
class Course:
    """What the loop needs from outside. `Weights` here are the trained ones."""

    name: str
    seed: int
    # Of (round, its first step, weights): the examples, and figures to keep about them.
    label: Callable[[int, int, Weights], tuple[Mixture, dict[str, Any]]]
    # Of (step, weights): whether each validation question is answered right; empty without any.
    validate: Callable[[int, Weights], list[bool]]
    schedule: Callable[[float], float]  # the share of steps done → a factor on the unlabeled loss
    publish: Callable[[Progress], None]  # writes the metrics


def train(
    trainer: Trainer, frozen: Weights, state: State, course: Course, checkpoints: Checkpoints
) -> tuple[Weights, Progress]:
    """Trains or resumes. Returns the weights that validated best, or else the last ones."""
    settings = trainer.train
    state, progress = checkpoints.restore(state)
    if not progress.step and (correct := course.validate(0, state.trained)):
        progress.first_accuracy = sum(correct) / len(correct)
    for round_ in range(settings.rounds):
        first, end = (settings.steps * r // settings.rounds for r in (round_, round_ + 1))
        if progress.step >= end or progress.collapsed:
            continue
        mixture, figures = course.label(round_, first, state.trained)
        draws = (end - first) * mixture.pseudo_count(settings.batch_size, settings.pseudo_share)
        progress.rounds[round_:] = [{**figures, "unlabeled_used": mixture.used(draws)}]
        name = f"{course.name}, round {round_ + 1}" if settings.rounds > 1 else course.name
        with (
            show_progress(name, progress.step - first, end - first, "steps") as advance,
            preemption.watch() as preempted,
        ):
            while progress.step < end and not progress.collapsed:
                state, row = _step(trainer, frozen, state, course, mixture, progress, first)
                progress.step += 1
                progress.history.append({"step": progress.step, "round": round_ + 1, **row})
                advance(1)
                due = progress.step == end or progress.step % settings.checkpoint_every == 0
                if due:
                    _validate(course, state, progress)
                stop = preempted()
                if due or stop:
                    checkpoints.save(state, progress)
                    course.publish(progress)
                if stop:
                    checkpoints.wait()
                    raise Preempted(f"Stopped at step {progress.step} of {course.name}, and saved.")
            checkpoints.wait()  # the next round's labels come from exactly this checkpoint
    if progress.chosen_step != progress.step:
        state, _ = checkpoints.restore(state, progress.chosen_step)
    return state.trained, progress


def microbatch_shape(trainer: Trainer, longest: int) -> tuple[int, int]:
    """(Rows over all replicas, tokens per row). Rows are short, since attention is quadratic."""
    tokens, replicas = trainer.train.microbatch_tokens, num_replicas(trainer.decoder.mesh)
    per_replica = -(-trainer.train.batch_size // replicas)
    length = max(longest, min(tokens, longest * min(per_replica, _EXAMPLES_PER_ROW)))
    length = -(-length // CHUNK) * CHUNK
    needed = -(-per_replica // (length // longest))
    return replicas * max(1, min(tokens // length, needed)), length


def _step(
    trainer: Trainer,
    frozen: Weights,
    state: State,
    course: Course,
    mixture: Mixture,
    progress: Progress,
    first: int,
) -> tuple[State, dict[str, float]]:
    settings, mesh, step, started = trainer.train, trainer.decoder.mesh, progress.step, time.time()
    weight = settings.unlabeled_weight * course.schedule(step / settings.steps)
    examples = mixture.batch(
        step - first, settings.batch_size, settings.pseudo_share, weight, (course.seed, first)
    )
    batch, used = pack(examples, *microbatch_shape(trainer, mixture.longest))
    scalars = put((np.int32(used), np.array([course.seed, step], np.uint32)), mesh)
    state, metrics = train_step(trainer, frozen, state, put(batch, mesh, None, BATCH), *scalars)
    row = {name: float(value) for name, value in metrics.items()}
    if not all(map(math.isfinite, row.values())):
        raise UserError(
            f"The loss of {course.name} or its gradient is not finite at step {step + 1}. Earlier "
            "checkpoints are kept. Lower train.learning_rate."
        )
    real = batch.segments[:used] > 0
    return state, {
        **row,
        "learning_rate": float(np.asarray(trainer.learning_rate(step))),
        "padding": 1 - float(real.mean()),
        "tokens_per_second": int(real.sum()) / (time.time() - started),
        "time": time.time(),
    }


def _validate(course: Course, state: State, progress: Progress) -> None:
    correct = course.validate(progress.step, state.trained)
    if not correct:
        return
    accuracy = progress.history[-1]["validation_accuracy"] = sum(correct) / len(correct)
    if accuracy >= progress.best_accuracy:
        progress.best_step, progress.best_accuracy = progress.step, accuracy
    peak = max(progress.first_accuracy, progress.best_accuracy)
    if has_collapsed(peak, accuracy, len(correct)):
        progress.collapsed = True
        say(
            f"{course.name} has collapsed: validation accuracy fell from "
            f"{peak:.1%} to {accuracy:.1%}. Keeping step {progress.best_step}."
        )


def has_collapsed(best: float, now: float, questions: int) -> bool:
    """A fall of ten points or more that is also three standard errors, so hardly noise."""
    pooled = (best + now) / 2
    return best - now >= max(0.1, 3 * math.sqrt(2 * pooled * (1 - pooled) / questions))
