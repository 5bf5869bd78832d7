"""The training loop, whose rounds share one learning rate schedule but not their pseudo-labels."""

import contextlib
import dataclasses
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from semicot_jax.errors import Damaged, NoWeights, Preempted, UserError
from semicot_jax.model.decoder import Weights
from semicot_jax.runtime import preemption
from semicot_jax.runtime.mesh import BATCH, num_replicas, put
from semicot_jax.runtime.progress import progress as show_progress
from semicot_jax.runtime.progress import say
from semicot_jax.training.batches import Mixture, common_prefix, pack, without_copies
from semicot_jax.training.checkpoints import Checkpoints, Progress
from semicot_jax.training.logits import CHUNK
from semicot_jax.training.step import State, Trainer, reset_anchor, train_step

_EXAMPLES_PER_ROW = 3  # a row with room for so many of the longest examples fills well
_SHORT = 2048  # examples of up to this many tokens share one length of row
_LONG_UNIT = 1024  # longer rows are a multiple of this, so that attention has only whole blocks


@dataclasses.dataclass(frozen=True)
class Callbacks:
    """What the loop needs from its caller. The `Weights` that it passes are the trained ones.

    Attributes:
        name: The student's name, for messages.
        seed: The seed of the batches and of dropout.
        begin_round: Takes the round's number, the students' states and the metrics of the rounds
            begun. It returns each student's examples, and the metrics to keep for this round.
            A round that resumes after its first step passes no states, since they have changed.
            The callback then raises `NoWeights` if it cannot do without them.
        validate: Takes a step and the weights, and returns whether each validation question is
            answered right. The list is empty if there are no such questions.
        schedule: Returns a step's factor on the unlabeled loss.
        write_metrics: Writes the history, each time a checkpoint is saved.
        after_step: Is called after each of the other steps.
    """

    name: str
    seed: int
    begin_round: Callable[
        [int, Sequence[State], Sequence[dict[str, Any]]], tuple[list[Mixture], dict[str, Any]]
    ]
    validate: Callable[[int, Weights], list[bool]]
    schedule: Callable[[int], float]
    write_metrics: Callable[[Progress], None]
    after_step: Callable[[Progress], None] = lambda progress: None


def train(
    trainer: Trainer,
    frozen: Weights,
    states: list[State],
    callbacks: Callbacks,
    checkpoints: Checkpoints,
) -> tuple[Weights, Progress]:
    """Trains the students, from the latest checkpoint if there is one.

    Returns:
        The first student's trained weights, and the run's progress. The weights are those of the
        checkpoint that validated best, which may be step 0, before any training. Without validation
        questions, they are those of the last step.

    Raises:
        Preempted: A signal stopped the run. A checkpoint of the current step was saved first.
        UserError: The loss or its gradient is not finite.
    """
    settings, rounds = trainer.train, trainer.method.rounds
    states, progress = checkpoints.restore(states)
    if _is_due(trainer, progress.step) and "validation_accuracy" not in progress.history[-1]:
        _validate(callbacks, states[0], progress)  # a signal cut it short
    for round_ in range(rounds):
        steps = settings.steps_of(round_, rounds)
        first, end = steps.start, steps.stop
        if progress.step >= end or progress.collapsed:
            continue
        mixtures, metrics = _begin_round(callbacks, checkpoints, states, progress, round_, first)
        if progress == Progress() and (correct := callbacks.validate(0, states[0].trained)):
            # The starting weights are a candidate too, since training may only make them worse.
            accuracy = sum(correct) / len(correct)
            progress = Progress(best_step=0, best_accuracy=accuracy, first_accuracy=accuracy)
            checkpoints.save(states, progress)
        used = statistics.fmean(_pool_share_used(trainer, each, len(steps)) for each in mixtures)
        progress.rounds[round_:] = [{**metrics, "unlabeled_used": used}]
        if progress.step == first:
            states = [reset_anchor(state) for state in states]
        name = f"{callbacks.name}, round {round_ + 1}" if rounds > 1 else callbacks.name
        with (
            show_progress(name, progress.step - first, end - first, "steps") as advance,
            preemption.watch() as signals,
        ):
            while progress.step < end and not progress.collapsed:
                rows = [
                    _step(trainer, frozen, states, i, callbacks, mixture, progress.step, first)
                    for i, mixture in enumerate(mixtures)
                ]
                row = rows[0] | ({"unlabeled_used": used} if progress.step == first else {})
                progress.step += 1
                progress.history.append({"step": progress.step, "round": round_ + 1, **row})
                advance(1)
                if due := _is_due(trainer, progress.step):
                    with contextlib.suppress(Preempted):  # the resumed run finishes it
                        _validate(callbacks, states[0], progress)
                stop = signals.agreed()
                if due or stop:
                    checkpoints.save(states, progress)
                    callbacks.write_metrics(progress)
                else:
                    callbacks.after_step(progress)
                if stop:
                    checkpoints.wait()
                    raise Preempted(
                        f"Stopped at step {progress.step} of {callbacks.name}, and saved."
                    )
            checkpoints.wait()  # the next round's labels come from exactly this checkpoint
    if progress.chosen_step != progress.step:
        states, _ = checkpoints.restore(states, progress.chosen_step)
    return states[0].trained, progress


def _begin_round(
    callbacks: Callbacks,
    checkpoints: Checkpoints,
    states: list[State],
    progress: Progress,
    round_: int,
    first: int,
) -> tuple[list[Mixture], dict[str, Any]]:
    """Returns a round's examples. Only the states of its `first` step may ever label for it."""
    earlier = progress.rounds
    with contextlib.suppress(NoWeights):
        return callbacks.begin_round(round_, states if progress.step == first else (), earlier)
    lost = f"Chains that {callbacks.name} sampled for round {round_ + 1} are missing from chains/"
    if not checkpoints.has(first):
        raise Damaged(
            f"{lost}, and the weights of step {first}, which sampled them, are no longer kept. "
            f"Restore chains/ from a backup, or delete {checkpoints.folder} to train this student "
            "from the start. Then repeat the command."
        )
    say(f"{lost}. The checkpoint of step {first} samples them again.")
    states[:], _ = checkpoints.restore(states, first)
    begun = callbacks.begin_round(round_, states, earlier)
    states[:], _ = checkpoints.restore(states, progress.step)
    return begun


def _is_due(trainer: Trainer, step: int) -> bool:
    """Returns whether training validates and saves a checkpoint once `step` steps are finished."""
    settings, rounds = trainer.train, trainer.method.rounds
    ends = [settings.steps_of(round_, rounds).stop for round_ in range(rounds)]
    return step > 0 and (step in ends or step % settings.checkpoint_every == 0)


def _pool_share_used(trainer: Trainer, mixture: Mixture, steps: int) -> float:
    """Returns the share of the pool's questions that a round of `steps` steps trains on."""
    per_step = mixture.pseudo_questions(trainer.batch_size, trainer.method.pseudo_share)
    return mixture.used(steps * per_step)


def microbatch_shape(trainer: Trainer, longest: int) -> tuple[int, int]:
    """Returns a microbatch's number of rows over all replicas, and its tokens per row.

    A row holds at least `longest` tokens. It is kept short, because attention's cost is quadratic.
    """
    tokens, replicas = trainer.train.microbatch_tokens, num_replicas(trainer.decoder.mesh)
    per_replica = -(-trainer.batch_size // replicas)
    if longest > _SHORT:
        longest = -(-longest // _LONG_UNIT) * _LONG_UNIT
    length = max(longest, min(tokens, longest * min(per_replica, _EXAMPLES_PER_ROW)))
    length = -(-length // CHUNK) * CHUNK
    needed = -(-per_replica // (length // longest))
    return replicas * max(1, min(tokens // length, needed)), length


def microbatch_shapes(trainer: Trainer, lengths: Sequence[int]) -> list[tuple[int, int]]:
    """Returns the `microbatch_shape`s for groups of the ascending `lengths`, the shortest first.

    Short groups share one shape. Longer rows double in length up to the longest group's, and a
    length that no group needs is left out, since each has to be compiled.
    """
    shapes = [microbatch_shape(trainer, n) for n in [n for n in lengths if n <= _SHORT][-1:]]
    for length in lengths:
        if not shapes or length > shapes[-1][1]:
            doubled = 1 << (length - 1).bit_length()
            shapes.append(microbatch_shape(trainer, min(doubled, lengths[-1])))
    return shapes


def _step(
    trainer: Trainer,
    frozen: Weights,
    states: list[State],
    student: int,
    callbacks: Callbacks,
    mixture: Mixture,
    step: int,
    first: int,
) -> dict[str, float]:
    """Updates `states[student]` in place by one step, and returns the step's metrics.

    `first` is the first step of the round.
    """
    method, mesh, started = trainer.method, trainer.decoder.mesh, time.time()
    weight = method.unlabeled_weight * callbacks.schedule(step)
    seed = callbacks.seed + (student << 31)
    groups = mixture.batch(
        step - first, trainer.batch_size, method.pseudo_share, weight, (seed, first)
    )
    common, room = 0, len(groups)  # the arrays' shapes must not depend on the number of copies
    if trainer.shares_tokens:
        groups, common = without_copies(groups), common_prefix(groups)
    packed = pack(groups, microbatch_shapes(trainer, mixture.lengths), common, room)
    shortest, *longer = (
        (put(batch, mesh, None, BATCH), put(np.int32(used), mesh)) for batch, used in packed
    )
    extras = {} if mixture.margins is None else put({"margins": mixture.margins}, mesh)
    if len(states) > 1:
        extras["peer"] = states[1 - student].trained
    inputs = *shortest, put(np.array([seed, step], np.uint32), mesh), extras, longer
    states[student], metrics = train_step(trainer, frozen, states[student], *inputs)
    row = {name: float(value) for name, value in metrics.items()}
    if not all(map(math.isfinite, row.values())):
        raise UserError(
            f"The loss of {callbacks.name} or its gradient is not finite at step {step + 1}. "
            "Earlier checkpoints are kept. Lower train.learning_rate."
        )
    real = np.concatenate([batch.segments[:used].ravel() for batch, used in packed]) > 0
    return {
        **row,
        "learning_rate": float(np.asarray(trainer.learning_rate(step))),
        "padding": 1 - float(real.mean()),
        "tokens_per_second": int(real.sum()) / (time.time() - started),
        "time": time.time(),
    }


def _validate(callbacks: Callbacks, state: State, progress: Progress) -> None:
    """Records the validation accuracy in `progress`, with the best step and any collapse."""
    correct = callbacks.validate(progress.step, state.trained)
    if not correct:
        return
    accuracy = progress.history[-1]["validation_accuracy"] = sum(correct) / len(correct)
    if accuracy >= progress.best_accuracy:
        progress.best_step, progress.best_accuracy = progress.step, accuracy
    peak = max(progress.first_accuracy, progress.best_accuracy)
    if has_collapsed(peak, accuracy, len(correct)):
        progress.collapsed = True
        kept = f"step {progress.best_step}" if progress.best_step else "the starting weights"
        say(
            f"{callbacks.name} has collapsed: validation accuracy fell from "
            f"{peak:.1%} to {accuracy:.1%}. Keeping {kept}."
        )


def has_collapsed(best: float, now: float, questions: int) -> bool:
    """Returns whether the accuracy on so many questions has collapsed from `best` to `now`.

    It must have fallen by ten points, and also by three standard errors, which noise rarely does.
    """
    pooled = (best + now) / 2
    return best - now >= max(0.1, 3 * math.sqrt(2 * pooled * (1 - pooled) / questions))
