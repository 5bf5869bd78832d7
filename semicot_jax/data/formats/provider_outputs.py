"""Converts provider output, such as that of OpenAI's API or vLLM, to the lines of a chains file."""

import re
from collections.abc import Mapping
from typing import Any

from semicot_jax.data.formats.columns import as_text, fold, lookup
from semicot_jax.data.formats.files import JSON, Row
from semicot_jax.errors import UserError

# This key marks a line whose question may have more chains on other lines. Its value is the prompt,
# and only lines with the same value are joined.
SINGLE = "\0single"
NO_TEXT = "\1"  # this stands in for the text of a question that the line does not state

_REPLIES = ("response.body.choices", "response.choices", "body.choices", "choices", "outputs")
_LISTS = ("responses", "completions", "generations", "outputs", "samples")
_TEXTS = ("response", "completion", "output", "generation", "generated_text", "text")
_PROMPTS = (
    *(
        f"{at}{key}"
        for at in ("", "body.", "request.", "request.body.")
        for key in ("prompt", "messages")
    ),
    "body.input",
)
_REASONS = ("finish_reasons", "finish_reason", "meta_info.finish_reason.type", "stop_reason")
_WRITTEN_LIST = re.compile(r"""\s*\[\s*["'].*["']\s*\]\s*""", re.DOTALL)


def to_chains_line(row: Row, names: Mapping[str, str]) -> Row:
    """Returns a row with the columns of a chains file. A row in no known form is left as it is.

    `names` maps each field to its column, as `columns.resolve` does.
    """
    values, column, replies = dict(row.values), names["chains"], None
    if isinstance(lookup(values, column), list) and column == "chains":
        return with_question(row, names, own=True)
    if column != "chains" or "chains" in map(fold, values):
        if fold(column.partition(".")[0]) not in map(fold, values):
            return row
    elif (replies := _replies(values)) is not None:
        values |= _from_replies(replies, row.origin)
        if replies is values.get("choices"):
            del values["choices"]
        if len(replies) < 2:
            values[SINGLE] = repr(_prompt(values))
    elif _failed(values, found := _text_columns(values, names)):
        values |= {"chains": [], SINGLE: repr(_prompt(values))}
    elif found:
        column = _only(found, row.origin)
    else:
        return row
    if replies is None and SINGLE not in values:
        values |= _from_column(column, row, names)
    return with_question(
        row._replace(values=values), names, optional="custom_id" in values or bool(replies)
    )


def with_question(
    row: Row, names: Mapping[str, str], own: bool = False, optional: bool = False
) -> Row:
    """Fills in a row's question from its request's prompt, and its id from its `custom_id`.

    Args:
        row: A line of provider output, or a request of a batch job.
        names: The column of each field.
        own: Whether the row is already in this package's format, and so keeps its id.
        optional: Whether a row without a prompt is allowed. Its question becomes `NO_TEXT`.
    """
    values, found = dict(row.values), lookup(row.values, names["id"])
    if not own and (found is None or (names["id"] == "id" and "custom_id" in values)):
        values[names["id"]] = values.get("custom_id", values.get("request_id"))
    if names["question"] == "question" and "question" not in map(fold, values):
        prompt = _prompt(values)
        if isinstance(prompt, list) and isinstance(prompt[0], dict):
            asked = [turn for turn in prompt if lookup(turn, "role") == "user"]
            prompt = _content(asked[-1].get("content"), row.origin) if asked else None
        if prompt or optional:
            values["question"] = prompt or NO_TEXT
    return row._replace(values=values)


def _prompt(values: Mapping[str, Any]) -> Any:
    return next(filter(None, (lookup(values, name) for name in _PROMPTS)), None)


def _failed(values: Mapping[str, Any], columns: list[str]) -> bool:
    """Returns whether the row reports an error and has no text in any of `columns`."""
    errors = (lookup(values, f"{at}error") for at in ("", "response.", "response.body."))
    return any(errors) and not any(lookup(values, column) for column in columns)


def _replies(values: Mapping[str, Any]) -> list[dict[str, Any]] | None:
    """Returns the row's list of reply objects, such as OpenAI's `choices`, if it has one."""
    for name in _REPLIES:
        found = lookup(values, name)
        if isinstance(found, list) and found and all(_is_reply(each, name) for each in found):
            return found
    if isinstance(items := lookup(values, "response.body.output"), list):  # OpenAI's Responses API
        parts = [part for item in items for part in lookup(item, "content") or ()]
        whole = lookup(values, "response.body.status") == "completed"
        return [{"message": {"content": parts}, "finish_reason": "stop" if whole else "length"}]
    return None


def _is_reply(value: Any, name: str) -> bool:
    if not isinstance(value, dict):
        return False
    # A question's own choices may have a text too, but no index or finish reason.
    is_distinct = name != "choices" or not {"index", "finish_reason"}.isdisjoint(value)
    return "message" in value or ("text" in value and is_distinct)


def _from_replies(replies: list[dict[str, Any]], origin: str) -> dict[str, Any]:
    """Returns the columns of a chains file for reply objects. Reasoning goes in `<think>` tags."""

    def text(reply: dict[str, Any]) -> str:
        if not isinstance(message := reply.get("message"), dict):
            return as_text(reply.get("text"), "chains", origin)
        parts = message.get("reasoning_content") or message.get("reasoning"), message.get("content")
        thought, content = (_content(part, origin) for part in parts)
        return f"<think>\n{thought.strip()}\n</think>\n{content}" if thought else content

    return {
        "chains": [*map(text, replies)],
        "finish_reasons": [reply.get("finish_reason") for reply in replies],
        "logprobs": [*map(_logprobs, replies)],
    }


def _content(content: Any, origin: str) -> str:
    parts = lookup(content, "text") if isinstance(content, list) else [content]
    return "".join(as_text(part, "chains", origin) for part in parts)


def _logprobs(reply: Mapping[str, Any]) -> list[Any] | None:
    """Returns the sampled tokens' log-probabilities, from a chat, a completion or a vLLM object."""
    found, tokens = reply.get("logprobs"), reply.get("token_ids")
    if isinstance(found, dict):
        found = lookup(found, "content.logprob") or found.get("token_logprobs")
    if not isinstance(found, list):
        return None
    if isinstance(tokens, list) and any(isinstance(place, dict) for place in found):
        found = [lookup(at, f"{token}.logprob") for at, token in zip(found, tokens, strict=False)]
    return [each for each in found if isinstance(each, str | int | float)]


def _text_columns(values: Mapping[str, Any], names: Mapping[str, str]) -> list[str]:
    """Returns the row's columns that may hold its chains, judging by their names."""

    def holds_text(name: str) -> bool:
        nested = isinstance(lookup(values, name), dict)
        return fold(name.partition(".")[0]) in present and not nested

    present = {fold(name) for name in values} - {fold(names[f]) for f in ("question", "answer")}
    sampled = [*filter(holds_text, _LISTS)] or [*filter(holds_text, _TEXTS)]
    worked = [*filter(holds_text, [names["chain"]])]
    return worked if names["chain"] != "chain" else sampled or worked


def _from_column(column: str, row: Row, names: Mapping[str, str]) -> dict[str, Any]:
    """Returns the columns of a chains file for a column that holds one chain or a list of them."""
    values, texts = row.values, lookup(row.values, column)
    if isinstance(texts, str) and _WRITTEN_LIST.fullmatch(texts):
        texts = _parsed(texts, column, row.origin)
    if column == "chains" and not isinstance(texts, list):
        return {}
    beside = f"{column.rpartition('.')[0]}.finish_reason"
    reasons = next(filter(None, (lookup(values, name) for name in (beside, *_REASONS))), None)
    # A sampled chain is not a worked example, and its last line is not a gold answer.
    line: dict[str, Any] = {column: None} if column == names["chain"] else {}
    if isinstance(texts, list):
        return line | {names["chains"]: texts, "finish_reasons": reasons}
    line |= {names["chains"]: [texts], "finish_reasons": [reasons], "logprobs": [_logprobs(values)]}
    return line | {SINGLE: repr(_prompt(values))}


def _parsed(cell: str, column: str, origin: str) -> Any:
    try:
        return JSON.decode(cell)
    except (ValueError, RecursionError):
        raise UserError(
            f"{origin}: {column!r} holds a list written as text, but not as JSON. Save the file as "
            "JSONL, or with one chain per row."
        ) from None


def _only(found: list[str], origin: str) -> str:
    if len(found) > 1:
        raise UserError(
            f"{origin}: either {found[0]!r} or {found[1]!r} could hold the chains. Name one with "
            "--config.data.columns.chains=NAME."
        )
    return found[0]
