"""Lists the data files of a folder or a glob. No other file is left out without a word."""

import functools
import glob
import itertools
import logging
import os
import re
from collections.abc import Iterable

from etils import epath

from semicot_jax.data.formats import files, json_files
from semicot_jax.errors import UserError

FORMATS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".xlsx")

_LINES_OF_HEAD = 1000  # a table's header, or the keys of a first row in JSON, lie within these
# A workdir's store of chains has this file. Its subfolders are stores of other chains.
_RECIPE = "recipe.json"
# These are the files of editors, operating systems, Spark, the hub and this package.
_NOT_DATA = re.compile(
    r"\..*|~\$.*|_[^.]*|thumbs\.db|desktop\.ini|(readme|licen[cs]e)(\.(txt|rst))?|.*\.md"
    rf"|dataset_infos?\.json|{re.escape(_RECIPE)}",
    re.IGNORECASE,
)
_OTHER_DATA = re.compile(
    r"\.(xls[bm]?|ods|arrow|feather|orc|avro|pkl|pickle|pq|jsonlines|tfrecord.*"
    r"|zip|tar|tgz|7z|xz|lz4|gz|zstd?|bz2)$",
    re.IGNORECASE,
)


def data_files(source: str, question_column: str, encoding: str) -> dict[str, str] | None:
    """Returns the data files of a folder or a glob in order, or None for any other source.

    Each file's path is keyed by its name within the folder, or below the glob's fixed part.
    """
    if not source or source.startswith(("hf:", "tfds:")):
        return None
    root = path = files.to_path(source)
    if path.is_dir():
        found = _in_folder(path)
    elif not glob.has_magic(source) or path.exists():
        return None
    else:
        root = next(parent for parent in path.parents if not glob.has_magic(os.fspath(parent)))
        if "://" in source:
            found = list(root.glob(os.fspath(path.relative_to(root))))
        else:
            found = [*map(epath.Path, glob.glob(os.fspath(path), recursive=True))]
        opened = {parent for each in found for parent in each.parents}  # as by **
        found = [each for each in found if each not in opened and not _is_store(each)]
    found = sorted((each for each in found if not _NOT_DATA.fullmatch(each.name)), key=os.fspath)
    kept = [each for each in found if _holds_rows(each, question_column, encoding)]
    if not kept:
        raise UserError(
            f"{source}: found no data files ({', '.join(FORMATS)}) there. Check the path."
        )
    kept = _without_reports(kept, question_column, encoding)
    _refuse_copies(kept)
    if left_out := sorted(each.name for each in {*found} - {*kept}):
        _warn_once(f"{source}: left out {left_out[:10]}, which are not data files.")
    return {os.fspath(each.relative_to(root)): os.fspath(each) for each in kept}


def _in_folder(folder: epath.Path) -> list[epath.Path]:
    """Returns a folder's entries. Its subfolders are opened only if it has no data files itself."""
    try:
        entries = [each for each in folder.iterdir() if not each.name.startswith(".")]
    except OSError as error:
        raise UserError(f"{folder}: cannot be listed ({error.strerror or error}).") from error
    if any(each.name == _RECIPE for each in entries):
        return [each for each in entries if _is_readable(each) or not each.is_dir()]
    if any(_is_readable(each) and not _NOT_DATA.fullmatch(each.name) for each in entries):
        return entries
    inside = (
        _in_folder(each) if each.is_dir() and not _is_store(each) else [each] for each in entries
    )
    return [path for paths in inside for path in paths]


def _is_store(path: epath.Path) -> bool:
    return not _is_readable(path) and (path / _RECIPE).exists()


def _is_readable(path: epath.Path) -> bool:
    return files.split_format(path)[1] in FORMATS


def _holds_rows(path: epath.Path, question_column: str, encoding: str) -> bool:
    """Returns whether to read a file, or raises a `UserError` if it is data in another format."""
    if (suffix := files.split_format(path)[1]) == ".json":
        return not json_files.is_metadata(path, question_column, encoding)
    if not _is_readable(path) and _OTHER_DATA.search(path.name) and suffix != ".log":
        raise UserError(
            f"{path}: this format cannot be read. Save it as one of {', '.join(FORMATS)}, move it "
            "away, or name the other files with a glob such as 'FOLDER/*.jsonl'."
        )
    return _is_readable(path)


def _without_reports(paths: list[epath.Path], column: str, encoding: str) -> list[epath.Path]:
    """Leaves out files such as a summary.csv beside JSONL shards.

    Such a file names no id or other field of a row, and neither does any other file of its
    format. A shard that lacks its header therefore still stops the run.
    """

    def may_hold_rows(path: epath.Path) -> bool:
        if files.split_format(path)[1] not in (".csv", ".tsv", ".json"):
            return True
        head = itertools.islice(files.read_lines(path, encoding), _LINES_OF_HEAD)
        words = re.split(r'[,;|\t\n"]', "".join(head))
        return "id" in words or json_files.names_fields(words, column)

    formats: set[str] = set()
    for path in paths:
        if (suffix := files.split_format(path)[1]) not in formats and may_hold_rows(path):
            formats.add(suffix)
    return [path for path in paths if files.split_format(path)[1] in formats] or paths


def _refuse_copies(paths: Iterable[epath.Path]) -> None:
    first: dict[str, epath.Path] = {}
    for path in paths:
        if (other := first.setdefault(files.split_format(path)[0], path)) is not path:
            raise UserError(
                f"{path} may be a copy of {other.name}, and its rows would count twice. Name one "
                "format with a glob such as 'FOLDER/*.jsonl', or rename the file if it is no copy."
            )


@functools.cache  # a source is listed again for each pass over it
def _warn_once(message: str) -> None:
    logging.warning("%s", message)
