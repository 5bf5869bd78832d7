"""Prompts as tokens. All but a few are tokenized only when their turn nears."""

import dataclasses
import heapq
from collections.abc import Callable, Sequence

import numpy as np

from semicot_jax.errors import UserError
from semicot_jax.model.architecture import Architecture
from semicot_jax.model.tokenizer import Tokenizer
from semicot_jax.records import Prompt, Question
from semicot_jax.sampling.shapes import ceil_div

_SURVEYED = 32
_BYTES_PER_TOKEN = 64  # more than any text averages; above it, tokenizing would only take long
_BYTES_PER_CHOICE = 8  # its letter and line break, generously


def shared_length(prefix: np.ndarray, tokens: np.ndarray) -> int:
    """How much of `prefix` a prompt begins with. It keeps at least its last token for itself."""
    length = min(len(prefix), len(tokens) - 1)
    differ = np.flatnonzero(prefix[:length] != tokens[:length])
    return int(differ[0]) if differ.size else length


def _size(question: Question) -> int:
    """In bytes, which no tokenizer cuts into more tokens."""
    texts = (question.text, *question.choices)
    return sum(len(text.encode(errors="replace")) + _BYTES_PER_CHOICE for text in texts)


@dataclasses.dataclass(frozen=True)
class Prompter:
    tokenizer: Tokenizer
    arch: Architecture
    prompt: Callable[[Question], Prompt]
    room: int  # tokens that must fit after a prompt

    def encode(self, question: Question) -> np.ndarray:
        where = question.origin or f"Question {question.id}"
        if (size := _size(question)) > _BYTES_PER_TOKEN * self.arch.max_positions:
            raise UserError(
                f"{where}: its {size:,} bytes cannot fit the model's {self.arch.max_positions} "
                "positions. Shorten the question."
            )
        tokens = self.tokenizer.encode_prompt(self.prompt(question))
        if len(tokens) + self.room > self.arch.max_positions:
            raise UserError(
                f"{where}: its prompt of {len(tokens)} tokens and {self.room} new ones exceed the "
                f"model's {self.arch.max_positions} positions. Shorten the question, or lower "
                "sampling.max_new_tokens or the number of demonstrations."
            )
        if max(tokens) >= self.arch.vocab_size:
            name = self.tokenizer.decode([max(tokens)], special=True)
            raise UserError(f"{where}: the model has no embedding for the token {name!r}.")
        return np.array(tokens, np.int32)

    def refuse_long(self, questions: Sequence[Question]) -> None:
        """Before any work, tokenizes each question that has enough bytes to be too long."""
        spare = self.arch.max_positions - self.room - len(self.encode(min(questions, key=_size)))
        for question in questions:
            if _size(question) > spare:
                self.encode(question)

    def survey(self, questions: Sequence[Question]) -> tuple[np.ndarray, list[int], int]:
        """The prefix, and the tokens after it in a spread of the questions and in the longest."""
        spread = [self.encode(q) for q in questions[:: ceil_div(len(questions), _SURVEYED)]]
        # What the first and last texts in sorted order have in common, all have.
        extremes = [pick(questions, key=lambda q: q.text) for pick in (min, max)]
        others = [self.encode(q) for q in (*extremes, *heapq.nlargest(4, questions, _size))]
        prefix = spread[0][: min(shared_length(spread[0], other) for other in (*spread, *others))]
        own = [len(tokens) - 1 - len(prefix) for tokens in (*spread, *others)]
        return prefix, own[: len(spread)], max(own)
