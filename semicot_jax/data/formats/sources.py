"""Reads questions from a user's file, a Hugging Face dataset or a TFDS dataset."""

import glob
import logging
import os
from collections.abc import Iterator, Mapping

from semicot_jax.data.formats import csv_files, files, hub
from semicot_jax.data.formats.columns import lookup, resolve
from semicot_jax.data.formats.questions import parse_rows
from semicot_jax.errors import UserError
from semicot_jax.records import Question


def read_questions(
    source: str, columns: Mapping[str, str] = {}, encoding: str = "utf-8"
) -> list[Question]:
    """Returns the questions of a source, in its order.

    Args:
        source: A JSONL, JSON, CSV, TSV or Parquet file, `hf:NAME[:CONFIG][@SPLIT]`, or
            `tfds:NAME_OR_BUILT_FOLDER[@SPLIT]`.
        columns: The source's name for each field that it names differently, dotted if nested.
    """
    names = resolve(columns)
    rows = [
        row
        for row in read_rows(source, names["question"], encoding)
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


def file_rows(source: str, question_column: str, encoding: str = "utf-8") -> Iterator[files.Row]:
    """Yields the rows of all the files of a source, numbered on from one file to the next."""
    last = 0
    for path in _expand(source):
        before = last
        for row in read_rows(path, question_column, encoding):
            last = before + row.number
            yield row._replace(number=last)
    if not last:
        raise UserError(f"{source}: holds no questions.")


def read_rows(
    source: str, question_column: str = "question", encoding: str = "utf-8"
) -> Iterator[files.Row]:
    """Returns the rows of any source. `question_column` identifies the header of a CSV file."""
    if source.startswith("hf:"):
        return hub.hf_rows(source, lambda file: read_rows(file, question_column, encoding))
    if source.startswith("tfds:"):
        return hub.tfds_rows(source)
    path = files.to_path(source)
    match path.suffix.lower():
        case ".jsonl" | ".ndjson" | ".json":
            return files.json_rows(path, encoding)
        case ".csv" | ".tsv":
            return csv_files.table_rows(path, question_column, encoding)
        case ".parquet":
            return files.parquet_rows(path)
    raise UserError(
        f"{source!r} is not a .jsonl, .json, .csv, .tsv or .parquet file. Save it as one, or "
        "name a dataset as hf:NAME[:CONFIG][@SPLIT] or tfds:NAME[@SPLIT]."
    )


def _expand(source: str) -> list[str]:
    """Returns the files that a folder or a glob stands for, in order, or else the source itself."""
    if source.startswith(("hf:", "tfds:")):
        return [source]
    path = files.to_path(source)
    if source and path.is_dir():
        # Hidden files are an editor's or the system's: macOS puts ._NAME beside each file.
        found = [os.fspath(p) for p in path.iterdir() if p.suffix == ".jsonl" and p.name[0] != "."]
    elif path.exists() or not glob.has_magic(source):
        return [source]
    elif "://" in source:
        root = next(parent for parent in path.parents if not glob.has_magic(os.fspath(parent)))
        found = [os.fspath(p) for p in root.glob(os.fspath(path.relative_to(root)))]
    else:
        found = glob.glob(os.fspath(path), recursive=True)
    if not found:
        raise UserError(f"{source}: found no chains files (*.jsonl) there. Check the path.")
    return sorted(found)
