"""Trains one student by one method, and samples with it to validate and to label later rounds."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from semicot_jax.data.fingerprints import fingerprint
from semicot_jax.errors import NoWeights, UserError
from semicot_jax.evaluation.arms import evaluate
from semicot_jax.generation.generator import Generator
from semicot_jax.methods import PseudoLabels
from semicot_jax.methods.labelers import LABELERS
from semicot_jax.methods.method import Method
from semicot_jax.model.decoder import Decoder, Weights
from semicot_jax.model.loader import load_weights
from semicot_jax.runtime import hosts
from semicot_jax.runtime.mesh import make_mesh
from semicot_jax.runtime.omissions import left_out
from semicot_jax.runtime.platforms import compute_dtype
from semicot_jax.runtime.progress import say, titled
from semicot_jax.student.dataset import Encoder, TrainingData
from semicot_jax.student.restart import OtherExamples, has_same_examples
from semicot_jax.student.rounds import precision, relabel
from semicot_jax.training import loop, lora
from semicot_jax.training.batches import Mixture
from semicot_jax.training.checkpoints import Checkpoints, Progress
from semicot_jax.training.metrics import MetricFiles
from semicot_jax.training.step import State, sampling_weights, start
from semicot_jax.tuning.choice import TRAINING, with_kernels
from semicot_jax.workdir.workdir import Workdir

_NO_CHAINS = (
    "no labeled chain and no kept one. Add labeled examples, loosen its filter, or set "
    "train.steps=0."
)
_TOO_LONG = "every example is too long. Raise train.max_length, if the model has the positions."


def train_student(
    base: Generator,
    method: Method,
    data: TrainingData,
    workdir: Workdir,
    key: str,
    before_round: Callable[[], None],
) -> tuple[Generator, dict[str, Any]]:
    """Trains `base` by `method`, or resumes from its checkpoints.

    Args:
        base: The model that the student starts from.
        method: How it learns.
        data: What it learns from.
        workdir: Where its checkpoints and metrics go.
        key: The name of the checkpoints' folder, which the caller has reserved.
        before_round: Is called before each round that has steps left.

    Returns:
        The student at the step that validated best, or else at its last step, and the metrics of
        its training.

    Raises:
        OtherExamples: The checkpoints are from within a round that now has other examples.
    """
    settings, backend, name = base.settings, base.local, method.name
    mesh = make_mesh(settings.mesh.model, settings.mesh.fsdp)
    decoder = Decoder(backend.model.arch, mesh, compute_dtype(settings.model))
    trainer = method.trainer(with_kernels(decoder, settings, workdir, TRAINING))
    weights = load_weights(backend.model.folder, decoder, trainer.weight_dtype, for_training=True)
    frozen, states = start(trainer, weights, settings.seed)
    adapters = lora.summary(frozen, states[0].trained)
    files, rate = MetricFiles(workdir, name), method.train.learning_rate

    def student(step: object, trained: Weights | None) -> Generator:
        weights = trained and sampling_weights(decoder, frozen, trained, backend.decoder.mesh)
        return Generator(settings, base.task, backend.trained(weights, f"{key} {step}"))

    def validate(step: int, trained: Weights) -> list[bool]:
        if not data.validation:
            return []
        with titled(f"step {step}"):
            outcomes = evaluate(student(step, trained), f"{name}-validation", data.validation)
        return [outcome.correct for outcome in outcomes]

    def begin_round(
        round: int, states: Sequence[State], begun: Sequence[dict[str, Any]]
    ) -> tuple[list[Mixture], dict[str, Any]]:
        before_round()
        if not round and None in (settings.train.steps, settings.train.learning_rate):
            say(f"{name} trains for {method.steps} steps at a peak learning rate of {rate:g}.")
        if adapters and not round:
            say(lora.describe(adapters))
        try:
            mixtures, metrics = _begin_round(
                base, method, data, student, round, states, begun[:round]
            )
        except NoWeights:
            if "examples" in begun[round]:
                raise
            raise OtherExamples from None  # the release that began it needed no further chains
        by_student = round > 0 and method.config.relabels
        if begun[round:] and not has_same_examples(begun[round], metrics, by_student):
            raise OtherExamples
        return mixtures, metrics

    callbacks = loop.Callbacks(
        name=name,
        seed=settings.seed,
        begin_round=begin_round,
        validate=validate,
        schedule=method.unlabeled_factor,
        write_metrics=files.write,
        after_step=files.follow,
    )
    folder, keep = workdir.cache / "checkpoints" / key, settings.train.keep_checkpoints
    with contextlib.closing(Checkpoints(folder, keep)) as checkpoints:
        trained, progress = loop.train(trainer, frozen, states, callbacks, checkpoints)
    files.write(progress)
    files.remove_rounds_after(len(progress.rounds) if method.config.relabels else 1)
    for each in progress.rounds:  # also those that an earlier run finished
        _say_too_long(method, each.get("too_long", {}))
    metrics = _metrics(name, progress, len(data.labeled))
    metrics |= {} if settings.train.learning_rate else {"learning_rate": rate}
    has_own_filter = method.uses_pool and method.config.gate != "entropy"
    metrics |= {"filter": method.config.gate} if has_own_filter else {}
    metrics |= {"lora": adapters} if adapters else {}
    if progress.collapsed and progress.best_accuracy < progress.first_accuracy:
        metrics["note"] = (
            f"The {name} student is kept from an earlier release, and validates worse than its "
            f"starting weights. To train it anew, delete {folder} and repeat the command."
        )
    return student(progress.chosen_step, trained), metrics


def _begin_round(
    base: Generator,
    method: Method,
    data: TrainingData,
    student: Callable[[object, Weights | None], Generator],
    round: int,
    states: Sequence[State],
    earlier: Sequence[dict[str, Any]],
) -> tuple[list[Mixture], dict[str, Any]]:
    """Labels the pool for each student, as `loop.Callbacks.begin_round` describes."""
    config, seed = method.config, base.settings.seed
    steps = method.train.steps_of(round, config.rounds)
    with_labels = [each for each in earlier if each["gate"]]
    statistics = with_labels[-1].get("statistics", {}) if with_labels else {}
    context = data.context(base, method, statistics)

    def labels_for(number: int) -> PseudoLabels:
        if not any(map(method.unlabeled_factor, steps)):
            return PseudoLabels()
        if round == 0 or config.labeler == "teacher":
            return data.teacher_labels or PseudoLabels()
        # Two labelers take half the pool each, in turn, and so sample as many chains as one.
        questions = data.unlabeled[(number + round) % config.students :: config.students]
        if not questions:
            return PseudoLabels()
        which = steps.start if config.labeler == "self" else (steps.start, config.labeler, number)
        weights = LABELERS[config.labeler](states[number], states[-1 - number]) if states else None
        labeler = _no_looser_fallback(student(which, weights), data)
        held_out = data.calibration[round - 1] if data.calibration else ()
        with titled(f"for student {number + 1}" if config.students > 1 else ""):
            return relabel(
                labeler, method, round, questions, held_out, context, bool(with_labels), number
            )

    every, mixtures, digests = [*map(labels_for, range(config.students))], [], []
    encoder, metrics = Encoder(base, method, data.labeled), {"gate": None, **every[0].metrics}
    for number, labels in enumerate(every):
        retrieved = data.retrieved if labels.metrics else ()
        mixture, learned, too_long = encoder.encode(labels, retrieved, f"{seed} {round} {number}")
        mixtures.append(mixture)
        _say_too_long(method, too_long)
        if too_long and not number:
            metrics["too_long"] = too_long
            if "pseudo-labeled" in too_long:
                metrics["precision"] = precision(learned, data.unlabeled, base.task)
        # Hosts that read the answers differently must fail here, not hang in a step.
        digests.append(mixtures[-1].digest())
        hosts.barrier(digests[-1])
        if not (mixtures[-1].labeled or mixtures[-1].pseudo):
            cause = _TOO_LONG if data.labeled or labels.groups else _NO_CHAINS
            raise UserError(
                f"{method.name} has nothing to learn from in round {round + 1}: {cause}"
            )
    return mixtures, {**metrics, "examples": fingerprint(digests)}


def _no_looser_fallback(labeler: Generator, data: TrainingData) -> Generator:
    """Returns the labeler with the teacher's threshold as its fallback, if that is stricter.

    Calibration has then spoken against the fallback, and a later round may lack questions to do so.
    """
    gate, first = labeler.settings.gate, (data.teacher_labels or PseudoLabels()).metrics
    fallback = min(gate.fallback_entropy, (first.get("gate") or {}).get("max_entropy", 1.0))
    gate = dataclasses.replace(gate, fallback_entropy=fallback)
    return dataclasses.replace(labeler, settings=dataclasses.replace(labeler.settings, gate=gate))


def _say_too_long(method: Method, too_long: dict[str, dict[str, int]]) -> None:
    """Says which chains a round left out as too long, in the log and in the run's results."""
    for kind, counts in too_long.items():
        is_set = counts["limit"] == method.train.max_length
        left_out(
            f"Left out {counts['chains']} chains longer than {counts['limit']} tokens "
            f"({'train.max_length' if is_set else 'all the positions of the model'}), so "
            f"{method.name} learns from {counts['learned']} of its {counts['questions']} {kind} "
            f"questions. The longest example has {counts['longest']} tokens."
        )


def _metrics(name: str, progress: Progress, labeled: int) -> dict[str, Any]:
    """Returns a student's entry in `results.json`. It describes the last labels that it learned."""
    rounds = max((row["round"] for row in progress.history[: progress.chosen_step]), default=0)
    last = next((each for each in progress.rounds[:rounds][::-1] if each["gate"]), {})
    if counts := progress.rounds[0].get("too_long", {}).get("labeled"):
        labeled = counts["learned"]
    return {
        "method": name,
        "steps": progress.step,
        "chosen_step": progress.chosen_step,
        "validation_accuracy": None if progress.best_step is None else progress.best_accuracy,
        "collapsed": progress.collapsed,
        "final_loss": progress.history[-1]["loss"],
        "labeled": labeled,
        "unlabeled_used": last.get("unlabeled_used", 0.0),
        "precision": last.get("precision"),
        "rounds": progress.rounds,
    }
