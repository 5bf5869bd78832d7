"""Trains one student by one method, sampling with it between rounds and to validate."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from etils import epath

from semicot_jax.data import prompts
from semicot_jax.data.chain_store import content
from semicot_jax.data.shelf import Shelf
from semicot_jax.data.splits import Splits
from semicot_jax.data.workdir import atomic, fingerprint
from semicot_jax.errors import UserError
from semicot_jax.model.decoder import Decoder, Weights
from semicot_jax.model.loader import load_weights
from semicot_jax.model.source import Source
from semicot_jax.records import Prompt, Question
from semicot_jax.runtime import hosts
from semicot_jax.runtime.mesh import make_mesh
from semicot_jax.runtime.progress import say
from semicot_jax.sampling.request import Cost
from semicot_jax.sampling.sampler import Sampler
from semicot_jax.settings import Settings, identity
from semicot_jax.training import loop
from semicot_jax.training.batches import Example, Mixture, encode
from semicot_jax.training.checkpoints import Checkpoints, Progress
from semicot_jax.training.metrics import MetricFiles
from semicot_jax.training.step import Trainer, sampling_weights, start
from semicot_jax.workflows import arms, labeling, ledger
from semicot_jax.workflows.drawing import Reasoner, compute_dtype, uses_chat
from semicot_jax.workflows.harvest import Harvest
from semicot_jax.workflows.methods import METHODS, Labels, nobody, weak_view


@dataclasses.dataclass(frozen=True)
class School:
    """What all students of a job share: first weights, labels and the teacher's chains."""

    settings: Settings
    workdir: epath.Path
    shelf: Shelf
    source: Source
    splits: Splits
    labeled: Sequence[Question]  # with chains
    calibration: Sequence[Question]  # for the gate on a student's own chains
    taught: Mapping[str, Labels]  # by the teacher, per method
    cost: Cost

    def train(self, name: str) -> tuple[Reasoner, dict[str, Any]]:
        """The student of the method `name`, and the figures of its training."""
        settings, method = self.settings, METHODS[name]
        mesh = make_mesh(settings.mesh.model, settings.mesh.fsdp)
        decoder = Decoder(self.source.arch, mesh, compute_dtype(settings))
        trainer = Trainer(decoder, settings.train, method.loss)
        weights = load_weights(self.source.folder, decoder, trainer.weight_dtype, for_training=True)
        frozen, state = start(trainer, weights, settings.seed)
        title = f"{name}-{self._fingerprint(name)}"

        def student(step: int, trained: Weights) -> Reasoner:
            local = dataclasses.replace(decoder, mesh=hosts.sampling_mesh(settings.mesh.model))
            weights = sampling_weights(decoder, frozen, trained, local.mesh)
            sampler = Sampler(local, weights, self.source.tokenizer, self.cost)
            return Reasoner(settings, self.shelf, self.source, sampler, (), f"{title} {step}")

        def validate(step: int, trained: Weights) -> list[bool]:
            if not self.splits.validation:
                return []
            model, questions = student(step, trained), self.splits.validation
            return [o.correct for o in arms.evaluate(model, f"{name}-validation", questions)]

        def label(round: int, step: int, trained: Weights) -> tuple[Mixture, dict[str, Any]]:
            return self._label(name, round, lambda: student(step, trained))

        publish = functools.partial(self._publish, name, MetricFiles())
        course = loop.Course(name, settings.seed, label, validate, method.schedule, publish)
        folder = self.shelf.root / "checkpoints" / title
        with (
            self.shelf.reserve(title),
            contextlib.closing(Checkpoints(folder, settings.train.keep_checkpoints)) as saved,
        ):
            trained, progress = loop.train(trainer, frozen, state, course, saved)
        publish(progress)
        return student(progress.chosen_step, trained), _figures(name, progress) | {
            "labeled": len(self.labeled)
        }

    def _label(
        self, name: str, round: int, student: Callable[[], Reasoner]
    ) -> tuple[Mixture, dict[str, Any]]:
        method = METHODS[name]
        pool = self.splits.unlabeled

        def own_votes() -> Labels:
            model, folder = student(), f"{name}-round{round + 1}"
            asked, whole = labeling.with_own_ids(pool), method.needs_all_chains
            calibrated = labeling.calibrate_on(model, folder, self.calibration, whole, round)
            decisions = labeling.label(model, folder, asked, calibrated.gate, whole, round)
            harvest = Harvest([name])
            figures = ledger.score(map(harvest.note, decisions), calibrated)
            return harvest.labels(figures, self.settings.seed)[name]

        unlabeled = round == 0 and self.settings.train.first_labeler == "nobody"
        labeler = nobody if unlabeled else method.labeler
        labels = labeler(round, lambda: self.taught[name], own_votes)
        cap = self.settings.train.chains_per_question
        mixture = Mixture(
            self._encode([[example] for example in self.labeled], weak_view),
            self._encode([[k.example for k in kept[:cap]] for kept in labels.kept], method.view),
            len(pool),
        )
        # Hosts that read the answers differently must fail here, not hang in a step.
        hosts.barrier(mixture.digest())
        if not (mixture.labeled or mixture.pseudo):
            raise UserError(
                f"{name} has nothing to learn from: no labeled chain and no kept one. Add labeled "
                "examples, raise gate.max_entropy, or set train.steps=0."
            )
        if labels.figures:
            say(
                f"{name}, round {round + 1}: learns from {len(mixture.pseudo)} of {len(pool)} "
                "unlabeled questions." + " Raise gate.max_entropy." * (not mixture.pseudo)
            )
        return mixture, {"gate": labels.figures}

    def _encode(
        self, questions: Sequence[Sequence[Question]], view: Callable[[Question, bool], Prompt]
    ) -> list[list[Example]]:
        chat, arch = uses_chat(self.settings, self.source), self.source.arch
        limit = min(self.settings.train.max_length, arch.max_positions)

        def example(q: Question) -> Example:
            completion = prompts.completion(q.chain or "", chat=chat)
            return encode(self.source.tokenizer, view(q.without_gold(), chat), completion)

        encoded = [[example(question) for question in chains] for chains in questions]
        kept = [[e for e in chains if len(e.tokens) <= limit] for chains in encoded]
        if dropped := sum(map(len, encoded)) - sum(map(len, kept)):
            say(f"Left out {dropped} chains longer than {limit} tokens (train.max_length).")
        return [chains for chains in kept if chains]

    def _fingerprint(self, name: str) -> str:
        """Of all that shapes this student, so that no other training resumes its checkpoints."""
        settings, method = self.settings, METHODS[name]
        train, sampling = identity(settings.train), identity(settings.sampling)
        for unrelated in (
            "method",
            "controls",
            "student",
            "keep_checkpoints",
            "microbatch_tokens",
            "remat",
        ):
            del train[unrelated]
        del sampling["batch_size"]
        if sampling["early_stop"] in ("auto", "off"):  # both keep the same chains
            del sampling["early_stop"]
        kind = settings.data.answer_type
        labels = method.labeler(0, lambda: self.taught[name], Labels)
        examples = [*self.labeled, *self.splits.validation]
        examples += [k.example for kept in labels.kept for k in sorted(kept, key=lambda k: k.place)]
        gate = identity(settings.gate)
        if not self.calibration:  # the teacher's threshold shows in its examples
            gate.pop("target_precision", None)
        pool: list[Any] = [gate, *map(content, self.splits.unlabeled)]
        pool += [(*content(question), question.answer) for question in self.calibration]
        return fingerprint(
            [
                *(self.source.revision, compute_dtype(settings), settings.model.chat),
                *(settings.seed, kind, train, sampling),
                [(*content(example), example.answer, example.chain) for example in examples],
                pool if labels.figures else [],
            ]
        )

    def _publish(self, name: str, files: MetricFiles, progress: Progress) -> None:
        if not hosts.is_leader():
            return
        files.extend(progress.history)
        paths = f"metrics/{name}.jsonl", f"tensorboard/{name}/events.out.tfevents.0"
        for path, buffer in zip(paths, (files.lines, files.events), strict=True):
            with atomic(self.workdir / path, "wb") as file:
                file.write(buffer.getvalue())


def _figures(name: str, progress: Progress) -> dict[str, Any]:
    chosen_round = progress.history[progress.chosen_step - 1]["round"]
    return {
        "method": name,
        "steps": progress.step,
        "chosen_step": progress.chosen_step,
        "validation_accuracy": None if progress.best_step is None else progress.best_accuracy,
        "collapsed": progress.collapsed,
        "final_loss": progress.history[-1]["loss"],
        "unlabeled_used": progress.rounds[chosen_round - 1]["unlabeled_used"],
        "rounds": progress.rounds,
    }
