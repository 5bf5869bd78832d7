"""The per-class table against a count of the output files, and when a collapse is reported."""

import dataclasses
import html
import random
import re
import statistics

import numpy as np
import pytest
from scipy import stats

import semicot_jax
from semicot_jax.answers.built_in import TASKS
from semicot_jax.config import load_settings
from semicot_jax.consensus.decision import PLAIN_VOTE, decide
from semicot_jax.evaluation.class_metrics import ClassMetrics
from semicot_jax.evaluation.collapse import find_collapse
from semicot_jax.generation.local import LocalBackend
from semicot_jax.methods import Context
from semicot_jax.methods.method import methods_to_train
from semicot_jax.planning.preview.rehearsal import Rehearsal
from semicot_jax.records import Chain, Question, Sampled
from semicot_jax.report.summary import summary
from semicot_jax.student.rounds import relabel
from tests.outputs import results, rows
from tests.report.stages import page, stage_results
from tests.selecting import select, write


def asked(number, votes, gold=None):
    chains = [f"Thought {place}. The answer is ({vote})." for place, vote in enumerate(votes)]
    question = {"id": number, "question": f"Ticket {number}?", "choices": ["w", "x", "y", "z"]}
    return question | {"chains": chains, "answer": gold}


def select_choices(folder, pool, labeled):
    lines = [asked(-1 - number, gold * 4, gold) for number, gold in enumerate(labeled)]
    calibration = f"data.calibration={write(folder / 'labeled.jsonl', lines)}"
    assert select(folder, pool, "data.answer_type=choice", calibration) == 0
    return results(folder)["gate"]["classes"]


def test_the_table_equals_a_count_of_the_output_files(tmp_path):
    draw, pool = random.Random(0), []
    for number in range(120):
        gold, usual = draw.choice(["A", "B", "C", "D", None]), draw.choice("ABC")
        pool.append(asked(number, draw.choices([usual, "A"], [6, 1], k=draw.randint(2, 4)), gold))
    labeled = "AAABBCDD"
    table = select_choices(tmp_path, pool, labeled)["rows"]
    decisions, kept = rows(tmp_path / "decisions.jsonl"), rows(tmp_path / "selected.jsonl")
    accepted = [(d["answer"], pool[d["id"]]["answer"]) for d in decisions if d["accepted"]]
    assert 0 < len(accepted) < len(pool)
    assert [row["class"] for row in table] == list("ABCD")
    for name, row in zip("ABCD", table, strict=True):
        own = [each for each in kept if each["answer"] == name]
        questions, gold = len({each["id"] for each in own}), [q["answer"] for q in pool].count(name)
        scored = [truth for answer, truth in accepted if answer == name and truth]
        test = stats.binomtest(scored.count(name), len(scored)) if scored else None
        voted = [d["accepted"] for d in decisions if statistics.mode(d["answers"]) == name]
        assert row == {
            "class": name,
            "labeled": labeled.count(name),
            "labeled_share": labeled.count(name) / len(labeled),
            "kept_chains": len(own),
            "kept_share": len(own) / len(kept),
            "kept_questions": questions,
            "kept_question_share": questions / len({each["id"] for each in kept}),
            "accepted": [answer for answer, _ in accepted].count(name),
            "vote_coverage": statistics.fmean(voted) if voted else None,
            "vote_coverage_n": len(voted),
            "precision": test and test.statistic,
            "precision_ci": test and list(test.proportion_ci(method="wilson")),
            "precision_n": len(scored),
            "coverage": [truth for _, truth in accepted].count(name) / gold,
            "recall": scored.count(name) / gold,
            "coverage_n": gold,
        }


def test_a_collapse_leads_without_gold_answers_in_the_pool(tmp_path, capsys):
    pool = [asked(number, "AA" if number else "BB") for number in range(16)]
    table = select_choices(tmp_path, pool, "ABCD" * 10)["rows"]
    lead = (
        'The pseudo-labels have collapsed: 30 of 32 kept chains have the answer "A", against 25% '
        "of the labeled questions."
    )
    printed = capsys.readouterr().out
    assert printed.lstrip().startswith(lead)
    assert f"<h1>{lead}" in html.unescape((tmp_path / "report.html").read_text())
    assert re.search(r"\nD +25.0% \(10\) +0.0% \(0\) +0.0% \(0\) +-\n", printed)
    assert re.search(r"coverage by vote\nA .* 100.0% of 15\n", printed)
    assert "task.system" in printed
    assert {row[name] for row in table for name in ("precision", "coverage", "recall")} == {None}


def test_a_collapse_in_chains_that_were_gated_before_leads_too(job, tmp_path, capsys):
    labeled = [{"question": f"Is {n} odd?", "answer": "yes" if n % 2 else "no"} for n in range(24)]
    labeled = [row | {"chain": f"The answer is {row['answer']}."} for row in labeled]
    kept = [
        {"id": n, "question": f"Is {n} big?", "answer": said, "chain": f"The answer is {said}."}
        for n, said in [(0, "no"), *((n, "yes") for n in range(30))]
    ]
    fields = {"data.answer_type": "yes_no", "data.unlabeled": "", "data.test": ""}
    fields["data.num_validation"] = 0
    fields["data.labeled"] = write(tmp_path / "labeled.jsonl", labeled)
    fields["data.chains"] = write(tmp_path / "selected.jsonl", kept)
    found = semicot_jax.run("custom", tmp_path / "run", job.defaults | fields)
    assert [row["kept_chains"] for row in found["classes"]["rows"]] == [30, 1]
    printed = capsys.readouterr().out
    assert printed.lstrip().startswith("The pseudo-labels have collapsed: 30 of 31 kept chains")
    assert "coverage" not in printed
    assert "<td>96.8% (30)</td>" in (tmp_path / "run/report.html").read_text()


def collapse(kept, **references):
    named = {name: dict(enumerate(counts)) for name, counts in references.items()}
    found = find_collapse(dict(enumerate(kept)), named)
    return found and (sorted(found["dominant"]), sorted(found["vanished"]))


@pytest.mark.parametrize(
    ("kept", "references", "expected"),
    [
        ([15, 1], {"labeled": [20, 20]}, ([0], [1])),
        ([11, 11, 10, 0], {"labeled": [10] * 4}, ([], [3])),
        ([333, 333, 333, 1], {"labeled": [10] * 4}, ([], [3])),
        ([25] * 20 + [0] * 57, {"labeled": [2] * 77}, ([], list(range(20, 77)))),
        ([0, 0, 0, 5], {"labeled": [5, 14, 10, 11], "gold": [13, 8, 8, 11]}, ([3], [])),
        ([3, 0, 0, 0], {"labeled": [10] * 4}, None),  # too few to tell
        ([30, 2, 0, 0], {"labeled": [36, 2, 1, 1]}, None),  # the task is imbalanced
        ([30, 2], {"labeled": [20, 20], "gold": [55, 5]}, None),  # and so is this pool
        ([6000, 4000], {"labeled": [5000, 5000]}, None),  # certain, but small
        ([0, 0], {"labeled": [20, 20]}, None),
        ([30, 2], {}, None),
    ],
)
def test_what_counts_as_a_collapse(kept, references, expected):
    assert collapse(kept, **references) == expected


@pytest.mark.parametrize(("classes", "labeled", "kept"), [(2, 10, 8), (4, 40, 12), (100, 150, 60)])
def test_chance_seldom_looks_like_a_collapse(classes, labeled, kept):
    draw, alarms = np.random.default_rng(0), 0
    for shares in draw.dirichlet(np.ones(classes), 200):
        reference = draw.multinomial(labeled, shares)
        alarms += bool(collapse(draw.multinomial(kept, shares), labeled=reference))
    assert alarms <= 4


def measured(task, pool, labeled=()):
    metrics = ClassMetrics([Question(0, "?", answer=answer) for answer in labeled])
    for decision in decide(pool, task, PLAIN_VOTE):
        metrics.add(decision)
    return metrics.result()


def test_letters_are_expected_to_be_even_only_if_the_options_differ():
    def found(options):
        chains = (Chain("The answer is (A)."),) * 2
        pool = [Sampled(Question(n, "?", options(n)), chains) for n in range(30)]
        return measured(TASKS["choice"], pool)["classes"]["collapse"]

    assert found(lambda n: (f"a{n}", f"b{n}", f"c{n}"))["dominant"] == {"A": 1 / 3}
    assert found(lambda _: ("spam", "news", "other")) is None


def test_a_later_round_is_compared_with_the_labeled_questions_too():
    settings, task = load_settings("custom"), TASKS["yes_no"]
    chains = Chain("The answer is yes."), Chain("So the answer is yes.")
    student = Rehearsal(settings, task, LocalBackend(settings, "student"), reply=lambda _: chains)
    method = methods_to_train(settings.train, task, with_controls=False)[0]
    labeled = [Question(n, f"{n}?", answer="no" if n % 4 else "yes") for n in range(20)]
    pool = [Question(n, f"Is {n}?") for n in range(20)]
    context = Context(method.config, task, 0, labeled)
    found = relabel(student, method, 1, pool, (), context, False).metrics["gate"]["classes"]
    assert [row["labeled_share"] for row in found["rows"]] == [0.25, 0.75]
    assert found["collapse"]["dominant"] == {"yes": 0.25}


def test_hundreds_of_classes_stay_readable_and_their_names_stay_text(tmp_path):
    names = [f"class {number}" for number in range(300)] + ["<b>{0}\x1b[2J\n"]
    task = dataclasses.replace(
        TASKS["text"],
        read_answer=lambda chain, _: chain.text,
        read_gold=lambda question: question.answer,
        classes=lambda _: names,
    )
    pool = [Sampled(Question(n, "?"), (Chain(names[-1]),) * 2) for n in range(40)]
    found = stage_results(tmp_path)["sample"]
    assert "classes" not in found["gate"]  # its answers are open
    found["gate"] |= measured(task, pool, names)
    printed, report = summary(found), page("sample", found)
    assert len(printed.splitlines()) < 45
    assert max(map(len, printed.splitlines())) < 400
    assert "\n<b>{0}\\x1b[2J\\n " in printed
    assert "\x1b" not in printed
    assert "<b>" not in report
    assert report.count("<td>class ") == 300
