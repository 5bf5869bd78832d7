"""Seeded, disjoint labeled, validation, unlabeled and test splits.

A question's place comes from a hash of the seed and its text. Gold answers therefore cannot move
it, and a larger split contains the smaller one.
"""

import dataclasses
import hashlib
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from semicot_jax.errors import UserError
from semicot_jax.records import Question

TEST_SHARE = 0.3  # of a benchmark published as one file, unless a size is given

# Signs count, since 2+3 is not 2-3. Spacing, quotes and the marks that end a clause do not.
_TOKEN = re.compile(r"\w+|[.,](?=\d)|[^\w\s.,?\"'‘’“”]")


@dataclasses.dataclass(frozen=True)
class Sizes:
    """How many questions each split gets. None is all that are left."""

    labeled: int | None
    validation: int
    unlabeled: int | None
    test: int | None


@dataclasses.dataclass(frozen=True)
class Splits:
    labeled: tuple[Question, ...]
    validation: tuple[Question, ...]
    unlabeled: tuple[Question, ...]
    test: tuple[Question, ...]
    notes: tuple[str, ...] = ()  # sentences for the user
    removed: int = 0  # copies of test questions, from the other splits


def split_benchmark(
    pool: Sequence[Question], test: Sequence[Question] | None, sizes: Sizes, seed: int
) -> Splits:
    """Splits a pool, and takes the test questions from it too if `test` is None."""
    if sizes.labeled is None and sizes.unlabeled is None:
        raise UserError("One pool serves both: set data.num_labeled or data.num_unlabeled.")
    notes: list[str] = []
    tests = _distinct(test or (), "test", (), notes)
    left = _shuffled(_distinct(pool, "pool", tests, notes), seed)
    if test is None:
        count = round(TEST_SHARE * len(left)) if sizes.test is None else sizes.test
        chosen, left = left[:count], left[count:]
    else:
        chosen = _sample(tests, sizes.test, seed)
    # The labeled questions come from the far end, so that their number moves no other split.
    others = sizes.validation + (sizes.unlabeled or 0)
    cut = min(others, len(left)) if sizes.labeled is None else max(0, len(left) - sizes.labeled)
    labeled, left = left[cut:][::-1], left[:cut]
    unlabeled = left[sizes.validation :][: sizes.unlabeled]
    removed = sum(normalized(question) in tests for question in pool)
    return _finish(sizes, notes, removed, labeled, left[: sizes.validation], unlabeled, chosen)


def split_files(
    labeled: Sequence[Question],
    unlabeled: Sequence[Question],
    test: Sequence[Question],
    sizes: Sizes,
    seed: int,
) -> Splits:
    """Splits a user's files. Unlabeled and test questions keep their order."""
    for question in labeled:
        if question.answer is None:
            raise UserError(
                f"{question.origin or question.id}: a labeled question needs an answer. Add it, "
                "name its column with --config.data.columns.answer=NAME, or remove the question."
            )
    notes: list[str] = []
    tests = _distinct(test, "test", (), notes)
    known = _shuffled(_distinct(_chains_first(labeled), "labeled", tests, notes), seed)
    known = _chains_first(known)
    count = sizes.labeled
    if count is None:  # validation may not use up a small file
        count = len(known) - min(sizes.validation, len(known) // 2)
    examples, validation = known[:count], known[count:][::-1][: sizes.validation]
    taken = {*tests, *map(normalized, examples + validation)}
    pool = _sample(_distinct(unlabeled, "unlabeled", taken, notes), sizes.unlabeled, seed)
    removed = sum(normalized(question) in tests for question in (*labeled, *unlabeled))
    chosen = _sample(tests, sizes.test, seed)
    return _finish(sizes, notes, removed, examples, validation, pool, chosen)


def normalized(question: Question) -> str:
    """The text by which copies of a question are known."""
    texts = (question.text or f"\0{question.id}", *question.choices)
    text, *choices = (
        " ".join(_TOKEN.findall(unicodedata.normalize("NFC", t).casefold())) for t in texts
    )
    return "\n".join([text, *sorted(choices)])


def _distinct(
    questions: Iterable[Question], name: str, taken: Collection[str], notes: list[str]
) -> dict[str, Question]:
    """The first copy of each question that is not taken, by normalized text."""
    kept: dict[str, Question] = {}
    shared = repeated = 0
    for question in questions:
        if (text := normalized(question)) in taken:
            shared += 1
        elif text in kept:
            repeated += 1
        else:
            kept[text] = question
    if shared:
        others = "test, labeled or validation" if name == "unlabeled" else "test"
        notes.append(f"Removed {_count(shared, name)} found among the {others} questions.")
    if repeated:
        notes.append(f"Removed {_count(repeated, f'repeated {name}')}.")
    return kept


def _shuffled(questions: dict[str, Question], seed: int) -> list[Question]:
    order = sorted(questions, key=lambda text: hashlib.sha256(f"{seed} {text}".encode()).digest())
    return [questions[text] for text in order]


def _sample(questions: dict[str, Question], count: int | None, seed: int) -> list[Question]:
    """A seeded sample in input order: files are often sorted by topic or difficulty."""
    chosen = set(map(id, _shuffled(questions, seed)[:count]))
    return [question for question in questions.values() if id(question) in chosen]


def _chains_first(questions: Iterable[Question]) -> list[Question]:
    return sorted(questions, key=lambda question: not question.chain)


def _finish(sizes: Sizes, notes: list[str], removed: int, *splits: list[Question]) -> Splits:
    for (name, asked), split in zip(dataclasses.asdict(sizes).items(), splits, strict=True):
        if asked is not None and asked < 0:
            raise UserError(f"data.num_{name} is {asked}. Give 0 or more.")
        if asked is not None and len(split) < asked:
            notes.append(f"Asked for {_count(asked, name)}, but found only {len(split):,}.")
    labeled, validation, unlabeled, test = map(tuple, splits)
    return Splits(labeled, validation, unlabeled, test, tuple(notes), removed)


def _count(number: int, kind: str) -> str:
    return f"{number:,} {kind} question{'' if number == 1 else 's'}"
