import dataclasses

import pytest

from semicot_jax.data.splits import Sizes, split_benchmark, split_files
from semicot_jax.errors import UserError
from semicot_jax.records import Question

SIZES = Sizes(labeled=5, validation=10, unlabeled=20, test=15)


def make(start, stop):
    return [Question(n, f"What is {n} + 1?", answer=str(n + 1)) for n in range(start, stop)]


def ids(splits):
    parts = (splits.labeled, splits.validation, splits.unlabeled, splits.test)
    return [[question.id for question in part] for part in parts]


@pytest.fixture(params=["one file", "published test", "own files"])
def split(request):
    """Splits overlapping sources, with `hide` applied to all that may be unlabeled or test."""

    def split(seed=0, hide=lambda question: question, **changes):
        sizes = dataclasses.replace(SIZES, **changes)
        pool, test = list(map(hide, make(0, 100) + make(0, 9))), list(map(hide, make(80, 120)))
        if request.param == "own files":
            return ids(split_files(make(50, 90), pool, test, sizes, seed))
        return ids(
            split_benchmark(pool, None if request.param == "one file" else test, sizes, seed)
        )

    return split


def test_splits_are_seeded_disjoint_and_of_the_sizes_asked(split):
    assert [len(part) for part in split()] == [5, 10, 20, 15]
    assert all(a != b for a, b in zip(split(), split(seed=1), strict=True))
    everything = [n for part in split(unlabeled=None, test=None) for n in part]
    assert len(everything) == len(set(everything)) >= 100


def test_gold_answers_move_nothing(split):
    assert split(hide=Question.without_gold) == split()
    assert split(hide=lambda q: dataclasses.replace(q, chain="x" * (q.id % 2))) == split()


def test_a_larger_split_leaves_the_others_alone(split):
    labeled, validation, unlabeled, test = split()
    larger = split(unlabeled=40)
    assert (larger[0], larger[1], larger[3]) == (labeled, validation, test)
    assert set(unlabeled) < set(larger[2])
    larger = split(labeled=12)
    assert (larger[0][:5], larger[1], larger[3]) == (labeled, validation, test)


def test_negative_sizes_are_refused(split):
    with pytest.raises(UserError, match="num_test is -1"):
        split(test=-1)


def test_one_file_gives_a_fixed_share_to_the_test_whatever_its_order():
    pool, sizes = make(0, 100), Sizes(5, 0, None, None)
    splits = split_benchmark(pool, None, sizes, 0)
    assert [len(part) for part in ids(splits)] == [5, 0, 65, 30]
    assert splits == split_benchmark(pool[::-1], None, sizes, 0)


def test_labeled_can_take_what_is_left_of_a_pool():
    splits = split_benchmark(make(0, 100), None, Sizes(None, 10, 20, 15), 0)
    assert [len(part) for part in ids(splits)] == [55, 10, 20, 15]
    with pytest.raises(UserError, match="num_labeled or"):
        split_benchmark(make(0, 100), None, Sizes(None, 0, None, None), 0)


def test_copies_are_found_by_normalized_text_and_choices():
    test = [Question(1, "Tom's café has 2.5+1 pies. How many?"), Question(2, "Which?", ("x", "y"))]
    unlabeled = [
        Question(1, "tom’s  CAFE\u0301 has 2.5 + 1 pies .\nHow many"),
        Question(2, "Which?", ("y", "x")),
        Question(3, "Tom's café has 2.5-1 pies. How many?"),
        Question(4, "Tom's café has 25+1 pies. How many?"),
        Question(5, "Which?", ("x", "z")),
        Question(6, "which", ("x", "z")),
    ]
    splits = split_files([], unlabeled, test, Sizes(None, 0, 9, None), 0)
    assert ids(splits) == [[], [], [3, 4, 5], [1, 2]]
    assert splits.notes == (
        "Removed 2 unlabeled questions found among the test, labeled or validation questions.",
        "Removed 1 repeated unlabeled question.",
        "Asked for 9 unlabeled questions, but found only 3.",
    )


def test_own_files_keep_their_order_and_prefer_chains():
    worked = [dataclasses.replace(question, chain="Add one.") for question in make(37, 40)]
    splits = split_files(make(0, 40) + worked, make(50, 99)[::-1], [], Sizes(3, 10, 20, None), 0)
    assert set(splits.labeled) == set(worked)
    assert ids(splits)[2] == sorted(ids(splits)[2], reverse=True)
    assert splits.test == ()


def test_validation_does_not_use_up_a_small_labeled_file():
    splits = split_files(make(0, 7), [], [], Sizes(None, 50, None, None), 0)
    assert (len(splits.labeled), len(splits.validation)) == (4, 3)
    assert splits.notes == ("Asked for 50 validation questions, but found only 3.",)


def test_a_labeled_question_needs_an_answer():
    with pytest.raises(UserError, match=r"q\.csv, line 2: a labeled question needs an answer"):
        split_files([Question(1, "Q", origin="q.csv, line 2")], [], [], SIZES, 0)
