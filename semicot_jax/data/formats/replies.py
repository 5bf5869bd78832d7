"""Reads the replies in a response of OpenAI's, Anthropic's or Gemini's API, of vLLM or of SGLang.

Each format is known by its structure, whether it was saved as JSON or is a library's own object.
"""

import itertools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from semicot_jax.data.formats.columns import as_text, lookup

Fields = Mapping[str, Any]

_ENVELOPES = ("response", "body", "result", "message")  # where a batch job puts a response
_THINK_TAG = re.compile(r"</?think(?:ing)?>")


class Reply(NamedTuple):
    """One sampled reply. Its finish reason and log-probabilities are not checked yet."""

    text: str
    finish_reason: Any = None
    logprobs: list[Any] | None = None


def read_replies(value: Any, origin: str) -> list[Reply] | None:
    """Returns the replies in a response or in a list of responses, or None if `value` is neither.

    A request that failed has no replies. Reasoning goes before its reply, in `<think>` tags.
    """
    if isinstance(value, list) and value and not isinstance(value[0], str):
        if holds_replies("choices", value):
            return [_choice(choice, origin) for choice in value]
        found = [read_replies(item, origin) for item in _objects(value)]
        failures = sum(item is None or bool(either(item, "error")) for item in value)
        known = [replies for replies in found if replies is not None]
        return [*itertools.chain(*known)] if known and len(known) + failures >= len(value) else None
    if not isinstance(value, dict):
        return None
    for name, read in (("choices", _choice), ("outputs", _choice), ("candidates", _gemini)):
        if holds_replies(name, value.get(name)):
            return [read(item, origin) for item in value[name]]
    if value.get("object") == "response" or (
        "status" in value and _all_have(value.get("output"), "type", "content")
    ):
        return _openai_response(value, origin)
    if "stop_reason" in value and isinstance(value.get("content"), list):
        return [_anthropic(value, origin)]
    if isinstance(value.get("meta_info"), dict) and "text" in value:
        return [_choice(value, origin)]
    if either(either(value, "prompt_feedback", "promptFeedback"), "block_reason", "blockReason"):
        return []
    if either(value.get("result"), "type") in ("errored", "expired", "canceled"):
        return []
    inner = (read_replies(value[name], origin) for name in _ENVELOPES if name in value)
    return next((replies for replies in inner if replies is not None), None)


def holds_replies(name: str, items: Any) -> bool:
    """Returns whether a field called `choices`, `outputs` or `candidates` is a list of replies."""
    if name == "candidates":
        is_reply = _all_have(items, "content", "finish_reason", "finishReason")
        # A reply's content has parts, unlike that of a retrieved passage.
        return is_reply and not any(isinstance(item.get("content"), str) for item in items)
    # A question's own choices may have a text too, but no index or finish reason.
    is_distinct = name != "choices" or _all_have(items, "message", "index", "finish_reason")
    return is_distinct and _all_have(items, "message", "text")


def either(fields: Any, *names: str) -> Any:
    """Returns the first of these fields that is not None. Gemini spells each in two ways."""
    if not isinstance(fields, dict):
        return None
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def content_text(content: Any, origin: str) -> str:
    """Returns the text of a message's content, which is a text or a list of parts."""
    if not isinstance(content, list):
        return as_text(content, "chains", origin)
    texts = (part.get("text") if isinstance(part, dict) else part for part in content)
    return "".join(as_text(text, "chains", origin) for text in texts)


def sampled_logprobs(reply: Fields) -> list[Any] | None:
    """Returns the sampled tokens' log-probabilities, from a chat, a completion, vLLM or SGLang."""
    found, tokens = reply.get("logprobs"), reply.get("token_ids")
    if isinstance(found, dict):
        found = _each(found.get("content"), "logprob") or found.get("token_logprobs")
    elif isinstance(triples := either(reply.get("meta_info"), "output_token_logprobs"), list):
        found = [lookup(triple, "0") for triple in triples]  # a value, a token's id and its text
    if not isinstance(found, list):
        return None
    if isinstance(tokens, list) and any(isinstance(place, dict) for place in found):
        chosen = (either(at, str(token)) for at, token in zip(found, tokens, strict=False))
        found = [each.get("logprob") if isinstance(each, dict) else each for each in chosen]
    return [each for each in found if isinstance(each, str | int | float)]


def _choice(choice: Fields, origin: str) -> Reply:
    """Reads a choice of OpenAI's Chat or Completions API, or an output of vLLM or SGLang."""
    if isinstance(message := choice.get("message"), dict):
        thought = message.get("reasoning_content") or message.get("reasoning")
        text = _from_parts(message.get("content"), origin, content_text(thought, origin))
    else:
        text = as_text(choice.get("text"), "chains", origin)
    reason = choice.get("finish_reason") or either(choice.get("meta_info"), "finish_reason")
    reason = reason.get("type") if isinstance(reason, dict) else reason
    return Reply(text, reason, sampled_logprobs(choice))


def _openai_response(response: Fields, origin: str) -> list[Reply]:
    """Reads a response of OpenAI's Responses API, whose output is a list of items."""
    thoughts, messages, logprobs = [], [], []
    for item in _objects(response.get("output")):
        if item.get("type") == "reasoning" or item.get("phase") == "commentary":
            thoughts += _each(item.get("content") or item.get("summary"), "text")
        elif item.get("type", "message") == "message":
            messages.append(content_text(item.get("content"), origin))
            for part in _objects(item.get("content")):
                logprobs += _each(part.get("logprobs"), "logprob")
    if response.get("error") and not response.get("output"):
        return []
    thought = "\n\n".join(as_text(each, "chains", origin) for each in thoughts)
    text = _with_thought(thought, "\n\n".join(messages))
    return [Reply(text, _ending(response.get("status"), "completed"), logprobs)]


def _anthropic(message: Fields, origin: str) -> Reply:
    ending = _ending(message.get("stop_reason"), "end_turn", "stop_sequence")
    return Reply(_from_parts(message["content"], origin), ending)


def _gemini(candidate: Fields, origin: str) -> Reply:
    scores = either(candidate, "logprobs_result", "logprobsResult")
    chosen = _objects(either(scores, "chosen_candidates", "chosenCandidates"))
    return Reply(
        _from_parts(either(candidate.get("content"), "parts"), origin),
        _ending(either(candidate, "finish_reason", "finishReason"), "STOP"),
        # Protocol buffers leave out a number that is 0.
        [either(token, "log_probability", "logProbability") or 0 for token in chosen],
    )


def _from_parts(content: Any, origin: str, thought: str = "") -> str:
    """Returns the text of a message whose parts may be thoughts, texts or calls of tools."""
    if not isinstance(content, list):
        return _with_thought(thought, content_text(content, origin))
    parts = [part if isinstance(part, dict) else {"text": part} for part in content]
    thoughts = [thought, *(content_text(part.get("thinking"), origin) for part in parts)]
    thoughts.append(content_text([part for part in parts if part.get("thought")], origin))
    # Neighboring texts may split a word, but those around another kind of part are paragraphs.
    runs = itertools.groupby(parts, lambda p: p.get("text") is not None and not p.get("thought"))
    reply = "\n\n".join(content_text([*run], origin) for is_text, run in runs if is_text)
    return _with_thought("\n\n".join(filter(None, thoughts)), reply)


def _with_thought(thought: str, reply: str) -> str:
    thought = _THINK_TAG.sub("", thought).strip()  # a tag within it would end the thought early
    rest = f"\n</think>\n{reply}" if reply else ""  # a model that was cut off never closed it
    return f"<think>\n{thought}{rest}" if thought else reply


def _ending(reason: Any, *complete: str) -> str | None:
    """Returns our finish reason, for an API whose other reasons all mean an unfinished reply."""
    return None if reason is None else "stop" if reason in complete else "length"


def _objects(items: Any) -> list[Fields]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _each(items: Any, name: str) -> list[Any]:
    return [item.get(name) for item in _objects(items)]


def _all_have(items: Any, *names: str) -> bool:
    """Returns whether `items` is a list of objects, each of which has one of these fields."""
    return (
        isinstance(items, list)
        and bool(items)
        and all(isinstance(item, dict) and not item.keys().isdisjoint(names) for item in items)
    )
