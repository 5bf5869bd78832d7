"""Reads questions from a user's file, a Hugging Face dataset or a TFDS dataset."""

import logging
from collections.abc import Iterator, Mapping

from semicot_jax.data.formats import csv_files, files, hub
from semicot_jax.data.formats.columns import lookup, resolve
from semicot_jax.data.formats.questions import parse_rows
from semicot_jax.errors import UserError
from semicot_jax.records import Question


def read_questions(source: str, columns: Mapping[str, str] = {}) -> list[Question]:
    """Returns the questions of a source, in its order.

    Args:
        source: A JSONL, JSON, CSV, TSV or Parquet file, `hf:NAME[:CONFIG][@SPLIT]`, or
            `tfds:NAME_OR_BUILT_FOLDER[@SPLIT]`.
        columns: The source's name for each field that it names differently, dotted if nested.
    """
    names = resolve(columns)
    rows = [
        row
        for row in read_rows(source, names["question"])
        if any(value not in (None, "") for value in row.values.values())
    ]
    if not rows:
        raise UserError(f"{source}: holds no questions.")
    questions: dict[str, Question] = {}
    for question, _ in parse_rows(lambda: rows, names):
        # 7 and "7" would be one id in any table or report.
        if (first := questions.setdefault(str(question.id), question)) is not question:
            raise UserError(
                f"{question.origin}: the id {question.id!r} is also that of {first.origin}. "
                "Give each question its own id, or none."
            )
    # This only warns, because one mapping serves all of a job's files, and the pool may lack these.
    for field in ("id", "answer", "chain"):
        if names[field] != field and all(lookup(r.values, names[field]) is None for r in rows):
            logging.warning("%s has no column %r (data.columns.%s).", source, names[field], field)
    return list(questions.values())


def read_rows(source: str, question_column: str = "question") -> Iterator[files.Row]:
    """Returns the rows of any source. `question_column` identifies the header of a CSV file."""
    if source.startswith("hf:"):
        return hub.hf_rows(source, lambda file: read_rows(file, question_column))
    if source.startswith("tfds:"):
        return hub.tfds_rows(source)
    path = files.to_path(source)
    match path.suffix.lower():
        case ".jsonl" | ".ndjson" | ".json":
            return files.json_rows(path)
        case ".csv" | ".tsv":
            return csv_files.table_rows(path, question_column)
        case ".parquet":
            return files.parquet_rows(path)
    raise UserError(
        f"{source!r} is not a .jsonl, .json, .csv, .tsv or .parquet file. Save it as one, or "
        "name a dataset as hf:NAME[:CONFIG][@SPLIT] or tfds:NAME[@SPLIT]."
    )
