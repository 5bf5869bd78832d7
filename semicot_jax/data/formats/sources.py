"""Reads questions from a user's files, a Hugging Face dataset or a TFDS dataset."""

import glob
import logging
import re
from collections.abc import Iterator, Mapping, Sequence

from semicot_jax.data.formats import files, folders, hub
from semicot_jax.data.formats.columns import lookup, resolve
from semicot_jax.data.formats.csv_files import csv_rows
from semicot_jax.data.formats.json_files import json_rows
from semicot_jax.data.formats.parquet_files import parquet_rows
from semicot_jax.data.formats.questions import parse_rows
from semicot_jax.data.formats.workbooks import workbook_rows
from semicot_jax.errors import UserError
from semicot_jax.records import Question

_SPLIT = re.compile(r"(?<![a-z])(train|validation|valid|val|dev|test)(?![a-z])")


def read_questions(
    source: str,
    columns: Mapping[str, str] = {},
    encoding: str = "utf-8",
    may_lack: Sequence[str] = (),
) -> list[Question]:
    """Returns the questions of a source, in its order.

    Args:
        source: A JSONL, JSON, CSV, TSV, Parquet or Excel file, a folder or a glob of such files,
            `hf:NAME[:CONFIG][@SPLIT]`, or `tfds:NAME_OR_BUILT_FOLDER[@SPLIT]`.
        columns: The source's name for each field that it names differently, dotted if nested.
        encoding: The encoding of the text files.
        may_lack: The fields whose columns the source may lack without a warning.
    """
    names = resolve(columns)
    rows = list(_question_rows(source, names, encoding))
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
    # This only warns, because one mapping serves all of a job's files.
    for field in (each for each in ("id", "answer", "chain") if each not in may_lack):
        if names[field] != field and all(lookup(r.values, names[field]) is None for r in rows):
            logging.warning("%s has no column %r (data.columns.%s).", source, names[field], field)
    return list(questions.values())


def file_rows(source: str, question_column: str, encoding: str = "utf-8") -> Iterator[files.Row]:
    """Yields the rows of all the files of a source, numbered on from one file to the next."""
    last = 0
    for path in (folders.data_files(source, question_column, encoding) or {"": source}).values():
        before = last
        for row in read_rows(path, question_column, encoding):
            last = before + row.number
            yield row._replace(number=last)
    if not last:
        raise UserError(f"{source}: holds no questions.")


def read_rows(
    source: str, question_column: str = "question", encoding: str = "utf-8"
) -> Iterator[files.Row]:
    """Returns the rows of one file or dataset. `question_column` identifies a table's header."""
    if source.startswith("hf:"):
        return hub.hf_rows(source, lambda file: read_rows(file, question_column, encoding))
    if source.startswith("tfds:"):
        return hub.tfds_rows(source)
    path = files.to_path(source)
    match files.split_format(path)[1]:
        case ".jsonl" | ".ndjson" | ".json":
            return json_rows(path, question_column, encoding)
        case ".csv" | ".tsv":
            return csv_rows(path, question_column, encoding)
        case ".parquet":
            return parquet_rows(path)
        case ".xlsx":
            return workbook_rows(path, question_column)
        case "" if not path.exists():
            raise UserError(f"{source}: no such file or folder. Check the path.")
    raise UserError(
        f"{source!r} is not a .jsonl, .json, .csv, .tsv, .parquet or .xlsx file, or a folder. Save "
        "it as one, or name a dataset as hf:NAME[:CONFIG][@SPLIT] or tfds:NAME[@SPLIT]."
    )


def _question_rows(source: str, names: Mapping[str, str], encoding: str) -> Iterator[files.Row]:
    """Yields a source's rows that are not blank.

    A shard's row without an id gets one like "part-3.jsonl:12", which other shards do not affect.
    """
    shards = folders.data_files(source, names["question"], encoding) or {"": source}
    splits = {found[0]: name for name in shards if (found := _SPLIT.search(name.lower()))}
    if len(splits) > 1 and not glob.has_magic(source):
        pattern = re.sub(r"\d+", "*", next(iter(splits.values())))
        raise UserError(
            f"{source}: holds several splits, such as {' and '.join(splits.values())}. Name one "
            f"with a glob, as in '{source.rstrip('/')}/{pattern}'."
        )
    for name, path in shards.items():
        for row in read_rows(path, names["question"], encoding):
            if all(value in (None, "") for value in row.values.values()):
                continue
            if name and lookup(row.values, names["id"]) in (None, ""):
                row = row._replace(values={**row.values, names["id"]: f"{name}:{row.number}"})
            yield row
