"""Divides questions into disjoint labeled, validation, unlabeled and test splits.

A hash of the seed and of a question's text decides its place. So gold answers cannot affect the
splits, and a larger split contains the smaller one.
"""

import collections
import dataclasses
import hashlib
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from semicot_jax.data.contamination import templates
from semicot_jax.errors import UserError
from semicot_jax.records import Question

TEST_SHARE = 0.3  # the default share of test questions in a benchmark that is a single file

# Signs count, since 2+3 is not 2-3. Spacing, quotes and the marks that end a clause do not.
_TOKEN = re.compile(r"\w+|[.,](?=\d)|[^\w\s.,?\"'‘’“”]")


@dataclasses.dataclass(frozen=True)
class Sizes:
    """The number of questions that each split gets. None means all that are left."""

    labeled: int | None
    validation: int
    unlabeled: int | None
    test: int | None


@dataclasses.dataclass(frozen=True)
class HeldOutTest:
    """How the test questions are set aside.

    Attributes:
        seed: The seed that chooses them. None uses that of the other splits.
        by_template: Whether their templates are kept out of the other splits.
    """

    seed: int | None = None
    by_template: bool = False


@dataclasses.dataclass(frozen=True)
class Splits:
    """The four disjoint splits of a run's questions.

    Attributes:
        labeled: The questions with gold answers that the job may learn from.
        validation: The questions that choose the demonstrations and the best checkpoint.
        unlabeled: The pool.
        test: The questions that measure the arms.
        notes: Sentences for the user, such as how many repeated questions were removed.
        removed: The number of copies of test questions that were removed from the other splits.
    """

    labeled: tuple[Question, ...]
    validation: tuple[Question, ...]
    unlabeled: tuple[Question, ...]
    test: tuple[Question, ...]
    notes: tuple[str, ...] = ()
    removed: int = 0


def split_benchmark(
    pool: Sequence[Question],
    test: Sequence[Question] | None,
    sizes: Sizes,
    seed: int,
    choice: HeldOutTest = HeldOutTest(),
) -> Splits:
    """Splits a benchmark's questions. If `test` is None, `pool` supplies the test split too."""
    if sizes.labeled is None and sizes.unlabeled is None:
        raise UserError("One pool serves both: set data.num_labeled or data.num_unlabeled.")
    notes: list[str] = []
    tests = _distinct(test or (), "test", (), notes)
    rest = _distinct(pool, "pool", tests, notes)
    test_seed = seed if choice.seed is None else choice.seed
    if test is None:
        count = round(TEST_SHARE * len(rest)) if sizes.test is None else sizes.test
        if choice.by_template:
            chosen = _whole_templates(rest, count, test_seed)[:count]
        else:
            chosen = _shuffled(rest, test_seed)[:count]
    else:
        chosen = _sample(tests, sizes.test, test_seed)
    taken = set(map(id, chosen))
    left = [question for question in _shuffled(rest, seed) if id(question) not in taken]
    if choice.by_template:
        [left] = _of_other_templates(chosen, notes, left)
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
    choice: HeldOutTest = HeldOutTest(),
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
    chosen = _sample(tests, sizes.test, seed if choice.seed is None else choice.seed)
    removed = sum(normalized(question) in tests for question in (*labeled, *unlabeled))
    if choice.by_template:
        labeled, unlabeled = _of_other_templates(chosen, notes, labeled, unlabeled)
    candidates = _shuffled(_distinct(_chains_first(labeled), "labeled", tests, notes), seed)
    candidates = _chains_first(candidates)
    count = sizes.labeled
    if count is None:  # validation takes at most half of a small file
        count = len(candidates) - min(sizes.validation, len(candidates) // 2)
    examples, validation = candidates[:count], candidates[count:][::-1][: sizes.validation]
    taken = {*tests, *map(normalized, examples + validation)}
    pool = _sample(_distinct(unlabeled, "unlabeled", taken, notes), sizes.unlabeled, seed)
    return _finish(sizes, notes, removed, examples, validation, pool, chosen)


def normalized(question: Question) -> str:
    """Returns a key that all copies of a question share, despite case or the order of choices."""
    texts = (question.text or f"\0{question.id}", *question.choices)
    text, *choices = (
        " ".join(_TOKEN.findall(unicodedata.normalize("NFC", t).casefold())) for t in texts
    )
    return "\n".join([text, *sorted(choices)])


def _distinct(
    questions: Iterable[Question], name: str, taken: Collection[str], notes: list[str]
) -> dict[str, Question]:
    """Returns the first copy of each question that is not `taken`, keyed by normalized text."""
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
    return [questions[text] for text in sorted(questions, key=lambda text: _place(text, seed))]


def _place(text: str, seed: int) -> bytes:
    return hashlib.sha256(f"{seed} {text}".encode()).digest()


def _sample(questions: dict[str, Question], count: int | None, seed: int) -> list[Question]:
    """Returns a seeded random subset in input order. A prefix of a sorted file is biased."""
    chosen = set(map(id, _shuffled(questions, seed)[:count]))
    return [question for question in questions.values() if id(question) in chosen]


def _whole_templates(questions: dict[str, Question], count: int, seed: int) -> list[Question]:
    """Returns the questions template by template, in a seeded order that ignores their sizes.

    A template of more than `count` questions is left out, since it would be the whole test.
    """
    groups = collections.defaultdict(list)
    for text, template in zip(questions, templates([*questions.values()]), strict=True):
        groups[template].append(text)
    fitting = [sorted(texts) for texts in groups.values() if len(texts) <= count]
    if count and not fitting:
        raise UserError(
            f"data.split is templates, but every template has more than {count:,} questions. "
            "Raise data.num_test, or use data.split=random."
        )
    fitting.sort(key=lambda texts: _place(texts[0], seed))
    return [questions[text] for texts in fitting for text in texts]


def _of_other_templates(
    test: Sequence[Question], notes: list[str], *splits: Sequence[Question]
) -> list[list[Question]]:
    """Returns each split without the questions that share a template with a test question."""
    every = [*test, *(question for split in splits for question in split)]
    template = dict(zip(map(id, every), templates(every), strict=True))
    tested = {template[id(question)] for question in test}
    kept = [[q for q in split if template[id(q)] not in tested] for split in splits]
    if removed := sum(map(len, splits)) - sum(map(len, kept)):
        if not any(kept):
            raise UserError(
                "data.split is templates, but every other question has the template of a test "
                "question. If all questions repeat an instruction, move it to task.instruction. "
                "Otherwise use data.split=random."
            )
        notes.append(f"Removed {_count(removed, 'other')} with the template of a test question.")
    return kept


def _chains_first(questions: Iterable[Question]) -> list[Question]:
    return sorted(questions, key=lambda question: not question.chain)


def _finish(sizes: Sizes, notes: list[str], removed: int, *splits: list[Question]) -> Splits:
    """Checks the sizes, notes each split that is smaller than was asked, and returns the splits."""
    for (name, asked), split in zip(dataclasses.asdict(sizes).items(), splits, strict=True):
        if asked is not None and asked < 0:
            raise UserError(f"data.num_{name} is {asked}. Give 0 or more.")
        if asked is not None and len(split) < asked:
            notes.append(f"Asked for {_count(asked, name)}, but found only {len(split):,}.")
    labeled, validation, unlabeled, test = map(tuple, splits)
    return Splits(labeled, validation, unlabeled, test, tuple(notes), removed)


def _count(number: int, kind: str) -> str:
    return f"{number:,} {kind} question{'' if number == 1 else 's'}"
