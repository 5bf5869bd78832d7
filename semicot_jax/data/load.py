"""Loads everything that the config's `data` section names, and checks it before any model loads."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from semicot_jax.answers import Task
from semicot_jax.answers.resolve import base_type
from semicot_jax.data import benchmarks, generated, imported
from semicot_jax.data.contamination import near_copies
from semicot_jax.data.fingerprints import ChainsDigest, content, fingerprint
from semicot_jax.data.formats.sources import read_questions
from semicot_jax.data.formats.unread_choices import require_options
from semicot_jax.data.other_workdir import OtherWorkdir
from semicot_jax.data.retrieval import retrieve
from semicot_jax.data.selected import Selected, as_copies, read_selected
from semicot_jax.data.splits import (
    HeldOutTest,
    Sizes,
    Splits,
    normalized,
    split_benchmark,
    split_files,
)
from semicot_jax.errors import UserError
from semicot_jax.records import Question, Sampled
from semicot_jax.settings import Data, Settings

_SPLITS = ("labeled", "validation", "unlabeled", "test")


@dataclasses.dataclass(frozen=True)
class JobData:
    """The questions of a job.

    Attributes:
        splits: The disjoint labeled, validation, unlabeled and test questions.
        imported: The question of each line of `data.chains`. The chains stay in their file.
        imported_chains: Streams those questions again, with their chains.
        selected: If `data.chains` holds chains that a gate has kept, the pool with those chains.
        calibration_chains: The lines of `data.calibration`, by normalized question.
        retrieved: The worked examples that the method retrieves from `data.open`.
        fingerprints: A hash of each of these, for `config.json`.
    """

    splits: Splits
    imported: Sequence[Question] = ()
    imported_chains: Iterable[Sampled] = ()
    selected: Sequence[Selected] = ()
    calibration_chains: Mapping[str, Sampled] = dataclasses.field(default_factory=dict)
    retrieved: Sequence[Question] = ()
    fingerprints: Mapping[str, str] = dataclasses.field(default_factory=dict)


def load_data(settings: Settings, task: Task) -> JobData:
    """Reads and splits a job's data. Calibration questions are removed from the pool.

    Only `workflow=evaluate` may have no pool.
    """
    data, digest, needs_pool = settings.data, ChainsDigest(), settings.workflow != "evaluate"
    selected = _selected(data, task) if data.chains else []
    lines: Iterable[Sampled] = [each.sampled for each in selected]
    if data.chains and not selected:
        lines = imported.pool_chains(data, task)
    given = [digest.add(sampled).question for sampled in lines]
    if bare := [question for question in given if not question.text]:
        raise UserError(
            f"{bare[0].origin}: a student needs the question's text. Name the requests or the "
            "questions with --config.data.questions=FILE."
        )
    splits = load_splits(data, task, settings.seed, given, needs_pool)
    calibration = imported.calibration_chains(settings, task)
    pool = tuple(q for q in splits.unlabeled if not calibration or normalized(q) not in calibration)
    if needs_pool and not pool:
        raise UserError("Every unlabeled question is in data.calibration. Keep the two apart.")
    if removed := len(splits.unlabeled) - len(pool):
        note = f"Removed {removed} unlabeled questions found in data.calibration."
        splits = dataclasses.replace(splits, unlabeled=pool, notes=(*splits.notes, note))
    hashes = {
        name: fingerprint([(*content(q), q.answer, q.chain) for q in getattr(splits, name)])
        for name in _SPLITS
    }
    hashes |= {"chains": str(digest)} if given else {}
    retrieved: list[Question] = []
    if (
        pool
        and data.open
        and (count := settings.train.method_config(settings.train.method).retrieved)
    ):
        own = [*splits.labeled, *splits.unlabeled]
        taken = {*calibration, *map(normalized, (*own, *splits.validation, *splits.test))}
        retrieved = retrieve(data, task, own, taken, count)
        if data.split == "templates":
            copied = near_copies(retrieved, splits.test)
            retrieved = [q for q, is_copy in zip(retrieved, copied, strict=True) if not is_copy]
        hashes["open"] = fingerprint([(*content(q), q.chain) for q in retrieved])
    hashes |= imported.calibration_fingerprint(calibration)
    in_pool = set(map(id, pool))
    return JobData(
        splits=splits,
        imported=given,
        imported_chains=lines,
        selected=[each for each in selected if id(each.sampled.question) in in_pool],
        calibration_chains=calibration,
        retrieved=retrieved,
        fingerprints=hashes,
    )


def _selected(data: Data, task: Task) -> list[Selected]:
    """Returns the questions of `data.chains` if it holds only kept chains, and otherwise none."""
    other = OtherWorkdir.find(data.chains)
    if other and other.has_chains:
        return []
    found = read_selected(str(other.path / "selected.jsonl") if other else data.chains, data, task)
    if not any(each.rows[0].from_messages for each in found):
        return found
    return as_copies(
        found, [q for source in (data.labeled, data.test) for q in _read(source, data)]
    )


def _read(source: str, data: Data, may_lack: Sequence[str] = ()) -> list[Question]:
    return read_questions(source, data.columns.given, data.encoding, may_lack) if source else []


def load_splits(
    data: Data, task: Task, seed: int, pool: Sequence[Question] = (), needs_pool: bool = True
) -> Splits:
    """Reads the four splits, and checks that all but the unlabeled one have gold answers.

    `pool` holds the questions of `data.chains`, which take the place of `data.unlabeled`.
    """
    sizes = Sizes(data.num_labeled, data.num_validation, data.num_unlabeled, data.num_test)
    choice = HeldOutTest(data.test_seed, by_template=data.split == "templates")
    files = [name for name in ("labeled", "unlabeled", "test", "chains") if getattr(data, name)]
    if data.source == "files":
        splits = _from_files(data, pool, sizes, seed, choice, needs_pool)
    elif files:
        raise UserError(
            f"data.{files[0]} is set, but {data.source} ignores it. Use --config custom, "
            "or add --config.data.source=files."
        )
    elif data.source == "generated":
        _require_task(data, "choice" if task.name == "choice" else "number")
        splits = _generated(data, task, seed)
    else:
        _require_task(data, benchmarks.ANSWER_TYPES[data.source])
        published = benchmarks.read_benchmark(data.source, data.path)
        splits = split_benchmark(*published, sizes, seed, choice)
    if needs_pool and not splits.unlabeled:
        raise UserError(" ".join(["No unlabeled question is left.", *splits.notes]))
    for name in _SPLITS:
        for question in getattr(splits, name):
            task.check(question)
            if task.read_gold(question) is None and name != "unlabeled":
                raise UserError(f"{question.origin}: a {name} question needs an answer.")
        if task.name == "choice":
            require_options(getattr(splits, name))
    return splits


def _require_task(data: Data, name: str) -> None:
    if base_type(data.answer_type) != name:
        raise UserError(f"data.answer_type is {data.answer_type}, but {data.source} needs {name}.")


def _from_files(
    data: Data,
    pool: Sequence[Question],
    sizes: Sizes,
    seed: int,
    choice: HeldOutTest,
    needs_pool: bool,
) -> Splits:
    if bool(data.unlabeled) == bool(data.chains) and (needs_pool or data.chains):
        raise UserError(
            "Set one of data.unlabeled (questions to sample chains for) and data.chains (chains "
            "that you have), as in --config.data.unlabeled=FILE."
        )
    labeled = _read(data.labeled, data)
    # Where another file must have answers, a misspelt name of their column shows there.
    unlabeled = _read(data.unlabeled, data, ("chain", "answer")[: 1 + bool(labeled or data.test)])
    test = _read(data.test, data, ("chain",))
    return split_files(labeled, list(pool or unlabeled), test, sizes, seed, choice)


def _generated(data: Data, task: Task, seed: int) -> Splits:
    sizes = {name: getattr(data, f"num_{name}") for name in _SPLITS}
    if missing := [name for name, size in sizes.items() if size is None]:
        raise UserError(f"Generated questions have no end: set data.num_{missing[0]}.")
    if data.split == "templates":
        raise UserError("Generated questions all share a few templates. Use data.split=random.")
    parts: dict[str, tuple[Question, ...]] = {}
    taken: set[str] = set()
    for name in ("test", "labeled", "validation", "unlabeled"):
        own = data.test_seed if name == "test" and data.test_seed is not None else seed
        made = generated.generate(sizes[name] + len(taken), data.difficulty, f"{name}-{own}")
        parts[name] = tuple(q for q in made if q.text not in taken)[: sizes[name]]
        taken.update(question.text for question in parts[name])
    if task.name == "choice":
        parts = {name: tuple(map(generated.with_choices, parts[name])) for name in parts}
    return Splits(**parts, notes=(), removed=0)
