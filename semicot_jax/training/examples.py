"""A prompt and its chain as tokens."""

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
    """For a loss other than the cross entropy. The arrays have an entry per token of the chain."""

    weak_prompt: np.ndarray
    value: float
    answer: np.ndarray
    steps: np.ndarray


class Example(NamedTuple):
    tokens: np.ndarray
    prompt_length: int  # the tokens after it are learned
    weight: float = 1.0
    notes: ChainAnnotations | None = None

    @property
    def learned(self) -> int:
        return len(self.tokens) - self.prompt_length

    @property
    def span(self) -> int:
        """The places that it takes in a row, with the longer of its prompts."""
        weak = len(self.notes.weak_prompt) if self.notes else 0
        return max(self.prompt_length, weak) + self.learned - 1


def encode(tokenizer: Tokenizer, prompt: Prompt, completion: str) -> Example:
    """Tokenizes the parts apart, as sampling sees them: joined, a token could straddle them."""
    given = tokenizer.encode_prompt(prompt)
    end = tokenizer.end_token(chat=not isinstance(prompt, str))
    tokens = [*given, *tokenizer.encode_continuation(completion), end]
    return Example(np.array(tokens, np.int32), len(given))


def annotated(
    tokenizer: Tokenizer, example: Example, weak: Prompt, answer: str | None, value: float
) -> Example:
    chain = example.tokens[example.prompt_length : -1]
    pieces = [*(tokenizer.pieces[token] for token in chain), ""]
    ends = [
        bool(_STEP_END.search(piece)) and not following[:1].isdigit()  # as in 2.5
        for piece, following in itertools.pairwise(pieces)
    ]
    prompt = np.array(tokenizer.encode_prompt(weak), np.int32)
    notes = ChainAnnotations(prompt, value, _last_mention(pieces, answer), np.cumsum([0, *ends]))
    return example._replace(notes=notes)


def _last_mention(pieces: list[str], answer: str | None) -> np.ndarray:
    """The tokens that spell the answer last; or else, those that state it otherwise."""
    text, edges = "".join(pieces), np.cumsum([0, *map(len, pieces)])
    flags = re.NOFLAG if len(answer or "") == 1 else re.IGNORECASE  # the choice A is no article
    stated = [*_STATED.finditer(text)][-1:] or [*_LAST_WORDS.finditer(text)][-1:]
    start, end = stated[0].span(1) if stated and answer else (0, 0)
    exact = re.compile(rf"(?<!\w){re.escape(answer or '')}(?!\w|[.,]\d)", flags)
    if answer and (found := [*exact.finditer(text, start)]):
        start, end = found[-1].span()
    return (edges[:-1] < end) & (edges[1:] > start)
