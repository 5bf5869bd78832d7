"""Takes a chain's thought apart from its reply, so that it can be written for any model.

Chains are stored as one text, `<think>REASONING</think>REPLY`. `parsing/structure.py` reads votes
from many more forms. Here only `<think>` and its control tokens count, since a tag such as
`<reasoning>` is part of a reply's format.
"""

import dataclasses
import re
from typing import NamedTuple

from semicot_jax.answers.parsing.json_reply import is_json
from semicot_jax.answers.parsing.structure import split_chain
from semicot_jax.answers.task import Task
from semicot_jax.records import Chain, Question, Sampled

OPEN, CLOSE = "<think>", "</think>"

_FEWEST_WORDS = 20  # a shorter reply is taken to state its answer without any working
_LAST_LINE = re.compile(r"(.*)\n(.+)", re.DOTALL)
_LAST_SENTENCE = re.compile(r"(.*[.!?]) (.+)", re.DOTALL)


class Thought(NamedTuple):
    """A chain's reasoning and its reply. The reply is None if the thought was never closed."""

    reasoning: str
    reply: str | None

    def tagged(self, tags: tuple[str, str] = (OPEN, CLOSE)) -> str:
        """Returns the chain as reasoning models write it."""
        rest = "" if self.reply is None else f"\n{tags[1]}\n\n{self.reply}"
        return f"{tags[0]}\n{self.reasoning}{rest}"

    def untagged(self) -> str:
        """Returns the chain for a model whose thinking is off.

        That is the reply. If the reply has no working of its own, the reasoning goes before it.
        """
        reply = self.reply or ""
        if len(reply.split()) >= _FEWEST_WORDS or is_json(reply):
            return reply
        return f"{self.reasoning}\n\n{reply}".strip()


def find_thought(chain: str) -> Thought | None:
    """Returns a chain's reasoning and reply, or None if it has no thought.

    Example:
        >>> find_thought("Perhaps 16.</think>It is 48.")
        Thought(reasoning='Perhaps 16.', reply='It is 48.')
    """
    parts = split_chain(chain)
    text = parts.text.strip()
    if OPEN in text and not text.startswith(OPEN):  # the reply began before the thought
        return Thought(parts.reasoning, re.sub(r" {7,}", " ", parts.visible).strip())
    if CLOSE in text:
        reasoning, _, reply = text.rpartition(CLOSE)
        return Thought(_without_tags(reasoning), reply.partition(OPEN)[0].strip())
    return Thought(_without_tags(text), None) if OPEN in text else None


def _without_tags(text: str) -> str:
    return text.replace(OPEN, "").replace(CLOSE, "").strip()


def with_opening_tag(chain: str) -> str:
    """Adds `<think>` to a chain that only closes its thought, since its prompt had opened it."""
    lacks_it = CLOSE in chain and OPEN not in chain.partition(CLOSE)[0]
    return f"{OPEN}\n{chain.lstrip()}" if lacks_it else chain


def opens_thought(prompt: str) -> bool:
    """Returns whether a rendered prompt ends by opening a thought."""
    return prompt.rstrip().endswith((OPEN, "[THINK]"))


def marked_if_unclosed(chain: Chain, lacks_answer: bool) -> Chain:
    """Takes a chain whose prompt opened its thought, and adds `<think>` if it ended in there.

    It then has no vote and gets no follow-up. A model may also leave out the closing tag, state
    its answer and end its turn. All of such a chain is its reply.
    """
    is_reply = chain.finish_reason == "stop" and not lacks_answer
    if is_reply or find_thought(chain.text):
        return chain
    return dataclasses.replace(chain, text=f"{OPEN}\n{chain.text}")


def with_cut_thoughts_marked(sampled: Sampled) -> tuple[Chain, ...]:
    """Returns a question's chains, with `<think>` before those that were cut off in a thought.

    One chain that only closes a thought shows that the prompt opened it for all of them. An early
    stop has judged the chains one by one, so they then stay as they are. A chain that ends at a new
    question is not cut off, since that is how a model ends a chain in plain text.
    """
    chains = sampled.chains
    if sampled.early_stop or not any(chain.truncated for chain in chains):
        return chains
    if all(with_opening_tag(chain.text) == chain.text for chain in chains):
        return chains
    return tuple(marked_if_unclosed(each, True) if each.truncated else each for each in chains)


def as_thought(example: Question, task: Task, is_cut: bool = False) -> Thought:
    """Returns a worked example as a thinking model should learn it.

    If it has no thought, its working becomes one, and the statement of its answer is the reply.
    An empty thought before the whole chain would teach the model not to think.
    """
    chain, answer = (example.chain or "").strip(), example.answer
    if thought := find_thought(chain):
        if answer and not (thought.reply or is_cut):  # a labeled example that ends in its thought
            return Thought(thought.reasoning, task.end_with_answer("", answer))
        return thought
    if is_cut:
        return Thought(chain, None)
    wraps_working = answer and not task.end_with_answer("Why.", answer).startswith("Why.")
    if not answer or wraps_working or is_json(chain):
        return Thought("", chain)
    if chain == (statement := task.end_with_answer("", answer)):
        return Thought("", chain)
    blind = example.without_gold()
    stated = task.read_answer(Chain(chain, "stop"), blind)
    for pattern in (_LAST_SENTENCE, _LAST_LINE):
        if (parts := pattern.fullmatch(chain)) and "\n" not in (last := parts[2].strip()):
            is_whole = task.end_with_answer(last, answer) == last
            if is_whole and stated and task.read_answer(Chain(last, "stop"), blind) == stated:
                return Thought(parts[1].strip(), last)
    return Thought(chain, statement)
