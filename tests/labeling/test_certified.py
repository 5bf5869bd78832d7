import pytest

from semicot_jax.config import load_settings
from semicot_jax.data.generated import generate
from semicot_jax.data.load import JobData
from semicot_jax.data.splits import Splits
from semicot_jax.labeling.holdout import hold_out
from semicot_jax.main import main
from tests.outputs import chains, results, rows
from tests.selecting import line, select, write

SURE, SPLIT, SCATTERED = (1, 1, 1, 1), (1, 1, 1, 2), (1, 1, 2, 3)  # entropy 0, 0.41 and 0.75
POOL = [line(*votes) for votes in (SURE, SPLIT, SCATTERED)]


def labeled(*groups):
    """Of groups (votes, gold, questions)."""
    lines = [line(*votes, answer=gold) for votes, gold, count in groups for _ in range(count)]
    return [each | {"question": f"How many in box {n}?"} for n, each in enumerate(lines)]


def certify(tmp_path, lines, *overrides, pool=POOL):
    path = write(tmp_path / "calibration.jsonl", lines)
    assert select(tmp_path, pool, f"data.calibration={path}", *overrides) == 0
    return results(tmp_path)["gate"]


def test_takes_the_loosest_supported_threshold_whatever_the_pools_gold(tmp_path):
    lines = labeled((SURE, 1, 20), (SPLIT, 1, 20), (SCATTERED, 2, 9))
    for gold in (1, 2):
        gate = certify(tmp_path, lines, pool=[each | {"answer": gold} for each in POOL])
        assert (gate["certified"], gate["max_entropy"], gate["accepted"]) == (True, 0.7, 2)
    gate = certify(tmp_path, lines, "gate.max_entropy=0.8")
    assert (gate["certified"], gate["accepted"]) == (False, 3)


@pytest.mark.parametrize(
    ("lines", "why"),
    [
        (labeled((SPLIT, 1, 20)), "at least 9 more labeled"),
        (labeled((SPLIT, 1, 1)) * 50, "at least 28 more labeled"),
        (labeled((SURE, 1, 50), (SURE, 2, 20)), "observed precision is below the target"),
        (labeled(((1, 2, 3, 4), 1, 50)), "no threshold accepts any"),
        (labeled(((1, 1), 1, 50)), "has 2 chains per question, and the pool 4"),
    ],
)
def test_says_why_it_cannot_certify_and_stays_strict(tmp_path, capsys, lines, why):
    gate = certify(tmp_path, lines)
    assert (gate["certified"], gate["max_entropy"], gate["accepted"]) == (False, 0, 1)
    assert why in capsys.readouterr().out


@pytest.mark.parametrize(
    ("lines", "threshold"),
    [
        (labeled((SPLIT, 1, 20)), 0.5),  # all are right, but too few to be sure
        (labeled((SURE, 1, 5), (SPLIT, 1, 12), (SPLIT, 2, 3)), 0),
        (labeled((SURE, 1, 5), (SCATTERED, 2, 15)), 0.5),  # the fallback rejects the wrong ones
    ],
)
def test_the_fallback_applies_unless_calibration_speaks_against_it(tmp_path, lines, threshold):
    gate = certify(tmp_path, lines, "gate.fallback_entropy=0.5")
    assert (gate["certified"], gate["max_entropy"]) == (False, threshold)
    assert gate["accepted"] == 1 + bool(threshold)
    named = "The fallback threshold of 0.5" if threshold else "The strict threshold"
    assert gate["calibration"]["reason"].endswith(f"{named} applies.")


def test_a_task_with_classes_has_no_fallback(tmp_path):
    pool = [
        {"question": "Is it?", "chains": ["The answer is yes."] * 5 + ["The answer is no."] * 3}
    ]
    assert select(tmp_path, pool, "data.answer_type=yes_no", "gate.fallback_entropy=0.4") == 0
    assert results(tmp_path)["gate"]["accepted"] == 0


def test_calibrates_at_the_pools_k(tmp_path):
    lines, pool = labeled(((2, 2, 2, 2, *[1] * 30), 1, 50)), [*POOL * 40, line(*[1] * 34)]
    assert not certify(tmp_path, lines, pool=pool)["certified"]


def test_a_calibration_line_needs_its_answer(tmp_path, capsys):
    path = write(tmp_path / "calibration.jsonl", [line(1, 1, answer=1), line(1, 1)])
    assert select(tmp_path, POOL, f"data.calibration={path}") == 2
    assert "calibration.jsonl, line 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("labels", "later", "calibration", "validation"),
    [
        (8, 0, 0, 0),
        (36, 0, 0, 28),
        (37, 0, 29, 0),
        (308, 0, 200, 100),
        (128, 2, 60, 0),
    ],
)
def test_shares_out_the_labels_that_are_not_shown(labels, later, calibration, validation):
    questions = tuple(generate(labels, 1, 0))
    splits = Splits(questions, (), (), ())
    held = hold_out(load_settings("custom"), JobData(splits), questions[:8], later)
    assert (len(held.calibration), len(held.validation)) == (calibration, validation)
    assert [*map(len, held.later_calibration)] == [30] * later
    parts = [questions[:8], held.calibration, held.validation, *held.later_calibration]
    assert len(set().union(*parts)) == sum(map(len, parts))


@pytest.mark.slow
def test_a_job_certifies_by_default_and_again_in_each_round(job, tmp_path):
    worked = {"answer": "3", "chain": "The answer is 3."}
    lines = [{"question": question.text, **worked} for question in generate(26, 1, "many")]
    changes = {"data.labeled": write(tmp_path / "labeled.jsonl", lines), "data.num_validation": 0}
    changes |= {
        "gate.target_precision": 0.5,
        "sampling.temperature": 0.2,
        "train.steps": 2,
        "train.rounds": 2,
        "data.test": "",
    }
    assert main(job(tmp_path / "run", changes)) == 0
    found = results(tmp_path / "run")
    assert found["gate"]["certified"]
    assert found["gate"]["max_entropy"] > 0
    first, second = (each["gate"]["calibration"] for each in found["train"]["rounds"])
    assert first["questions"] == second["questions"] == found["train"]["labeled"] - 2 == 12
    teacher, student = (chains(tmp_path / "run", f"{n}*calibration*/*.jsonl") for n in "ts")
    assert len({name for name, _ in teacher + student}) == 24
    assert len(rows(tmp_path / "run/decisions.jsonl")) == 22


@pytest.mark.slow
def test_a_round_without_calibration_keeps_the_teachers_stricter_threshold(job, tmp_path):
    never_said = {"answer": "9", "chain": "The answer is 9."}
    lines = [{"question": question.text, **never_said} for question in generate(9, 1, "many")]
    changes = {"data.labeled": write(tmp_path / "labeled.jsonl", lines), "data.num_validation": 0}
    changes |= {"gate.target_precision": 0.5, "train.steps": 2, "train.rounds": 2, "data.test": ""}
    assert main(job(tmp_path / "run", changes | {"sampling.temperature": 0.2})) == 0
    gates = [each["gate"] for each in results(tmp_path / "run")["train"]["rounds"]]
    assert [gate["calibration"]["questions"] for gate in gates] == [7, 0]
    assert [gate["max_entropy"] for gate in gates] == [0, 0]
