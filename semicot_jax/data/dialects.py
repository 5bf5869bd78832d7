"""Other samplers' output as lines of a chains file: OpenAI's API, vLLM, or one chain per line."""

from collections.abc import Mapping
from typing import Any

from semicot_jax.data.columns import as_text, fold, lookup
from semicot_jax.data.files import Row
from semicot_jax.errors import UserError

SINGLE = "\0single"  # marks a line whose question may have further chains on other lines
NO_TEXT = "\1"  # in the place of a question that the line does not state

_REPLIES = ("response.body.choices", "response.choices", "body.choices", "choices", "outputs")
_LISTS = ("responses", "completions", "generations", "outputs", "samples")
_TEXTS = ("response", "completion", "output", "generation", "generated_text", "text")
_PROMPTS = ("prompt", "body.prompt", "messages", "body.messages", "request.body.messages")


def standard(row: Row, names: Mapping[str, str]) -> Row:
    """A line that has its own column of chains is left as it is."""
    values, own = dict(row.values), lookup(row.values, names["chains"])
    if isinstance(own, str) and names["chains"] != "chains":
        values |= _one_chain(own, values, names)
    elif own is not None or names["chains"] != "chains":
        return row
    elif (replies := _replies(values)) is not None:
        values |= _many_chains(replies, row.origin) | {SINGLE: len(replies) < 2}
        if replies is values.get("choices"):
            del values["choices"]
    elif lists := [name for name in _LISTS if isinstance(lookup(values, name), list)]:
        values["chains"] = lookup(values, _only(lists, row.origin))
    elif texts := _text_columns(values, names):
        values |= _one_chain(lookup(values, _only(texts, row.origin)), values, names)
    else:
        return row
    return with_question(row._replace(values=values), names)


def with_question(row: Row, names: Mapping[str, str]) -> Row:
    """Takes the question from a request's prompt, and the id from its `custom_id`."""
    values = dict(row.values)
    if names["id"] == "id" and values.get("custom_id") is not None:
        values["id"] = values["custom_id"]
    elif lookup(values, names["id"]) is None:
        values[names["id"]] = values.get("request_id")
    if names["question"] == "question" and "question" not in map(fold, values):
        prompt = next(filter(None, (lookup(values, name) for name in _PROMPTS)), None)
        if isinstance(prompt, list) and isinstance(prompt[0], dict):
            asked = [turn for turn in prompt if lookup(turn, "role") == "user"]
            prompt = _content(asked[-1].get("content"), row.origin) if asked else None
        if prompt or lookup(values, names["id"]) is not None:
            values["question"] = prompt or NO_TEXT
    return row._replace(values=values)


def _replies(values: Mapping[str, Any]) -> list[dict[str, Any]] | None:
    for name in _REPLIES:
        found = lookup(values, name)
        if isinstance(found, list) and found and all(_is_reply(each, name) for each in found):
            return found
    # A request of a batch job that failed.
    return [] if "custom_id" in values and {"response", "error"} <= values.keys() else None


def _is_reply(value: Any, name: str) -> bool:
    if not isinstance(value, dict):
        return False
    # A question's own choices may have a text too, but no place or end.
    telling = name != "choices" or not {"index", "finish_reason"}.isdisjoint(value)
    return "message" in value or ("text" in value and telling)


def _many_chains(replies: list[dict[str, Any]], origin: str) -> dict[str, Any]:
    def text(reply: dict[str, Any]) -> str:
        if not isinstance(message := reply.get("message"), dict):
            return as_text(reply.get("text"), "chains", origin)
        parts = message.get("reasoning_content") or message.get("reasoning"), message.get("content")
        thought, said = (_content(part, origin) for part in parts)
        return f"<think>\n{thought.strip()}\n</think>\n{said}" if thought else said

    return {
        "chains": [*map(text, replies)],
        "finish_reasons": [reply.get("finish_reason") for reply in replies],
        "logprobs": [*map(_logprobs, replies)],
    }


def _content(content: Any, origin: str) -> str:
    parts = lookup(content, "text") if isinstance(content, list) else [content]
    return "".join(as_text(part, "chains", origin) for part in parts)


def _logprobs(reply: Mapping[str, Any]) -> list[Any] | None:
    """Of the drawn tokens, from a chat, a plain completion or vLLM's own objects."""
    found, tokens = reply.get("logprobs"), reply.get("token_ids")
    if isinstance(found, dict):
        found = lookup(found, "content.logprob") or found.get("token_logprobs")
    elif (
        isinstance(found, list)
        and isinstance(tokens, list)
        and found
        and isinstance(found[0], dict)
    ):
        found = [
            lookup(place, f"{token}.logprob") for place, token in zip(found, tokens, strict=False)
        ]
    return (
        [each for each in found if isinstance(each, str | int | float)]
        if isinstance(found, list)
        else None
    )


def _text_columns(values: Mapping[str, Any], names: Mapping[str, str]) -> list[str]:
    present = {fold(name) for name in values} - {fold(names[f]) for f in ("question", "answer")}
    worked = [names["chain"]] * (fold(names["chain"]) in present or "." in names["chain"])
    drawn = [name for name in _TEXTS if fold(name) in present]
    return worked if names["chain"] != "chain" else drawn or worked


def _one_chain(text: Any, values: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    line = {
        names["chains"]: [text],
        "finish_reasons": [lookup(values, "finish_reason") or None],
        "logprobs": [_logprobs(values)],
        SINGLE: True,
    }
    # A drawn chain is no worked example, nor is its last line a gold answer.
    return line | ({names["chain"]: None} if lookup(values, names["chain"]) == text else {})


def _only(found: list[str], origin: str) -> str:
    if len(found) > 1:
        raise UserError(
            f"{origin}: either {found[0]!r} or {found[1]!r} could hold the chains. Name one with "
            "--config.data.columns.chains=NAME."
        )
    return found[0]
