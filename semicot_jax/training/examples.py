"""Tokenizes a prompt and its chain as one training example."""

import itertools
import re
from typing import NamedTuple

import numpy as np

from semicot_jax.model.tokenizer import Tokenizer
from semicot_jax.records import Prompt

_STEP_END = re.compile(r"\n|[.!?。]\s*$")
_STATED = re.compile(r"(?:answer is|answer:|####|\\boxed)[\s:]*([^\n]*[^\s.])", re.IGNORECASE)
_LAST_WORDS = re.compile(r"([^\s.](?:[^\n.]|\.\d)*)")


class ChainAnnotations(NamedTuple):
    """What a loss other than the cross entropy needs to know about one chain.

    Attributes:
        weak_prompt: The tokens of the prompt without augmentation.
        value: The value that the filter gave the chain.
        answer: For each token of the chain, whether it is part of the final answer.
        steps: For each token of the chain, the number of its sentence or line.
    """

    weak_prompt: np.ndarray
    value: float
    answer: np.ndarray
    steps: np.ndarray


class Example(NamedTuple):
    """A tokenized prompt and chain.

    Attributes:
        tokens: The prompt's tokens, then the chain's, and then any end token.
        prompt_length: The number of tokens in the prompt. Only those after it are learned.
        weight: A factor on the example's loss.
        notes: The chain's annotations, if the loss reads them.
    """

    tokens: np.ndarray
    prompt_length: int
    weight: float = 1.0
    notes: ChainAnnotations | None = None

    @property
    def learned(self) -> int:
        """The number of tokens that are learned, including the end token."""
        return len(self.tokens) - self.prompt_length

    @property
    def span(self) -> int:
        """The number of positions that the example takes in a row, with its longer prompt."""
        weak = len(self.notes.weak_prompt) if self.notes else 0
        return max(self.prompt_length, weak) + self.learned - 1


def encode(tokenizer: Tokenizer, prompt: Prompt, completion: str) -> Example:
    """Returns a prompt and its completion as an example.

    The two are tokenized separately, as they are in sampling. If they were joined first, one token
    could straddle the boundary.
    """
    given = tokenizer.encode_prompt(prompt)
    end = tokenizer.end_token(chat=not isinstance(prompt, str))
    tokens = [*given, *tokenizer.encode_continuation(completion), end]
    return Example(np.array(tokens, np.int32), len(given))


def annotated(
    tokenizer: Tokenizer, example: Example, weak: Prompt, answer: str | None, value: float
) -> Example:
    """Returns the example with its `notes`, given the prompt of its weak view."""
    chain = example.tokens[example.prompt_length : -1]
    pieces = [*(tokenizer.pieces[token] for token in chain), ""]
    ends = [
        bool(_STEP_END.search(piece)) and not following[:1].isdigit()  # 2.5 ends no step
        for piece, following in itertools.pairwise(pieces)
    ]
    prompt = np.array(tokenizer.encode_prompt(weak), np.int32)
    notes = ChainAnnotations(prompt, value, _last_mention(pieces, answer), np.cumsum([0, *ends]))
    return example._replace(notes=notes)


def without_end(example: Example) -> Example:
    """Returns the example without its end token, which a chain that was cut off never wrote."""
    notes = example.notes
    notes = notes._replace(answer=notes.answer[:-1], steps=notes.steps[:-1]) if notes else None
    return example._replace(tokens=example.tokens[:-1], notes=notes)


def _last_mention(pieces: list[str], answer: str | None) -> np.ndarray:
    """Returns a mask of the tokens that spell the final answer.

    They are the last exact mention of `answer` from the chain's final statement on. If there is
    none, as when the chain writes 1,200 for 1200, they are the words of that statement.
    """
    text, edges = "".join(pieces), np.cumsum([0, *map(len, pieces)])
    # Case matters for a single letter, so that the choice "A" does not match the article "a".
    flags = re.NOFLAG if len(answer or "") == 1 else re.IGNORECASE
    stated = [*_STATED.finditer(text)][-1:] or [*_LAST_WORDS.finditer(text)][-1:]
    start, end = stated[0].span(1) if stated and answer else (0, 0)
    exact = re.compile(rf"(?<!\w){re.escape(answer or '')}(?!\w|[.,]\d)", flags)
    if answer and (found := [*exact.finditer(text, start)]):
        start, end = found[-1].span()
    return (edges[:-1] < end) & (edges[1:] > start)
