"""The config's data section as checked, disjoint splits."""

import dataclasses
import hashlib
from collections.abc import Iterable, Iterator, Sequence

from semicot_jax import answers
from semicot_jax.data import benchmarks, generated
from semicot_jax.data.chain_store import content
from semicot_jax.data.chains_file import read_chains
from semicot_jax.data.sources import read_questions
from semicot_jax.data.splits import Sizes, Splits, split_benchmark, split_files
from semicot_jax.data.workdir import fingerprint
from semicot_jax.errors import UserError
from semicot_jax.records import AnswerType, Question, Sampled
from semicot_jax.settings import Data

_PARTS = ("labeled", "validation", "unlabeled", "test")


def columns(data: Data) -> dict[str, str]:
    return {field: name for field, name in dataclasses.asdict(data.columns).items() if name}


class Digest:
    """The fingerprint of a chains file, taken as its lines stream by."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    @classmethod
    def of(cls, lines: Iterable[Sampled]) -> str:
        digest = cls()
        for sampled in lines:
            digest.add(sampled)
        return str(digest)

    def add(self, sampled: Sampled) -> Sampled:
        chains = [(c.text, c.finish_reason, sum(c.logprobs)) for c in sampled.chains]
        self._hash.update(
            ascii((content(sampled.question), sampled.question.answer, chains)).encode()
        )
        return sampled

    def __str__(self) -> str:
        return self._hash.hexdigest()[:16]


def given_chains(data: Data) -> Iterator[Sampled]:
    """The lines of `data.chains`."""
    for sampled in read_chains(data.chains, columns(data), data.questions):
        check_choices(sampled.question, data.answer_type)
        yield sampled.first(data.first_chains)


def load_splits(data: Data, seed: int, pool: Sequence[Question] | None = None) -> Splits:
    """`pool` holds the questions of `data.chains`, which stand in for `data.unlabeled`."""
    sizes = Sizes(data.num_labeled, data.num_validation, data.num_unlabeled, data.num_test)
    files = [name for name in ("labeled", "unlabeled", "test", "chains") if getattr(data, name)]
    if data.source == "files":
        splits = _from_files(data, pool, sizes, seed)
    elif files:
        raise UserError(
            f"data.{files[0]} is set, but {data.source} ignores it. Use --config custom, "
            "or add --config.data.source=files."
        )
    elif data.source == "generated":
        _check_answer_type(data, "choice" if data.answer_type == "choice" else "number")
        splits = _generated(data, seed)
    else:
        _check_answer_type(data, benchmarks.ANSWER_TYPES[data.source])
        splits = split_benchmark(*benchmarks.read_benchmark(data.source, data.path), sizes, seed)
    if not splits.unlabeled:
        raise UserError(" ".join(["No unlabeled question is left.", *splits.notes]))
    for part in _PARTS:
        for question in getattr(splits, part):
            check_choices(question, data.answer_type)
            if answers.read_gold(question, data.answer_type) is None and part != "unlabeled":
                raise UserError(f"{question.origin}: a {part} question needs an answer.")
    return splits


def check_choices(question: Question, kind: AnswerType) -> None:
    if len(question.choices) > 26:
        raise UserError(f"{question.origin}: there are more choices than the letters A to Z.")
    if question.choices and kind == "number":
        raise UserError(
            f"{question.origin}: the question has choices, but data.answer_type is number. "
            "Add --config.data.answer_type=choice."
        )


def fingerprints(splits: Splits) -> dict[str, str]:
    return {
        part: fingerprint([(*content(q), q.answer, q.chain) for q in getattr(splits, part)])
        for part in _PARTS
    }


def _check_answer_type(data: Data, kind: AnswerType) -> None:
    if data.answer_type != kind:
        raise UserError(f"data.answer_type is {data.answer_type}, but {data.source} needs {kind}.")


def _from_files(data: Data, pool: Sequence[Question] | None, sizes: Sizes, seed: int) -> Splits:
    if bool(data.unlabeled) == bool(data.chains):
        raise UserError(
            "Set one of data.unlabeled (questions to sample chains for) and data.chains (chains "
            "that you have), as in --config.data.unlabeled=FILE."
        )
    labeled, unlabeled, test = (
        read_questions(source, columns(data)) if source else []
        for source in (data.labeled, data.unlabeled, data.test)
    )
    return split_files(labeled, list(pool or unlabeled), test, sizes, seed)


def _generated(data: Data, seed: int) -> Splits:
    sizes = {part: getattr(data, f"num_{part}") for part in _PARTS}
    if missing := [part for part, size in sizes.items() if size is None]:
        raise UserError(f"Generated questions have no end: set data.num_{missing[0]}.")
    parts: dict[str, tuple[Question, ...]] = {}
    taken: set[str] = set()
    for part in ("test", "labeled", "validation", "unlabeled"):
        made = generated.generate(sizes[part] + len(taken), data.difficulty, f"{part}-{seed}")
        parts[part] = tuple(q for q in made if q.text not in taken)[: sizes[part]]
        taken.update(question.text for question in parts[part])
    if data.answer_type == "choice":
        parts = {part: tuple(map(generated.with_choices, parts[part])) for part in parts}
    return Splits(**parts, notes=(), removed=0)
