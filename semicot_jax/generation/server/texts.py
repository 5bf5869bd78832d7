"""Turns a server's completions into chains, and words the follow-up."""

import dataclasses
import re

from semicot_jax.answers import FOLLOW_UP, prompts
from semicot_jax.answers.parsing.structure import split_chain
from semicot_jax.answers.thoughts import marked_if_unclosed, with_opening_tag
from semicot_jax.records import Chain, Prompt, Question
from semicot_jax.sampling.request import Request

_FIRST_LINE = re.compile(r"\W*\w.*\n")


def has_thought(chain: Chain) -> bool:
    """Returns whether a chain has reasoning that is marked as such."""
    return bool(split_chain(chain.text).reasoning)


def reply_of(chain: Chain) -> str:
    """Returns what a chain has outside its thought."""
    return split_chain(chain.text).visible.strip()


def as_chain(written: Chain, stop_texts: tuple[str, ...], thinks: bool) -> Chain:
    """Ends a completion before any stop text, and opens a thought that the prompt had opened.

    If the model `thinks`, a completion that was cut off before any tag is all thought.
    """
    text, reason = written.text, written.finish_reason
    for stop in stop_texts:
        if stop in text:
            text, reason = text.partition(stop)[0], "new_question"
    text = text.strip()
    chain = dataclasses.replace(written, text=with_opening_tag(text), finish_reason=reason)
    if thinks and text and chain.truncated and not has_thought(chain):
        return marked_if_unclosed(chain, lacks_answer=True)
    return chain


def follow_up_prompt(prompt: Prompt, chain: Chain, cue: str) -> Prompt:
    """Returns the prompt that asks for the answer which a chain has not stated.

    Not every server lets a chat's last turn be continued, so there it is asked in a new turn.
    """
    if isinstance(prompt, str):
        return prompt + prompts.completion(chain.text, chat=False) + cue
    ask = f"Give your final answer in one short line that begins with: {cue.strip()}"
    said = reply_of(chain) or chain.text
    return [*prompt, {"role": "assistant", "content": said}, {"role": "user", "content": ask}]


def with_continuation(chain: Chain, reply: Chain, cue: str) -> Chain:
    """Returns `chain` with the cue, and with the first line of the text that continued it."""
    text = reply.text
    if line := _FIRST_LINE.match(text):
        text = line[0]
    elif reply.truncated and cue != FOLLOW_UP:
        chain = dataclasses.replace(chain, finish_reason="length")
    elif reply.truncated:
        text = text.rpartition(" ")[0]  # the last word may be half a number
    return dataclasses.replace(chain, text=chain.text + (cue + text).rstrip(), followed_up=True)


def with_turn(chain: Chain, reply: Chain, request: Request, question: Question) -> Chain:
    """Returns `chain` with the answer in a chat's reply to the follow-up, if that has one."""
    lines = reply_of(reply).splitlines()
    if reply.truncated or not lines:  # the model has begun to reason again
        return chain
    cue, line = request.cue.strip(), lines[-1].strip()
    text = f"{chain.text}\n{line}"
    if not line.lower().startswith(cue.lower()) and request.needs_follow_up(text, question):
        if len(lines) > 1:
            return chain
        text = f"{chain.text}{request.cue.rstrip()} {line}"
    return dataclasses.replace(chain, text=text, followed_up=True)
