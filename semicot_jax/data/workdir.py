"""The workdir's files. Each appears whole or not at all."""

import contextlib
import dataclasses
import hashlib
import importlib.metadata
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from typing import IO, Any

from etils import epath

import semicot_jax
from semicot_jax.errors import UserError
from semicot_jax.settings import Settings

FORMAT_VERSION = 1
_OUTPUTS = ("results.json", "decisions.jsonl", "selected.jsonl", "chains", "checkpoints", "export")
_PACKAGES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "transformers", "math-verify")


def is_remote(path: epath.Path) -> bool:
    return "://" in os.fspath(path)


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@contextlib.contextmanager
def atomic(path: epath.Path, mode: str = "w") -> Iterator[IO[Any]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.parent / f".{path.name}.{uuid.uuid4().hex[:8]}.partial"
    try:
        with partial.open(mode) as file:
            yield file
            if not is_remote(path):
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def json_line(row: Mapping[str, Any]) -> str:
    return json.dumps(row, allow_nan=False) + "\n"


def write_json(path: epath.Path, value: Any) -> None:
    with atomic(path) as file:
        file.write(json.dumps(value, indent=2, allow_nan=False) + "\n")


def check_ours(workdir: epath.Path) -> None:
    """Refuses a folder in which a run would overwrite someone's files, or misread a newer run's."""
    record = workdir / "config.json"
    if workdir.exists() and not workdir.is_dir():
        raise UserError(f"--workdir {workdir} is a file. Name a folder.")
    if not record.exists():
        if taken := [name for name in _OUTPUTS if (workdir / name).exists()]:
            raise UserError(f"{workdir} holds a {taken[0]} that no run wrote. Use another workdir.")
        return
    try:
        version = int(json.loads(record.read_text())["format_version"])
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{record} was not written by a run. Use another workdir.") from None
    if version > FORMAT_VERSION:
        raise UserError(
            f"{workdir} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade semicot_jax."
        )


def write_config(workdir: epath.Path, settings: Settings, **provenance: Any) -> None:
    versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
    record = {
        "format_version": FORMAT_VERSION,
        "config": dataclasses.asdict(settings),
        "versions": {"semicot_jax": semicot_jax.__version__, **versions},
        **provenance,
    }
    write_json(workdir / "config.json", record)
