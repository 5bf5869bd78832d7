"""Reads the samples that lm-evaluation-harness logs with `--log_samples`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from semicot_jax.data.formats.columns import lookup
from semicot_jax.data.formats.files import Row
from semicot_jax.data.formats.joining import file_of
from semicot_jax.errors import UserError


def without_other_filters(rows: Iterable[Row]) -> Iterator[Row]:
    """Keeps one line for each document of a log, which repeats its responses for every filter."""
    first_filter: dict[int, Any] = {}
    for row in rows:
        if is_sample(values := row.values):
            file = file_of(row.origin)
            document = hash(repr((file, values["doc_id"], values.get("doc"), values["resps"])))
            name = values.get("filter") or row.number  # older logs do not name the filter
            if first_filter.setdefault(document, name) != name:
                continue
        yield row


def is_sample(values: Mapping[str, Any]) -> bool:
    """Returns whether a row is a line of such a log."""
    return "resps" in values and "doc_id" in values


def to_columns(row: Row, names: Mapping[str, str]) -> dict[str, Any]:
    """Returns a sample as the columns of a chains file, with its document's fields beside them."""
    values = row.values
    match values["resps"]:
        case [[*texts]] if not any(isinstance(text, list) for text in texts):
            pass
        case _:
            raise UserError(
                f"{row.origin}: 'resps' does not hold the texts generated for one prompt. Log a "
                "task whose output_type is generate_until, with repeats above 1."
            )
    document = values["doc"] if isinstance(values.get("doc"), dict) else {}
    is_live = isinstance(values.get("arguments"), list)  # as `simple_evaluate` returns them
    settings = lookup(values, "arguments.0.1" if is_live else "arguments.gen_args_0.arg_1")
    line = {**document, **values, "id": values["doc_id"], "sampling_params": settings}
    if "target" in values:
        line["answer"] = values["target"]
    if names["chains"] in ("chains", "resps"):
        line[names["chains"]] = texts
    return line
