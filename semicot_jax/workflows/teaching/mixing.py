"""A round's labels as the tokens that a student trains on."""

import dataclasses
import random
from collections.abc import Mapping, Sequence

import numpy as np

from semicot_jax.data import prompts
from semicot_jax.data.choices import LETTERS
from semicot_jax.model.source import Source
from semicot_jax.presets import Method
from semicot_jax.records import Kept, Question
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Settings
from semicot_jax.training.batches import Bundle, Mixture
from semicot_jax.training.examples import Example, encode, marked
from semicot_jax.workflows.methods.lessons import Lesson, singly
from semicot_jax.workflows.methods.parts import parts
from semicot_jax.workflows.steps.drawing import uses_chat
from semicot_jax.workflows.steps.examples import with_answer_line
from semicot_jax.workflows.teaching.refresh import Labels


@dataclasses.dataclass(frozen=True)
class Mixer:
    settings: Settings
    source: Source
    method: Method
    labeled: Sequence[Question]

    def mixture(self, labels: Labels, retrieved: Sequence[Question], seed: str) -> Mixture:
        gated, cap = labels.gated, self.settings.train.chains_per_question
        known = [*map(Kept, (*self.labeled, *retrieved)), *gated.labeled]
        labeled = self._encode([singly([kept]) for kept in known], None)
        pseudo = self._encode([lesson[:cap] for lesson in gated.lessons], random.Random(seed))
        margins = self._margins(gated.margins, [each[0][0] for each in gated.lessons])
        return Mixture(labeled, pseudo, labels.pool_size, margins)

    def _encode(self, lessons: Sequence[Lesson], rng: random.Random | None) -> list[list[Bundle]]:
        limit = min(self.settings.train.max_length, self.source.arch.max_positions)
        encoded = [
            [tuple(self._example(kept, rng) for kept in bundle) for bundle in lesson]
            for lesson in lessons
        ]
        fitting = [
            [bundle for bundle in lesson if all(example.span < limit for example in bundle)]
            for lesson in encoded
        ]
        if dropped := sum(map(len, encoded)) - sum(map(len, fitting)):
            say(f"Left out {dropped} chains longer than {limit} tokens (train.max_length).")
        return [lesson for lesson in fitting if lesson]

    def _example(self, kept: Kept, rng: random.Random | None) -> Example:
        """With `rng`, in the method's view."""
        chat, tokenizer = uses_chat(self.settings, self.source), self.source.tokenizer
        _, view, loss, _ = parts(self.method)
        question = kept.example.without_gold()
        question = prompts.answer_only(question) if kept.direct else question
        seen = view(question, self.labeled, rng) if rng else (question, ())
        prompt = prompts.prompt(*seen, chat=chat, instruct=False)
        example = encode(tokenizer, prompt, prompts.completion(kept.example.chain or "", chat=chat))
        if loss.reads_notes:
            weak = prompts.prompt(question, chat=chat, instruct=False)
            example = marked(tokenizer, example, weak, kept.example.answer, kept.value)
        return example._replace(weight=kept.weight)

    def _margins(self, by_class: Mapping[str, float], seen: Sequence[Kept]) -> np.ndarray | None:
        """On the tokens that begin a class's name: in the usual last line, and in kept chains."""
        if not (by_class and seen and parts(self.method).loss.reads_notes):
            return None
        kind, blank = self.settings.data.answer_type, dataclasses.replace(seen[0].example, chain="")
        widest = tuple(LETTERS) if kind == "choice" else ()
        lines = [
            Kept(with_answer_line(dataclasses.replace(blank, choices=widest, answer=name), kind))
            for name in by_class
        ]
        margins = np.zeros(self.source.arch.vocab_size, np.float32)
        for kept in (*seen, *lines):
            tokens, start, _, marks = self._example(kept, None)
            if marks:
                margins[tokens[start:][marks.answer][:1]] = by_class[str(kept.example.answer)]
        return margins
