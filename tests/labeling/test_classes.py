"""Demonstrations cover the classes, and the search for them leaves calibration a random sample."""

import itertools

import hypothesis
import pytest
from hypothesis import strategies as st

from semicot_jax.answers.resolve import resolve
from semicot_jax.config import load_settings
from semicot_jax.data.load import JobData
from semicot_jax.data.splits import Splits
from semicot_jax.labeling.demonstrations import STRATEGIES, Candidate, with_classes
from semicot_jax.labeling.holdout import hold_out
from semicot_jax.labeling.rationales import report_unshown_classes, to_show
from semicot_jax.labeling.written import Source, has_chain, written
from semicot_jax.records import Question
from semicot_jax.runtime.omissions import collecting

LABELS = {"data.answer_type": "label", "task.labels": "a,b,c,d,e", "gate.target_precision": 0.5}


def loaded(fields):
    settings = load_settings("custom", fields)
    return settings, resolve(settings.data.answer_type, settings.task)


SETTINGS, TASK = loaded(LABELS | {"demonstrations.num_labeled": 4})


def rows(labels, sources=()):
    """Labeled questions whose chains have these sources, and after those the teacher's."""
    every = itertools.chain(sources, itertools.repeat(Source.TEACHER))
    return [
        written(Question(n, f"Ticket {n}?", answer=label), "A chain.", source)
        for n, (label, source) in enumerate(zip(labels, every, strict=False))
    ]


def divided(labeled, settings=SETTINGS, task=TASK):
    shown = to_show(settings, task, labeled, labeled)
    return shown, hold_out(settings, JobData(Splits(tuple(labeled), (), (), ())), shown, 0)


def classes(shown):
    return "".join(example.answer for example in shown)


ROW = st.tuples(st.sampled_from("aaaaabbcde"), st.sampled_from(Source))


@hypothesis.settings(max_examples=150)
@hypothesis.given(st.sampled_from([3, 12, 30, 120]), st.data())
def test_every_class_is_shown_and_no_calibration_answer_shaped_the_prompt(size, data):
    drawn = data.draw(st.lists(ROW, min_size=min(size, 30), max_size=min(size, 30)))
    labels, sources = map(list, zip(*(drawn * 4)[:size], strict=True))
    shown, held = divided(rows(labels, sources))
    assert len(set(classes(shown))) == min(4, len(set(labels)))
    assert len(shown) <= 4
    assert len(set(classes(shown[-2:]))) == min(2, len(set(labels)))
    assert all(classes(shown).count(each.answer) == 1 for each in shown if not has_chain(each))
    # Whatever the calibration questions' answers and chains are, the same ones calibrate.
    other = data.draw(st.sampled_from(sorted(set(labels)))), data.draw(st.sampled_from(Source))
    for question in held.calibration:
        labels[question.id], sources[question.id] = other
    shown_then, held_then = divided(rows(labels, sources))
    assert shown_then == shown
    assert [q.id for q in held_then.calibration] == [q.id for q in held.calibration]


def test_a_late_class_costs_only_the_calibration_questions_before_it():
    shown, held = divided(rows("a" * 9 + "b" + "ab" * 15))
    assert sorted(classes(shown)) == [*"aaab"]
    assert sorted(question.id for question in held.calibration) == [*range(10, 40)]


def test_the_gate_and_k_play_no_part():
    labeled = rows("aaaaaabacd" * 6)
    others = {"gate.max_entropy": 0.3, "gate.audit": "off", "sampling.num_chains": 2}
    other = loaded(LABELS | {"demonstrations.num_labeled": 4} | others)
    assert divided(labeled, *other)[0] == divided(labeled)[0]


def test_own_chains_are_preferred_and_an_answer_alone_is_the_last_resort():
    user, teacher, given, alone = Source
    shown, _ = divided(rows("aabbabc", [teacher, user, alone, given, user, alone, alone]))
    assert sorted(example.id for example in shown) == [1, 3, 4, 6]
    assert classes(shown) == "acba"


def test_the_classes_that_are_not_shown_are_named():
    settings, task = loaded(LABELS | {"demonstrations.num_labeled": 2})
    labeled = rows("aabcd")
    with collecting() as left_out:
        report_unshown_classes(settings, task, labeled, divided(labeled, settings, task)[0])
    assert "of c, d: demonstrations.num_labeled is 2. Raise it to 4" in left_out[0]
    assert "of e: no labeled question" in left_out[1]


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        (lambda n: (f"{n} m", f"{n} km"), [0, 1]),
        (lambda n: ("good", "bad") if n < 3 else ("bad", "good"), [3, 0]),
    ],
)
def test_choices_are_classes_only_by_a_text_that_all_questions_offer(options, shown):
    settings, task = loaded({"data.answer_type": "choice", "demonstrations.num_labeled": 2})
    labeled = [Question(n, f"{n}?", options(n), "AAAAB"[n], "So.") for n in range(5)]
    assert [example.id for example in to_show(settings, task, labeled, labeled)] == shown


@pytest.mark.parametrize("name", STRATEGIES)
def test_kept_chains_are_not_all_of_one_class(name):
    pool = [Candidate(0, Question(n, f"Invoice {n} is wrong", answer="a")) for n in range(60)]
    pool.append(Candidate(0.9, Question(60, "Invoice 1 " + "very " * 60 + "wrong", answer="b")))

    choice = STRATEGIES[name](with_classes(pool, TASK), 3, 0)
    assert {*classes(choice(pool[0].example) if callable(choice) else choice)} == {"a", "b"}


def test_rows_that_serve_nothing_are_counted_unless_a_student_learns_them():
    fields = LABELS | {"gate.max_entropy": 0, "evaluation.arms": ""}
    with collecting() as left_out:
        divided(rows("abcde" * 6), *loaded(fields))
        assert not left_out
        divided(rows("abcde" * 6), *loaded(fields | {"train.steps": 0}))
    assert "no use for 22 of the 30" in left_out[0]
