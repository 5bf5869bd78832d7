"""Stored chains: a folder of shards, and the recipe by which all of them were drawn."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath

from semicot_jax.data import workdir
from semicot_jax.data.chains_file import read_chains, to_row
from semicot_jax.errors import UserError
from semicot_jax.records import Chain, Question, Sampled

_ELSEWHERE = "Use another workdir, or restore that setting; nothing was changed."


def content(question: Question) -> tuple[str | int, str, tuple[str, ...]]:
    """What must be equal for stored chains to be this question's."""
    return question.id, question.text, question.choices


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
        """Chains that follow from other choices, as an arm's do: a folder per recipe."""
        folder = root / "chains" / f"{name}-{workdir.fingerprint([recipe, num_chains])}"
        return cls(folder, recipe, num_chains)

    def read(self, questions: Sequence[Question]) -> dict[str | int, tuple[Chain, ...]]:
        """The first `num_chains` stored chains of those of `questions` that have any, by id."""
        shards = sorted(self.folder.glob("*.jsonl"))
        if shards:
            self._check_recipe()
        wanted = {question.id: question for question in questions}
        found = {}
        for stored in (line for shard in shards for line in read_chains(str(shard))):
            question = wanted.get(stored.question.id)
            if question is None:
                continue
            if content(question) != content(stored.question):
                raise UserError(
                    f"{stored.question.origin} holds chains for another question with the id "
                    f"{question.id!r}: the data has changed. Use another workdir."
                )
            if len(stored.chains) < self.num_chains:
                raise UserError(
                    f"{self.folder} holds {len(stored.chains)} chains per question, and "
                    f"sampling.num_chains is {self.num_chains}. {_ELSEWHERE}"
                )
            found[question.id] = stored.chains[: self.num_chains]
        return found

    def write_recipe(self) -> None:
        workdir.write_json(self.folder / "recipe.json", self.recipe)

    def write(self, batch: Sequence[Sampled]) -> None:
        name = workdir.fingerprint([sampled.question.id for sampled in batch])
        with workdir.atomic(self.folder / f"{name}.jsonl") as file:
            file.write("".join(workdir.json_line(to_row(sampled)) for sampled in batch))

    def _check_recipe(self) -> None:
        path = self.folder / "recipe.json"
        stored = json.loads(path.read_text()) if path.exists() else {}
        for name, value in json.loads(json.dumps(self.recipe)).items():
            if stored.get(name) != value:
                change = f" ({stored.get(name)}, now {value})" if len(str(value)) < 50 else ""
                raise UserError(
                    f"The chains in {self.folder} were drawn with another {name}{change}. "
                    + _ELSEWHERE
                )
