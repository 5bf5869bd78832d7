"""Turns the tokens of an ended row into a chain."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from semicot_jax.errors import UserError
from semicot_jax.model.tokenizer import Tokenizer
from semicot_jax.records import Chain
from semicot_jax.sampling.batch import Ending
from semicot_jax.sampling.rows import Status

_FIRST_LINE = re.compile(r"\W*\w.*\n")


@dataclasses.dataclass(frozen=True)
class Collector:
    tokenizer: Tokenizer
    stop_texts: Sequence[str]
    cue: Sequence[int]

    def chain(self, ending: Ending) -> Chain:
        logprobs = tuple(ending.logprobs.astype(float).round(4).tolist())
        return Chain(self._text(self._said(ending)).strip(), ending.status.name.lower(), logprobs)

    def cached_tokens(self, ending: Ending) -> int:
        """The tokens that a follow-up keeps: those of the chain's text that are in the cache."""
        tokens = self._said(ending)
        text, kept = self._text(tokens).rstrip(), len(ending.tokens) - 1
        while kept and self.tokenizer.decode(tokens[: kept - 1]).startswith(text):
            kept -= 1
        return kept

    def with_reply(self, chain: Chain, ending: Ending) -> Chain:
        reply = self._text([*self.cue, *self._said(ending)])
        if line := _FIRST_LINE.match(reply, len(self.tokenizer.decode(self.cue))):
            reply = reply[: line.end()]
        elif ending.status == Status.LENGTH:
            reply = reply.rpartition(" ")[0]  # the last word may be half a number
        return dataclasses.replace(chain, text=chain.text + reply.rstrip(), followed_up=True)

    def _said(self, ending: Ending) -> list[int]:
        if not np.isfinite(ending.logprobs).all():
            raise UserError("The model's logits are not finite. Check its weights and dtype.")
        return ending.tokens[: -1 if ending.tokens[-1] in self.tokenizer.stop_tokens else None]

    def _text(self, tokens: Sequence[int]) -> str:
        text = self.tokenizer.decode(tokens)
        for stop in self.stop_texts:
            text = text.partition(stop)[0]
        return text
