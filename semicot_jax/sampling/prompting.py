"""Tokenizes prompts and checks that they fit the model.

Only a few prompts are tokenized in advance. The others are tokenized shortly before their prefill.
"""

import dataclasses
import heapq
from collections.abc import Callable, Sequence

import numpy as np

from semicot_jax.errors import UserError
from semicot_jax.model.architecture import Architecture
from semicot_jax.model.tokenizer import Tokenizer
from semicot_jax.records import Prompt, Question
from semicot_jax.sampling.shapes import ceil_div

_SURVEY_SIZE = 32
# No text averages this many bytes per token, so a larger one is refused without slow tokenizing.
_BYTES_PER_TOKEN = 64
_BYTES_PER_CHOICE = 8  # a generous allowance for a choice's letter and line break


def shared_length(prefix: np.ndarray, tokens: np.ndarray) -> int:
    """Returns how many tokens of `prefix` a prompt begins with, never counting its last token."""
    length = min(len(prefix), len(tokens) - 1)
    differ = np.flatnonzero(prefix[:length] != tokens[:length])
    return int(differ[0]) if differ.size else length


def _size(question: Question) -> int:
    """Returns a question's size in bytes, which is an upper bound on its number of tokens."""
    texts = (question.text, *question.choices)
    return sum(len(text.encode(errors="replace")) + _BYTES_PER_CHOICE for text in texts)


@dataclasses.dataclass(frozen=True)
class Prompter:
    """Turns questions into the tokens of their prompts.

    Attributes:
        prompt: Builds a question's prompt.
        room: The number of tokens that must fit after a prompt.
    """

    tokenizer: Tokenizer
    arch: Architecture
    prompt: Callable[[Question], Prompt]
    room: int

    def encode(self, question: Question) -> np.ndarray:
        """Returns the tokens of a question's prompt, or raises a `UserError` if they don't fit."""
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
        """Raises a `UserError` if any prompt is too long. Call it before sampling begins.

        It tokenizes only the questions that have enough bytes to be too long.
        """
        spare = self.arch.max_positions - self.room - len(self.encode(min(questions, key=_size)))
        for question in questions:
            if _size(question) > spare:
                self.encode(question)

    def survey(self, questions: Sequence[Question]) -> tuple[np.ndarray, list[int], int]:
        """Estimates the prefix and the prompts' lengths by tokenizing a few of the questions.

        Returns:
            The prefix's tokens, the lengths of some evenly spaced questions, and the greatest
                length found. A length counts neither the prefix nor the prompt's last token.
        """
        spread = [self.encode(q) for q in questions[:: ceil_div(len(questions), _SURVEY_SIZE)]]
        # A prefix that the first and last texts in sorted order share is shared by all texts.
        extremes = [pick(questions, key=lambda q: q.text) for pick in (min, max)]
        others = [self.encode(q) for q in (*extremes, *heapq.nlargest(4, questions, _size))]
        prefix = spread[0][: min(shared_length(spread[0], other) for other in (*spread, *others))]
        own = [len(tokens) - 1 - len(prefix) for tokens in (*spread, *others)]
        return prefix, own[: len(spread)], max(own)
