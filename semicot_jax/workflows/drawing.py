"""A model that draws chains into the workdir, and draws nothing twice."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
from etils import epath

from semicot_jax import answers
from semicot_jax.data import prompts
from semicot_jax.data.chain_store import ChainStore, content
from semicot_jax.data.workdir import fingerprint
from semicot_jax.model.decoder import Decoder
from semicot_jax.model.loader import load_weights
from semicot_jax.model.source import Source, open_model
from semicot_jax.records import Question, Sampled
from semicot_jax.runtime import hosts
from semicot_jax.runtime.mesh import make_mesh
from semicot_jax.runtime.progress import progress, say
from semicot_jax.sampling.sampler import Cost, Request, Sampler
from semicot_jax.settings import Sampling, Settings

POOL = "unlabeled"
_ANY_QUESTION = Question("", "{question}", ("{choice}",))


def compute_dtype(settings: Settings) -> str:
    if settings.model.dtype != "auto":
        return settings.model.dtype
    return "float32" if jax.default_backend() == "cpu" else "bfloat16"


def uses_chat(settings: Settings, source: Source) -> bool:
    return settings.model.chat and source.tokenizer.has_chat_template


def open_models(settings: Settings) -> tuple[Source, Source]:
    """The teacher's and the student's files, checked against the mesh before any work."""
    make_mesh(settings.mesh.model, settings.mesh.fsdp)
    teacher = student = open_model(settings.model.name, settings.model.revision)
    if settings.train.steps and settings.train.student:
        student = open_model(settings.train.student)
    for source in (teacher, student):
        source.arch.cache_heads(settings.mesh.model)
    return teacher, student


@dataclasses.dataclass(frozen=True)
class Reasoner:
    """The teacher or a student, with the demonstrations that it is shown."""

    settings: Settings
    workdir: epath.Path
    source: Source
    sampler: Sampler
    demonstrations: tuple[Question, ...] = ()
    training: str = ""  # a fingerprint of how a student's weights came about

    @classmethod
    def load(
        cls, settings: Settings, workdir: epath.Path, source: Source, cost: Cost
    ) -> "Reasoner":
        mesh = hosts.sampling_mesh(settings.mesh.model)
        say(f"Loading {source.name}")
        decoder = Decoder(source.arch, mesh, compute_dtype(settings))
        weights = load_weights(source.folder, decoder, decoder.dtype)
        return cls(settings, workdir, source, Sampler(decoder, weights, source.tokenizer, cost))

    @property
    def chat(self) -> bool:
        return uses_chat(self.settings, self.source)

    def shown(self, demonstrations: Sequence[Question]) -> "Reasoner":
        return dataclasses.replace(self, demonstrations=tuple(demonstrations))

    def draw(
        self,
        name: str,
        questions: Sequence[Question],
        *,
        greedy: bool = False,
        chains: int | None = None,
        round: int = 0,
    ) -> list[Sampled]:
        """Chains for each question, in order, on every host. Each host draws its share."""
        sampling = self.settings.sampling
        sampling = dataclasses.replace(sampling, num_chains=chains or sampling.num_chains)
        if greedy:
            sampling = dataclasses.replace(sampling, num_chains=1, temperature=0, top_k=0, top_p=1)
        request = self._request(sampling, round)
        recipe, count = self._recipe(request), request.sampling.num_chains
        if name == POOL:
            store = ChainStore.of_pool(self.workdir, recipe, count)
        else:
            recipe["questions"] = fingerprint([content(question) for question in questions])
            store = ChainStore.named(self.workdir, name, recipe, count)
        stored = store.read(questions)
        hosts.barrier(f"read {name}")  # no host writes until all have seen the same shards
        if len(stored) < len(questions):
            if hosts.is_leader():
                store.write_recipe()
            hosts.barrier(f"recipe {name}")
            self._draw_rest(name, request, questions, frozenset(stored), store)
            hosts.barrier(f"drew {name}")
            stored = store.read(questions)
            hosts.require(
                len(stored) == len(questions),
                f"A host does not see all the chains in {store.folder} yet. Run the command again.",
            )
        return [Sampled(question, stored[question.id]) for question in questions]

    def _draw_rest(
        self,
        name: str,
        request: Request,
        questions: Sequence[Question],
        done: frozenset[str | int],
        store: ChainStore,
    ) -> None:
        mesh, by_id = self.sampler.decoder.mesh, {question.id: question for question in questions}
        share = hosts.share_of(mesh)
        blind = [question.without_gold() for question in questions]
        left = len(questions) - len(done)
        with progress(name, len(done), len(questions), "questions") as advance:
            for batch in self.sampler.sample(request, blind, done, share):
                if hosts.speaks_for(mesh):
                    store.write([Sampled(by_id[s.question.id], s.chains) for s in batch])
                count = min(left, len(batch) * share[1])  # the other hosts keep about our pace
                advance(count)
                left -= count

    def _request(self, sampling: Sampling, round: int) -> Request:
        kind = self.settings.data.answer_type
        return Request(
            prompt=functools.partial(
                prompts.prompt,
                demonstrations=self.demonstrations,
                chat=self.chat,
                instruct=not (self.demonstrations or self.training),
            ),
            sampling=sampling,
            seed=self.settings.seed,
            round=round,
            stop_texts=prompts.new_question_marks(chat=self.chat),
            cue=answers.FOLLOW_UP,
            needs_follow_up=lambda text, question: answers.needs_follow_up(text, question, kind),
        )

    def _recipe(self, request: Request) -> dict[str, Any]:
        sampling = dataclasses.asdict(request.sampling)
        del sampling["batch_size"], sampling["num_chains"]  # neither changes a chain's draws
        return {
            "model": self.source.revision,
            "model.dtype": self.sampler.decoder.dtype,
            "training": self.training,
            "seed": request.seed,
            "round": request.round,
            **{f"sampling.{name}": value for name, value in sampling.items()},
            "data.answer_type": self.settings.data.answer_type,
            "prompt": self.source.tokenizer.render(request.prompt(_ANY_QUESTION)),
        }
