"""Which labeled questions are shown, and which certify, when the teacher cannot solve them all."""

import csv
from pathlib import Path

import pytest

from semicot_jax.config import load_settings
from semicot_jax.data.generated import generate
from semicot_jax.data.load import JobData
from semicot_jax.data.splits import Splits
from semicot_jax.generation.generator import Generator
from semicot_jax.labeling.holdout import first_examples, hold_out
from semicot_jax.main import main
from semicot_jax.records import Chain, Sampled
from semicot_jax.runtime.omissions import collecting
from tests.outputs import results

TICKETS = Path(__file__).parent / "tickets"
QUESTIONS = tuple(generate(300, 1, 0))


def test_tickets_certify_although_the_teacher_writes_few_of_the_missing_chains(
    tiny_llama, tmp_path, monkeypatch
):
    files = [path.read_text().splitlines() for path in TICKETS.glob("*.csv")]
    labels = {row["ticket"]: row["label"] for lines in files for row in csv.DictReader(lines)}
    asked, shown = {}, {}

    def scripted(self, name, questions, **_):
        def chains(label):
            label = label if name != "labeled" or label == "bug_report" else "unknown"
            return tuple(Chain(f"Way {n}. The answer is {label}.", "stop", (0,)) for n in range(4))

        asked[name], shown[name] = ({q.text for q in qs} for qs in (questions, self.demonstrations))
        return [Sampled(q, chains(labels[q.text.splitlines()[0]])) for q in questions]

    monkeypatch.setattr(Generator, "generate", scripted)
    fields = {
        "model.name": tiny_llama[0],
        "compilation_cache": "",
        "data.labeled": TICKETS / "labeled.csv",
        "data.unlabeled": TICKETS / "pool.csv",
        "data.answer_type": "text",
        "data.columns.question": "ticket",
        "data.columns.answer": "label",
        "data.columns.chain": "rationale",
        "train.steps": 0,
    }
    overrides = [f"--config.{name}={value}" for name, value in fields.items()]
    assert main(["--config=custom", f"--workdir={tmp_path}", *overrides]) == 0
    gate = results(tmp_path)["gate"]
    assert (gate["certified"], gate["calibration"]["questions"]) == (True, 32)
    assert len(shown["unlabeled"]) >= 4
    assert shown["unlabeled"] == shown["teacher-calibration"]
    assert not shown["unlabeled"] & asked["teacher-calibration"]


def held_out(labels, solved, later=0, validation=0, **overrides):
    """Returns the places of the demonstrations, and what is held out."""
    labeled, settings = QUESTIONS[:labels], load_settings("custom", overrides)
    shown = first_examples([labeled[place] for place in solved], labeled, 8)
    splits = Splits(labeled, QUESTIONS[labels:][:validation], (), ())
    return [*map(labeled.index, shown)], hold_out(settings, JobData(splits), shown, later)


@pytest.mark.parametrize(
    ("labels", "solved", "shown", "calibration"),
    [
        (40, range(0, 40, 2), range(0, 8, 2), 32),
        (110, range(0, 110, 2), range(0, 10, 2), 100),
        (300, range(0, 300, 2), range(0, 16, 2), 190),  # there are enough for both
        (20, range(0, 20, 2), range(0, 16, 2), 0),  # there are too few to certify anyway
        (60, range(10, 60), range(10, 18), 42),  # a prompt needs a demonstration
        (60, [20], [20], 0),  # the others are left only because the teacher fails them
    ],
)
def test_calibration_has_no_question_whose_gold_answer_shaped_the_prompt(
    labels, solved, shown, calibration
):
    places, held = held_out(labels, solved)
    assert (places, len(held.calibration)) == ([*shown], calibration)
    assert all(QUESTIONS.index(question) > places[-1] for question in held.calibration)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        (
            {"labels": 30},
            "22 of the 30 labeled questions are left after 8 for demonstrations. Add 7",
        ),
        (
            {"labels": 40, "solved": range(10, 40)},
            "22 of the 40 labeled questions are left after 8 for demonstrations, 10 that were "
            "passed over as demonstrations, for lack of a chain or for their class. Add 7",
        ),
        ({"labels": 40, "solved": ()}, "the teacher solves none of 40 labeled questions"),
        ({"labels": 32, "validation": 8}, "demonstrations, 8 for data.num_validation. Add 5"),
        ({"labels": 99, "data.num_calibration": 10}, "and data.num_calibration is 10."),
    ],
)
def test_a_shortage_accounts_for_every_labeled_question(options, why):
    _, held = held_out(**{"solved": range(8)} | options)
    assert not held.calibration
    assert why in held.shortage


def test_a_later_round_takes_no_questions_that_are_too_few_to_certify():
    _, held = held_out(40, range(8), later=1, **{"data.num_calibration": 32})
    assert (len(held.calibration), held.later_calibration) == (32, [[]])


@pytest.mark.parametrize("temperature", [0, 0.7])
def test_questions_for_later_rounds_are_reported_if_they_cannot_certify(temperature):
    with collecting() as left_out:
        held_out(128, range(8), later=2, **{"sampling.temperature": temperature})
    assert ["no use for 60 of the 128" in line for line in left_out] == [True] * (not temperature)
