"""Questions and chains: the records that pass between the parts."""

import dataclasses
from typing import Literal

AnswerType = Literal["number", "choice", "yes_no", "math", "text"]
Prompt = str | list[dict[str, str]]  # plain text, or the turns of a chat


@dataclasses.dataclass(frozen=True, slots=True)
class Question:
    """One question. `answer` is the gold answer as its source wrote it."""

    id: str | int
    text: str
    choices: tuple[str, ...] = ()
    answer: str | None = None
    chain: str | None = None
    origin: str = dataclasses.field(default="", compare=False)  # "FILE, line N", for errors

    def without_gold(self) -> "Question":
        return dataclasses.replace(self, answer=None, chain=None)


@dataclasses.dataclass(frozen=True, slots=True)
class Chain:
    """One chain of thought. Chains sampled elsewhere may have only their text."""

    text: str
    finish_reason: str | None = None  # "stop", "new_question" or "length"
    logprobs: tuple[float, ...] = ()  # one per drawn token, at temperature 1
    followed_up: bool = False  # the text ends with the reply to "Therefore, the answer is"

    @property
    def truncated(self) -> bool:
        return self.finish_reason == "length"


@dataclasses.dataclass(frozen=True, slots=True)
class Kept:
    """A chain to learn from, as a worked example."""

    example: Question
    place: int = 0  # among its question's kept chains, before they were ranked
    weight: float = 1.0
    value: float = 0.0  # what its gate tells the loss: a sign, an advantage, a share or a cluster
    direct: bool = False  # the question asks for the answer alone


@dataclasses.dataclass(frozen=True, slots=True)
class EarlyStop:
    rule: str  # a value of `sampling.early_stop`
    undrawn: int  # chains short of K


@dataclasses.dataclass(frozen=True, slots=True)
class Sampled:
    """A question with its chains: one line of a chains file."""

    question: Question
    chains: tuple[Chain, ...]
    early_stop: EarlyStop | None = None

    def first(self, count: int | None) -> "Sampled":
        """As if K had been `count`."""
        stop, drawn = self.early_stop, len(self.chains)
        if count is None or count >= drawn + (stop.undrawn if stop else 0):
            return self
        short = EarlyStop(stop.rule, count - drawn) if stop and count > drawn else None
        return Sampled(self.question, self.chains[:count], short)
