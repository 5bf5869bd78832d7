"""Turns finished rows into chains, and sends those without an answer back for a follow-up."""

import dataclasses
import re
from collections.abc import Callable, Sequence

import numpy as np

from semicot_jax.errors import UserError
from semicot_jax.model.tokenizer import Tokenizer
from semicot_jax.records import Chain
from semicot_jax.sampling.batch import Batch
from semicot_jax.sampling.decode import Rows, Status

_FIRST_LINE = re.compile(r"\W*\w.*\n")


@dataclasses.dataclass
class Collector:
    tokenizer: Tokenizer
    stop_texts: Sequence[str]
    cue: Sequence[int]
    wants_follow_up: Callable[[str, int], bool]  # of a chain's text and its question's index
    chains: dict[tuple[int, int], Chain] = dataclasses.field(default_factory=dict)

    def collect(self, batch: Batch) -> int:
        """Takes the rows that have ended since the last call; returns the tokens they drew."""
        rows, total = batch.rows, 0
        for row in map(tuple, np.argwhere(~np.isin(rows.status, [Status.LIVE, Status.IDLE]))):
            place = (int(batch.question[row]), int(rows.cell[row]) % batch.num_chains)
            status, drew = Status(rows.status[row]), rows.tokens[row] >= 0
            tokens, logprobs = rows.tokens[row][drew].tolist(), rows.logprobs[row][drew]
            if not np.isfinite(logprobs).all():
                raise UserError("The model's logits are not finite. Check its weights and dtype.")
            total += len(tokens)
            rows.status[row] = Status.IDLE
            if tokens[-1] in self.tokenizer.stop_tokens:
                tokens.pop()
            if rows.cue_step[row] >= 0:
                self.chains[place] = self._with_reply(self.chains[place], tokens, status)
                continue
            text = self._text(tokens)
            self.chains[place] = Chain(
                text.strip(), status.name.lower(), tuple(round(p, 4) for p in logprobs.tolist())
            )
            # A chain cut by the length limit has reached no answer: asking would invent one.
            if status != Status.LENGTH and self.wants_follow_up(text.strip(), place[0]):
                self._begin_follow_up(rows, row, tokens, text.rstrip())
        return total

    def _text(self, tokens: Sequence[int]) -> str:
        text = self.tokenizer.decode(tokens)
        for stop in self.stop_texts:
            text = text.partition(stop)[0]
        return text

    def _begin_follow_up(self, rows: Rows, row: tuple, tokens: list[int], text: str) -> None:
        """Hides what the cache holds after `text`, and makes the cue the row's next input."""
        kept = min(len(tokens), rows.drawn[row] - 1)  # the last token drawn is not in the cache
        while kept and self.tokenizer.decode(tokens[: kept - 1]).startswith(text):
            kept -= 1
        position = rows.position[row] - rows.drawn[row] + 1 + kept
        rows.cached[row][rows.cached[row] >= position] = -1
        rows.tokens[row] = -1
        rows.status[row], rows.token[row], rows.position[row] = Status.LIVE, self.cue[0], position
        rows.drawn[row] = rows.cue_step[row] = rows.stop_state[row] = 0

    def _with_reply(self, chain: Chain, tokens: Sequence[int], status: Status) -> Chain:
        reply = self._text([*self.cue, *tokens])
        if line := _FIRST_LINE.match(reply, len(self.tokenizer.decode(self.cue))):
            reply = reply[: line.end()]
        elif status == Status.LENGTH:
            reply = reply.rpartition(" ")[0]  # the last word may be half a number
        return dataclasses.replace(chain, text=chain.text + reply.rstrip(), followed_up=True)
