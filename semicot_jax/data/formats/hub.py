"""Reads the rows of a dataset with Hugging Face `datasets` or tensorflow-datasets."""

import contextlib
import importlib
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from semicot_jax.data.formats.files import Row, split_format, to_path
from semicot_jax.data.formats.questions import Label
from semicot_jax.errors import UserError


def hf_rows(source: str, read_file: Callable[[str], Iterator[Row]]) -> Iterator[Row]:
    """Yields the rows of `hf:NAME[:CONFIG][@SPLIT]`, where NAME is on the hub or a local folder.

    `read_file` reads the files of a local folder that holds plain CSV or JSON.
    """
    datasets = _library("datasets", source)
    name, _, split = source.removeprefix("hf:").partition("@")
    name, _, config = os.path.expanduser(name).partition(":")
    is_local = os.path.isdir(name)
    if not is_local and name.startswith(("/", ".")):
        raise UserError(f"{source}: no such folder. For a single file, leave out 'hf:'.")
    with _reported(source), _offline(datasets.config) if is_local else contextlib.nullcontext():
        if any(os.path.isfile(f"{name}/{file}") for file in ("state.json", "dataset_dict.json")):
            data = datasets.load_from_disk(name)
        elif is_local and (paths := _text_files(datasets, name, config)) and "[" not in split:
            # `datasets` would guess these files' types, and turn the answer 007 into 7.
            rows = (row for p in paths[_choose_split(split, paths, source)] for row in read_file(p))
            yield from (row._replace(number=number) for number, row in enumerate(rows, 1))
            return
        else:
            data = datasets.load_dataset(name, config or None, split=split or None)
        if isinstance(data, Mapping):
            data = data[_choose_split(split, data, source)]
        for number, values in enumerate(data, 1):
            yield Row(number, f"{source}, row {number}", _plain(values, data.features))


def tfds_rows(source: str) -> Iterator[Row]:
    """Yields the rows of `tfds:NAME[@SPLIT]`. NAME is in the catalog or is a built folder."""
    name, _, split = source.removeprefix("tfds:").partition("@")
    is_folder = name.startswith(("/", ".", "~")) or "://" in name or os.path.isdir(name)
    if is_folder and not (to_path(name) / "dataset_info.json").exists():
        raise UserError(
            f"{source}: found no dataset_info.json. Name the folder of one built version, "
            "such as tensorflow_datasets/gsm8k/1.0.0."
        )
    tfds = _library("tensorflow_datasets", source)
    with _reported(source):
        if is_folder:  # the builder is made from the folder's files, so TFDS asks no server
            builder = tfds.builder_from_directory(to_path(name))
        else:
            builder = tfds.builder(name)
            if not builder.is_prepared():
                # The default format, TFRecord, cannot be read without TensorFlow.
                builder.download_and_prepare(file_format="array_record")
        split = split or _choose_split("", builder.info.splits, source)
        if builder.info.file_format in tfds.core.FileFormat.with_random_access():
            data = builder.as_data_source(split=split)
        else:
            _library("tensorflow", f"{source} is stored as TFRecord, which")
            data = tfds.as_numpy(builder.as_dataset(split=split, shuffle_files=False))
        for number, values in enumerate(data, 1):
            yield Row(number, f"{source}, row {number}", _plain(values, builder.info.features))


def _text_files(datasets: Any, folder: str, config: str) -> Mapping[str, list[str]]:
    """Returns a folder's files by split, if they are plain text without declared types."""
    builder = datasets.load_dataset_builder(folder, config or None)
    paths = {str(split): list(files) for split, files in builder.config.data_files.items()}
    suffixes = {split_format(to_path(path))[1] for files in paths.values() for path in files}
    is_untyped = not builder.info.features and suffixes <= {".csv", ".tsv", ".json", ".jsonl"}
    return paths if is_untyped else {}


def _plain(value: Any, feature: Any) -> Any:
    """Converts a decoded example to Python values, and attaches their names to class labels."""
    if isinstance(value, Mapping):
        known = feature.keys() if hasattr(feature, "keys") else ()
        return {k: _plain(v, feature[k] if k in known else None) for k, v in value.items()}
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim):
        return [_plain(item, getattr(feature, "feature", None)) for item in value]
    if isinstance(value, int | np.integer) and hasattr(feature, "int2str"):
        return Label(int(value), tuple(feature.names))
    if isinstance(value, float | np.floating) and "float32" in str(feature):
        return float(str(np.float32(value)))  # 0.1, not 0.10000000149
    return value.item() if isinstance(value, np.generic | np.ndarray) else value


def _choose_split(split: str, available: Collection[str], source: str) -> str:
    split = split or (next(iter(available)) if len(available) == 1 else "train")
    if split not in available:
        raise UserError(
            f"{source}: no split {split!r}. End it with @ and one of {list(available)}."
        )
    return split


def _library(module: str, source: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.replace("_", "-")
        raise UserError(f"{source} needs a package: pip install {package} ({error})") from error


@contextlib.contextmanager
def _reported(source: str) -> Iterator[None]:
    """Turns any error into a `UserError`, as both libraries raise many unrelated types."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = str(error.__cause__ or error).strip()[:500]
        raise UserError(
            f"{source} could not be loaded: {cause}\nCheck its name, config and split, and the "
            "network; or save it as a file and give that path."
        ) from error


@contextlib.contextmanager
def _offline(config: Any) -> Iterator[None]:
    """Keeps `datasets` offline, because it reports even a local load to its download counter."""
    before, config.HF_HUB_OFFLINE = config.HF_HUB_OFFLINE, True
    try:
        yield
    finally:
        config.HF_HUB_OFFLINE = before
