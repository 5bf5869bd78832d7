"""Reads the pool of another run, whose workdir `data.chains` names."""

import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any

from etils import epath

from semicot_jax.data.formats import files
from semicot_jax.data.formats.chains_file import read_lines
from semicot_jax.data.formats.joining import Line
from semicot_jax.errors import UserError
from semicot_jax.records import EarlyStop, Sampled

_SHARDS_IN_MEMORY = 64


@dataclasses.dataclass(frozen=True)
class OtherWorkdir:
    """A workdir in which a run has gated a pool, and the contents of its `config.json`."""

    path: epath.Path
    record: Mapping[str, Any]

    @classmethod
    def find(cls, source: str) -> "OtherWorkdir | None":
        """Returns the workdir that a source names, or None if it names anything else."""
        if not source or source.startswith(("hf:", "tfds:")):
            return None
        record = _read_json((path := files.to_path(source)) / "config.json")
        if not {"format_version", "config"} <= record.keys():
            return None
        if not (path / "decisions.jsonl").exists():
            raise UserError(
                f"{source} is a workdir without decisions.jsonl, so no run has gated a pool there. "
                "Finish workflow=sample in it, or name a chains file."
            )
        return cls(path, record)

    @property
    def has_chains(self) -> bool:
        """Whether it sampled its pool. Of imported chains, it has only those that it kept."""
        return not self.record["config"]["data"]["chains"]

    @property
    def gate(self) -> Mapping[str, Any]:
        """The `gate` entry of its `results.json`, which is empty if its run has not finished."""
        return _read_json(self.path / "results.json").get("gate") or {}

    @functools.cached_property
    def _shard_of(self) -> dict[str | int, str]:
        """The file that has each question's longest line."""
        folder = self.path / "chains"
        if not (folder / "recipe.json").exists() and not any(folder.glob("*.jsonl")):
            # A sweep's trial shares its folder of chains with the others.
            raise UserError(
                f"{self.path} has no chains of its own. Name a folder of chains, or its kept "
                f"chains with --config.data.chains={self.path / 'selected.jsonl'}."
            )
        sizes = (
            (len(line.sampled.chains), shard, line.sampled.question.id)
            for shard in map(str, folder.glob("*.jsonl"))
            for line in read_lines(shard)
        )
        return {name: shard for _, shard, name in sorted(sizes, key=lambda each: each[:2])}

    def lines(self) -> Iterator[Line]:
        """Yields the questions that its last run gated, in order, with the chains that voted.

        Its store may hold more: the questions of an earlier pool, or the chains of a larger K.
        """

        @functools.lru_cache(_SHARDS_IN_MEMORY)
        def load(shard: str) -> dict[str | int, Line]:
            lines = sorted(read_lines(shard), key=lambda line: len(line.sampled.chains))
            return {line.sampled.question.id: line for line in lines}

        decisions = self.path / "decisions.jsonl"
        for number, text in enumerate(files.read_lines(decisions, "utf-8"), 1):
            try:
                row = json.loads(text)
                name, count = row["id"], len(row["answers"])
                line, stop = load(self._shard_of[name])[name], row.get("early_stop")
                chains = tuple(line.sampled.chains[index] for index in range(count))
                sampled = Sampled(line.sampled.question, chains, stop and EarlyStop(**stop))
            except (ValueError, LookupError, TypeError):
                raise UserError(
                    f"{decisions}, line {number}: it is damaged, or its chains are missing from "
                    "chains/. Repeat the command of that workdir, which repairs both."
                ) from None
            yield line._replace(sampled=sampled)


def _read_json(path: epath.Path) -> dict[str, Any]:
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}
