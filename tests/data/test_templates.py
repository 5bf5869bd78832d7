"""`data.split=templates` keeps near copies on one side, and `data.test_seed` fixes the test."""

import dataclasses

import pytest

from semicot_jax.config import load_settings
from semicot_jax.data.contamination import near_copies, templates
from semicot_jax.data.load import load_data
from semicot_jax.data.splits import HeldOutTest, Sizes, split_benchmark, split_files
from semicot_jax.data.task import load_task
from semicot_jax.errors import UserError
from semicot_jax.records import Question
from tests.conftest import write_questions

NAMES = "Ann", "Bob", "Cleo", "Dev"
BY_TEMPLATE = HeldOutTest(by_template=True)
SIZES = Sizes(labeled=4, validation=4, unlabeled=None, test=10)


def story(template, copy):
    """A question whose names are too close together for 13 words to be the same."""
    name, thing = NAMES[copy], "thing" + "x" * template
    text = f"{name} had {copy} {thing} and {name} lost 2 {thing}. How many {thing} has {name} got?"
    return Question(f"{template}/{copy}", text, answer="1")


STORIES = [story(template, copy) for template in range(12) for copy in range(4)]


def of(questions):
    return {question.id.partition("/")[0] for question in questions}


def others(splits):
    return splits.labeled + splits.validation + splits.unlabeled


def test_a_template_joins_other_names_and_the_near_copies_of_near_copies():
    assert len(set(zip(templates(STORIES), (q.id[:-2] for q in STORIES), strict=True))) == 12
    assert len(set(templates(STORIES))) == 12
    words = [f"w{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
    first, last, whole = (Question(0, " ".join(each)) for each in (words[:13], words[13:], words))
    assert len(set(templates([first, last]))) == 2
    assert len(set(templates([first, last, whole]))) == 1


@pytest.mark.parametrize("seed", range(3))
def test_no_other_split_has_the_template_of_a_test_question(seed):
    splits = split_benchmark(STORIES, None, SIZES, seed, BY_TEMPLATE)
    assert (len(splits.test), len(others(splits))) == (10, 36)
    assert not of(splits.test) & of(others(splits))
    assert "Removed 2 other questions with the template of a test question." in splits.notes
    assert split_benchmark(STORIES[::-1], None, SIZES, seed, BY_TEMPLATE) == splits
    ordinary = split_benchmark(STORIES, None, SIZES, seed)
    assert of(ordinary.test) & of(others(ordinary))


def test_a_given_test_set_stays_whole_and_its_templates_leave_the_other_splits():
    test, rest = STORIES[:12:4], [q for q in STORIES if q not in STORIES[:12:4]]
    sizes = dataclasses.replace(SIZES, test=None)
    for splits in (
        split_files(rest[::2], rest[1::2], test, sizes, 0, BY_TEMPLATE),
        split_benchmark(rest, test, sizes, 0, BY_TEMPLATE),
    ):
        assert list(splits.test) == test
        assert of(others(splits)) == of(STORIES) - of(test)


@pytest.mark.parametrize("by_template", [False, True])
def test_seeds_share_the_test_questions_of_a_test_seed(by_template):
    def split(seed, test_seed):
        return split_benchmark(STORIES, None, SIZES, seed, HeldOutTest(test_seed, by_template))

    assert split(1, 7).test == split(2, 7).test == split(7, None).test != split(1, 8).test
    assert split(1, 7).labeled != split(2, 7).labeled


def test_questions_that_all_repeat_an_instruction_are_refused():
    start = "Read the story with care and then work out the answer one step at a time. "
    alike = [dataclasses.replace(q, text=start + q.text) for q in STORIES]
    with pytest.raises(UserError, match="every template has more than 10 questions"):
        split_benchmark(alike, None, SIZES, 0, BY_TEMPLATE)
    with pytest.raises(UserError, match=r"move it to task\.instruction"):
        split_files(alike[:8], alike[8:40], alike[40:], SIZES, 0, BY_TEMPLATE)


def loaded(name, fields):
    settings = load_settings(name, fields)
    return load_data(settings, load_task(settings)).splits


@pytest.mark.parametrize(("split", "retrieved"), [("random", 2), ("templates", 1)])
def test_no_near_copy_of_a_test_question_is_retrieved(tmp_path, split, retrieved):
    tested = story(0, 1)
    near = Question(0, tested.text.replace("lost 2", "lost 7"))
    files = {"labeled": [story(1, 0)], "unlabeled": [story(2, 0)], "test": [tested]}
    files["open"] = [near, story(3, 0)]
    worked = [{"answer": "1", "chain": "The answer is 1."}] * 2
    fields = {
        f"data.{n}": write_questions(tmp_path / f"{n}.jsonl", files[n], worked) for n in files
    }
    settings = load_settings("custom", fields | {"data.split": split, "train.method": "swift"})
    found = [question.text for question in load_data(settings, load_task(settings)).retrieved]
    assert (len(found), near.text in found) == (retrieved, split == "random")


def test_generated_questions_take_a_test_seed_but_have_no_unseen_templates():
    first, second = (loaded("quickstart", {"seed": n, "data.test_seed": 5}) for n in (1, 2))
    assert first.test == second.test
    assert first.unlabeled != second.unlabeled
    with pytest.raises(UserError, match="share a few templates"):
        loaded("quickstart", {"data.split": "templates"})


@pytest.mark.parametrize("split", ["random", "templates"])
def test_the_study_has_the_same_test_questions_under_every_seed(split, shared):
    fields = {"data.path": shared / "data/benchmarks/multiarith", "data.split": split}
    first, second = (loaded("studies/self_training", fields | {"seed": n}) for n in (1, 2))
    assert first.test == second.test
    assert [len(first.labeled), len(first.unlabeled), len(first.test)] == [8, 320, 180]
    assert any(near_copies(first.test, others(first))) == (split == "random")
