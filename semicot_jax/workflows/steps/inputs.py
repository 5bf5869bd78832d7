"""All that a job reads from its data section, checked before any model loads."""

import dataclasses
from collections.abc import Mapping, Sequence

from semicot_jax import presets
from semicot_jax.data.chain_store import content
from semicot_jax.data.splits import Splits, normalized
from semicot_jax.data.workdir import fingerprint
from semicot_jax.errors import UserError
from semicot_jax.records import Question, Sampled
from semicot_jax.settings import Settings
from semicot_jax.workflows.steps import calibrating, questions
from semicot_jax.workflows.steps.questions import Digest
from semicot_jax.workflows.steps.retrieval import retrieve


@dataclasses.dataclass(frozen=True)
class Inputs:
    splits: Splits
    given: Sequence[Question]  # those of `data.chains`, whose chains are read again as a stream
    calibration: Mapping[str, Sampled]  # `data.calibration`, by normalized question
    retrieved: Sequence[Question]
    prints: dict[str, str]  # fingerprints of it all

    @classmethod
    def load(cls, settings: Settings) -> "Inputs":
        data, digest = settings.data, Digest()
        given = (
            [digest.add(s).question for s in questions.given_chains(data)] if data.chains else []
        )
        if bare := [question for question in given if not question.text]:
            raise UserError(
                f"{bare[0].origin}: a student needs the question's text. Name the requests or the "
                "questions with --config.data.questions=FILE."
            )
        splits = questions.load_splits(data, settings.seed, given)
        filed = calibrating.read_file(settings)
        pool = tuple(q for q in splits.unlabeled if not filed or normalized(q) not in filed)
        if not pool:
            raise UserError("Every unlabeled question is in data.calibration. Keep the two apart.")
        if removed := len(splits.unlabeled) - len(pool):
            note = f"Removed {removed} unlabeled questions found in data.calibration."
            splits = dataclasses.replace(splits, unlabeled=pool, notes=(*splits.notes, note))
        prints = questions.fingerprints(splits) | ({"chains": str(digest)} if given else {})
        retrieved: list[Question] = []
        if data.open and (count := presets.method(settings.train.method, settings.train).retrieved):
            own = [*splits.labeled, *splits.unlabeled]
            taken = {*filed, *map(normalized, (*own, *splits.validation, *splits.test))}
            retrieved = retrieve(data, own, taken, count)
            prints["open"] = fingerprint([(*content(q), q.chain) for q in retrieved])
        return cls(splits, given, filed, retrieved, prints | calibrating.fingerprints(filed))
