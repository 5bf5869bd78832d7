"""Finds the chains in a line that another sampler saved, and returns it as a chains file's line."""

import re
from collections.abc import Mapping
from typing import Any

from semicot_jax.data.formats import harness_logs, literals, requests
from semicot_jax.data.formats.columns import fold, lookup
from semicot_jax.data.formats.files import Row
from semicot_jax.data.formats.replies import Reply, holds_replies, read_replies, sampled_logprobs
from semicot_jax.errors import UserError

# This key marks a line whose question may have more chains on other lines. Its value is the prompt,
# and only lines with the same value are joined.
SINGLE = "\0single"

_LISTS = ("responses", "completions", "generations", "outputs", "samples")
_TEXTS = ("response", "completion", "output", "generation", "generated_text", "text")
_USUAL = frozenset(map(fold, (*_LISTS, *_TEXTS)))
_REASONS = (
    "finish_reasons",
    "finish_reason",
    "meta_info.finish_reason.type",
    "stop_reason",
    "done_reason",
)
_WRITTEN_LIST = re.compile(r"""\s*\[\s*["'].*["']\s*\]\s*""", re.DOTALL)


def to_chains_line(row: Row, names: Mapping[str, str]) -> Row:
    """Returns a row with the columns of a chains file. A row in no known form is left as it is.

    `names` maps each field to its column, as `columns.resolve` does.
    """
    if harness_logs.is_sample(row.values):
        return _from_harness(row, names)
    values, column = dict(row.values), names["chains"]
    is_named = column != "chains" or "chains" in map(fold, values)
    replies = _named_replies(row, column) if is_named else _any_replies(row)
    if replies is not None:
        values = _with_replies(row, column, replies)
    elif is_named:
        if column == "chains" and isinstance(lookup(values, column), list):
            return requests.with_question(row, names, own=True)
        if fold(column.partition(".")[0]) not in map(fold, values):
            return row
        values |= _from_column(column, row, names)
    elif _failed(values, found := _text_columns(values, names)):
        values = _with_replies(row, column, [])
    elif found:
        values |= _from_column(_only(found, row.origin), row, names)
    else:
        return row
    # A reply of SGLang's has no id by which `data.questions` could supply its question.
    is_response = replies is not None and "meta_info" not in values
    optional = is_response or requests.batch_id(values) is not None or bool(values.get("error"))
    return requests.with_question(row._replace(values=values), names, optional=optional)


def has_sampled_chains(row: Row) -> bool:
    """Returns whether a row has a response, or a column in which samplers save their chains."""
    is_usual = not _USUAL.isdisjoint(map(fold, row.values))
    return is_usual or harness_logs.is_sample(row.values) or _any_replies(row) is not None


def _from_harness(row: Row, names: Mapping[str, str]) -> Row:
    values = harness_logs.to_columns(row, names)
    if isinstance(texts := lookup(values, names["chains"]), list) and len(texts) == 1:
        values[SINGLE] = "harness"  # the logs of several runs each have a chain for the document
    return row._replace(values=values)


def _named_replies(row: Row, column: str) -> list[Reply] | None:
    """Returns the replies of the responses in a column, or of those whose `text` it names."""
    parent, _, field = column.rpartition(".")
    if (
        parent
        and field == "text"
        and (found := read_replies(lookup(row.values, parent), row.origin))
    ):
        return found
    return read_replies(lookup(row.values, column), row.origin)


def _any_replies(row: Row) -> list[Reply] | None:
    """Returns the replies of a row that is a response, or that has some in a usual column."""
    inner = (value for name, value in row.values.items() if fold(name) in _USUAL)
    found = (read_replies(value, row.origin) for value in (dict(row.values), *inner))
    return next((replies for replies in found if replies is not None), None)


def _with_replies(row: Row, column: str, replies: list[Reply]) -> dict[str, Any]:
    """Returns a row's values, with the columns of a chains file for its replies."""
    values = dict(row.values)
    for name in ("choices", "candidates"):  # these would pass for a question's options
        if name in values and holds_replies(name, values[name]):
            del values[name]
    if len(replies) < 2:
        values[SINGLE] = requests.whole_prompt(values)
    return values | {
        column: [reply.text for reply in replies],
        "finish_reasons": [reply.finish_reason for reply in replies],
        "logprobs": [reply.logprobs for reply in replies],
    }


def _failed(values: Mapping[str, Any], columns: list[str]) -> bool:
    """Returns whether the row reports an error and has no text in any of `columns`."""
    errors = [lookup(values, f"{at}error") for at in ("", "response.", "response.body.")]
    if "request" in values or "key" in values:  # Gemini's batch jobs
        errors.append(not values.get("response") and values.get("status"))
    return any(errors) and not any(lookup(values, column) for column in columns)


def _text_columns(values: Mapping[str, Any], names: Mapping[str, str]) -> list[str]:
    """Returns the row's columns that may hold its chains, judging by their names."""

    def holds_text(name: str) -> bool:
        is_present = fold(name.partition(".")[0]) in present
        return is_present and not isinstance(lookup(values, name), dict)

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
    line |= {names["chains"]: [texts], "finish_reasons": [reasons]}
    return line | {"logprobs": [sampled_logprobs(values)], SINGLE: requests.whole_prompt(values)}


def _parsed(cell: str, column: str, origin: str) -> Any:
    if (texts := literals.parse(cell)) is None:
        raise UserError(
            f"{origin}: {column!r} holds a list written as text, but not as JSON or Python writes "
            "one. Save the file as JSONL, or with one chain per row."
        )
    return texts


def _only(found: list[str], origin: str) -> str:
    if len(found) > 1:
        raise UserError(
            f"{origin}: either {found[0]!r} or {found[1]!r} could hold the chains. Name one with "
            "--config.data.columns.chains=NAME."
        )
    return found[0]
