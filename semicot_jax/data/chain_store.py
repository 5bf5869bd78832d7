"""Stored chains: a folder of shards, and the recipe by which all of them were drawn."""

import collections
import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from etils import epath

from semicot_jax.data import workdir
from semicot_jax.data.chains_file import read_chains, to_row
from semicot_jax.errors import UserError
from semicot_jax.records import Question, Sampled

Id = str | int

_WINDOW = 256  # questions whose chains are in memory at once


def content(question: Question) -> tuple[Id, str, tuple[str, ...]]:
    """What must be equal for stored chains to be this question's."""
    return question.id, question.text, question.choices


@dataclasses.dataclass
class Index:
    """Where the questions' chains are. It holds none of them."""

    shard: dict[Id, str] = dataclasses.field(default_factory=dict)
    complete: set[Id] = dataclasses.field(default_factory=set)
    superseded: dict[str, set[Id]] = dataclasses.field(default_factory=dict)  # by a longer line


@dataclasses.dataclass(frozen=True)
class ChainStore:
    folder: epath.Path
    recipe: Mapping[str, Any]  # all that shapes a chain, apart from its question
    num_chains: int

    @classmethod
    def of_pool(cls, root: epath.Path, recipe: Mapping[str, Any], num_chains: int) -> "ChainStore":
        """The teacher's chains for the pool. A workdir has one set, which it never mixes."""
        return cls(root / "chains", recipe, num_chains)

    @classmethod
    def named(
        cls, root: epath.Path, name: str, recipe: Mapping[str, Any], num_chains: int
    ) -> "ChainStore":
        """Chains that follow from other choices, as an arm's do: a folder per recipe, for any K.

        A folder is known by its `recipe.json`. Its name only has to be new.
        """
        folder = root / "chains" / f"{name}-{workdir.fingerprint(recipe)}"
        if not folder.exists():
            wanted = json.loads(json.dumps(recipe))
            stored = sorted(root.glob(f"chains/{name}-*/recipe.json"))
            folder = next((p.parent for p in stored if json.loads(p.read_text()) == wanted), folder)
        return cls(folder, recipe, num_chains)

    def index(self, questions: Sequence[Question], complete: Callable[[Sampled], bool]) -> Index:
        """`complete` says whether a question's stored chains are all that it needs."""
        shards = sorted(map(str, self.folder.glob("*.jsonl")))
        if shards:
            self._check_recipe()
        wanted, index = {question.id: question for question in questions}, Index()
        counts: collections.Counter[Id] = collections.Counter()
        for shard, stored in ((path, line) for path in shards for line in read_chains(path)):
            if (question := wanted.get(name := stored.question.id)) is None:
                continue
            if content(question) != content(stored.question):
                raise UserError(
                    f"{stored.question.origin} holds chains for another question with the id "
                    f"{name!r}: the data has changed. Use another workdir."
                )
            longer = len(stored.chains) > counts[name]
            if index.shard.get(name, shard) != shard:
                index.superseded.setdefault(index.shard[name] if longer else shard, set()).add(name)
            if longer:
                index.shard[name], counts[name] = shard, len(stored.chains)
                if complete(Sampled(question, stored.chains[: self.num_chains])):
                    index.complete.add(name)
        return index

    def read(self, questions: Sequence[Question], index: Index) -> Iterator[Sampled]:
        """Each question, in order, with the first `num_chains` of the chains that it has."""
        for start in range(0, len(questions), _WINDOW):
            window = questions[start : start + _WINDOW]
            shard_of = {q.id: index.shard[q.id] for q in window if q.id in index.shard}
            found = {
                line.question.id: line.chains[: self.num_chains]
                for shard in set(shard_of.values())
                for line in sorted(read_chains(shard), key=lambda line: len(line.chains))
                if shard_of.get(line.question.id) == shard
            }
            yield from (Sampled(question, found.get(question.id, ())) for question in window)

    def write_recipe(self) -> None:
        workdir.write_json(self.folder / "recipe.json", self.recipe)

    def write(self, batch: Sequence[Sampled]) -> None:
        name = workdir.fingerprint([(s.question.id, len(s.chains)) for s in batch])
        self._write(self.folder / f"{name}.jsonl", batch)

    def drop_superseded(self, index: Index) -> None:
        """After a top-up, so that the folder has one line per question, as `select` expects."""
        for shard, names in index.superseded.items():
            if kept := [line for line in read_chains(shard) if line.question.id not in names]:
                self._write(epath.Path(shard), kept)
            else:
                epath.Path(shard).unlink()

    def _write(self, path: epath.Path, lines: Sequence[Sampled]) -> None:
        with workdir.atomic(path) as file:
            file.write("".join(workdir.json_line(to_row(sampled)) for sampled in lines))

    def _check_recipe(self) -> None:
        path = self.folder / "recipe.json"
        stored = json.loads(path.read_text()) if path.exists() else {}
        for name, value in json.loads(json.dumps(self.recipe)).items():
            if stored.get(name) != value:
                change = f" ({stored.get(name)}, now {value})" if len(str(value)) < 50 else ""
                raise UserError(
                    f"The chains in {self.folder} were drawn with another {name}{change}. Use "
                    "another workdir, or restore that setting; nothing was changed."
                )
