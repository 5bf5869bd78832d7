"""`Harness`, which gives every timing, ours and the baselines', the same model and prompts."""

import dataclasses
import itertools
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax

from semicot_jax.answers import TASKS
from semicot_jax.benchmark import sampling, training
from semicot_jax.benchmark.baselines import Training, Workload
from semicot_jax.benchmark.baselines.search import Baselines
from semicot_jax.consensus.early_stop import Stopper
from semicot_jax.data.load import load_splits
from semicot_jax.errors import UserError
from semicot_jax.generation.generator import Generator, load_teacher
from semicot_jax.model.decoder import Decoder, Weights
from semicot_jax.model.loader import load_weights, random_weights
from semicot_jax.model.pretrained import PretrainedModel
from semicot_jax.planning import roofline
from semicot_jax.records import Question
from semicot_jax.runtime import hosts, platforms
from semicot_jax.runtime.mesh import make_mesh, num_replicas
from semicot_jax.runtime.progress import say
from semicot_jax.runtime.workers import cores
from semicot_jax.sampling.prompting import Prompter
from semicot_jax.sampling.request import Request
from semicot_jax.sampling.sampler import Sampler
from semicot_jax.settings import Settings
from semicot_jax.training.step import Trainer
from semicot_jax.tuning.choice import TRAINING, with_kernels
from semicot_jax.workdir.workdir import Workdir

Figures = dict[str, Any]


class Point(NamedTuple):
    shots: int
    num_chains: int
    batch_size: int


def points(settings: Settings) -> list[Point]:
    """The base point at each prompt length, then other batches and K at the first length."""
    bench, rows = settings.benchmark, settings.sampling.batch_size or platforms.current().most_rows
    bases = [Point(shots, settings.sampling.num_chains, rows) for shots in bench.shots]
    others = [base._replace(batch_size=n) for base in bases[:1] for n in bench.batch_sizes]
    others += [base._replace(num_chains=k) for base in bases[:1] for k in bench.num_chains]
    return list(dict.fromkeys([*bases, *others]))


def hardware() -> Figures:
    return {
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "hosts": jax.process_count(),
        "cores": cores(),
    }


def speed_ratio(ours: Figures, theirs: Figures) -> float:
    """Per device, since a peer uses one."""
    return ours["tokens_per_second"] / jax.device_count() / theirs["tokens_per_second"]


def add_baselines(timings: Sequence[Figures], baselines: Sequence[dict[str, Figures]]) -> None:
    """Adds to each of our timings the baselines' timings of the same work, with speed ratios."""
    for ours, others in zip(timings, baselines, strict=False):
        for theirs in others.values():
            if theirs.get("tokens_per_second"):
                theirs["ratio"] = speed_ratio(ours, theirs)
        ours["peers"] = others


@dataclasses.dataclass(frozen=True)
class Harness:
    """One model and its prompts, as every timing gets them."""

    settings: Settings
    workdir: Workdir
    teacher: Generator
    pool: Sequence[Question]

    @classmethod
    def load(cls, settings: Settings, workdir: Workdir) -> "Harness":
        """Reads the questions and the demonstrations. It opens no model yet."""
        task = TASKS[settings.data.answer_type]
        splits = load_splits(settings.data, task, settings.seed)
        shown = [task.with_answer_line(question) for question in splits.labeled if question.chain]
        if len(shown) < max(settings.benchmark.shots, default=0):
            raise UserError(
                f"benchmark.shots needs more than the {len(shown)} labeled chains there are."
            )
        teacher = load_teacher(settings, task, workdir).with_demonstrations(shown)
        return cls(settings, workdir, teacher, [q.without_gold() for q in splits.unlabeled])

    @property
    def model(self) -> PretrainedModel:
        return self.teacher.backend.model

    @property
    def dtype(self) -> str:
        return platforms.compute_dtype(self.settings.model)

    @property
    def new_tokens(self) -> int:
        return self.settings.benchmark.new_tokens or self.settings.sampling.max_new_tokens

    def sampler(self) -> Sampler:
        decoder = self.teacher.backend.decoder
        return Sampler(decoder, self._weights(decoder, self.dtype), self.model.tokenizer)

    def work(self, sampler: Sampler, point: Point) -> tuple[Request, list[Question]]:
        """One full batch, whose chains all run to the length limit."""
        return self._endless(point), self._batch(point, num_replicas(sampler.decoder.mesh))

    def fitted(self, sampler: Sampler, point: Point) -> Point:
        """`point`, with its batch lowered to what the sampler would choose for the free memory."""
        request, asked = self.work(sampler, point)
        unsized = dataclasses.replace(request.sampling, batch_size=None)
        _, shape = sampler.plan(dataclasses.replace(request, sampling=unsized), asked)
        return point._replace(batch_size=min(point.batch_size, shape.rows))

    def time_point(self, sampler: Sampler, point: Point, limits: roofline.Roofline) -> Figures:
        say("Sampling: {} shots, K={}, batch {}".format(*point))
        request, asked = self.work(sampler, point)
        figures = sampling.time_drawing(sampler, request, asked, self.settings.benchmark.repeats)
        ideal = sampling.roofline_seconds(sampler, request, asked, limits)
        share = ideal / figures["decode_seconds"]
        return {"shots": point.shots, **figures, "roofline_share": share}

    def time_sampling(self, limits: roofline.Roofline) -> Figures:
        bench, sampler, timed = self.settings.benchmark, self.sampler(), []
        for point in points(self.settings):
            timed.append(self.time_point(sampler, point, limits))
            if bench.trace and len(timed) == 1:
                folder = os.fspath(self.workdir.path / "trace")
                sampling.trace(sampler, *self.work(sampler, point), folder)
        rules = bench.early_stops if bench.pool_questions else ()
        return {"sampling": timed, "pool": [self._time_pool(sampler, rule) for rule in rules]}

    def _time_pool(self, sampler: Sampler, rule: Any) -> Figures:
        """Questions as a job samples them, with real stop tokens and follow-ups."""
        settings, (number, shares) = self.settings, hosts.share_of(sampler.decoder.mesh)
        pool = self._questions(settings.benchmark.pool_questions * shares)
        say(f"Sampling {len(pool)} questions to their real ends, early_stop={rule}")
        request = self._request(settings.demonstrations.num_labeled)
        if rule != "off":
            stopper = Stopper(rule, settings.sampling.num_chains, self.teacher.task, settings.gate)
            request = dataclasses.replace(request, stop_early=stopper.watch)
        figures = sampling.time_drawing(sampler, request, pool[number::shares], repeats=1)
        return {"early_stop": rule, **figures}

    def time_training(self, kind: str, limits: roofline.Roofline) -> Figures:
        say(f"Training: {kind}")
        settings, work = self.settings, self._training(kind)
        plain = Decoder(
            self.model.arch, make_mesh(settings.mesh.model, settings.mesh.fsdp), self.dtype
        )
        decoder = with_kernels(plain, settings, self.workdir, TRAINING)
        train = dataclasses.replace(settings.train, lora_rank=work.lora_rank, steps=100)
        trainer = Trainer(decoder, train)
        weights = self._weights(decoder, trainer.weight_dtype, for_training=True)
        figures = training.time_steps(
            trainer, weights, work.rows, work.length, work.repeats, limits
        )
        return {"kind": kind, **figures}

    def time_baselines(self) -> tuple[list[dict[str, Figures]], list[dict[str, Figures]]]:
        """At the base points, and for each kind of training."""
        names, bench = self.settings.peers.names, self.settings.benchmark
        with tempfile.TemporaryDirectory() as scratch:
            baselines = Baselines(self.settings.peers, Path(scratch))
            works = [self.workload(point) for point in points(self.settings)[: len(bench.shots)]]
            trainings = map(self._training, bench.training if "pytorch" in names else ())
            return (
                [
                    {n: baselines.sampling(n, work) for n in names if n != "pytorch"}
                    for work in works
                ],
                [{"pytorch": baselines.training(work)} for work in trainings],
            )

    def _weights(self, decoder: Decoder, dtype: str, for_training: bool = False) -> Weights:
        if self.settings.benchmark.random_weights:
            return random_weights(decoder, dtype, for_training=for_training)
        return load_weights(self.model.folder, decoder, dtype, for_training=for_training)

    def _request(self, shots: int, **changes: Any) -> Request:
        shown = self.teacher.demonstrations[:shots]
        return self.teacher.with_demonstrations(shown).request(**changes)

    def _endless(self, point: Point) -> Request:
        sizes = {"num_chains": point.num_chains, "batch_size": point.batch_size}
        request = self._request(
            point.shots, **sizes, max_new_tokens=self.new_tokens, follow_up=False
        )
        return dataclasses.replace(request, stop_texts=(), endless=True)

    def _questions(self, count: int) -> list[Question]:
        cycled = zip(range(count), itertools.cycle(self.pool))
        return [dataclasses.replace(question, id=number) for number, question in cycled]

    def _batch(self, point: Point, replicas: int) -> list[Question]:
        return self._questions(replicas * max(1, point.batch_size // point.num_chains))

    def workload(self, point: Point) -> Workload:
        """What a peer samples at `point`."""
        request, source, bench = self._endless(point), self.model, self.settings.benchmark
        asked, length = self._batch(point, 1), request.sampling.max_new_tokens
        prompter = Prompter(source.tokenizer, source.arch, request.prompt, length)
        return Workload(
            *(os.fspath(source.folder), bench.random_weights, self.dtype),
            prompts=[prompter.encode(question).tolist() for question in asked],
            shared=len(prompter.survey(asked)[0]),
            num_chains=point.num_chains,
            new_tokens=length,
            temperature=request.sampling.temperature,
            repeats=bench.repeats,
        )

    def _training(self, kind: str) -> Training:
        train, bench = self.settings.train, self.settings.benchmark
        return Training(
            *(os.fspath(self.model.folder), bench.random_weights, self.dtype),
            rows=max(1, train.microbatch_tokens // bench.training_length),
            length=bench.training_length,
            lora_rank=0 if kind == "full" else train.lora_rank or 16,
            remat=train.remat,
            repeats=bench.repeats,
        )
