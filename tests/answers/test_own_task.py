"""A user's own `Task`: its defaults, its verifier, its errors, and what it is allowed to see."""

import dataclasses
import functools
import json
import re
import sys
import types

import pytest

import semicot_jax
from semicot_jax import Chain, Question, Task, UserError
from semicot_jax.answers import TASKS
from semicot_jax.answers.resolve import named, resolve
from semicot_jax.answers.votes import read_vote
from semicot_jax.config import load_settings
from semicot_jax.consensus import decision as deciding
from semicot_jax.consensus.early_stop import Stopper
from semicot_jax.data.load import load_data
from semicot_jax.data.task import load_task
from semicot_jax.methods import Context, contrastive, filters
from semicot_jax.methods.method import methods_to_train
from semicot_jax.presets import FILTERS, PRESETS
from semicot_jax.records import Sampled
from semicot_jax.runtime import workers
from semicot_jax.settings import Gate, TaskFields, Train
from tests.outputs import rows
from tests.selecting import line, select, write

QUESTION = Question(1, "How many?")
ODD = Task("number", verify=lambda answer: int(answer) % 2 == 1 or "it is even")
MODULE = """\
import os
from semicot_jax import Task

def make(least):
    return lambda answer: int(answer) >= least or f"process {os.getpid()}"

TASK = Task("number", verify=make(2))
"""


def resolved(task, **fields):
    with named(task) as name:
        return resolve(name, TaskFields(**fields))


def last_word(chain, question):
    return found[-1] if (found := re.findall(r"is (\w+)", chain.text)) else None


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes `own_task.py` to the current directory, which is not on the path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield (tmp_path / "own_task.py").write_text
    for name in ("own_task", "own_rules"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("chain", "answer"),
    [
        (Chain("<think>It is red.</think>It is blue."), "blue"),
        (Chain("<think>It is red.</think>I cannot say."), None),
        (Chain("<think>It is red.\nOr", "length"), None),
        (Chain("It is blue.\nThe answer is blue.\nQ: And the sun?\nA: It is red."), "blue"),
        (Chain("It is blue.\nSo it is bl", "length"), "blue"),
    ],
)
def test_a_reader_gets_only_the_finished_reply(chain, answer):
    assert read_vote(chain, QUESTION, resolved(Task(read_answer=last_word)), "off").answer == answer


def test_the_other_functions_follow_the_reader_and_the_equality():
    task = resolved(Task(read_answer=last_word, equivalent=lambda a, b: a.lower() == b.lower()))
    assert task.needs_follow_up("The sky, then.", QUESTION)
    assert not task.needs_follow_up("It is blue.", QUESTION)
    assert task.is_right("BLUE", task.read_gold(Question(1, "", answer=" blue ")))
    worked = [Question(1, "", answer="blue", chain=text) for text in ("It is blue.", "The sky.")]
    shown = [task.with_answer_line(each).chain for each in worked]
    assert shown == ["It is blue.", "The sky.\nThe answer is blue."]


@pytest.mark.parametrize(
    "task",
    [
        ODD,
        Task("number", verify=lambda chain, asked, final: final != "2"),
        Task("number", verify=lambda text, question, banned="2": banned not in text),
        Task(read_answer=lambda text: text[-2], verify=ODD.verify),
        dataclasses.replace(TASKS["number"], verify=lambda answer, text: answer != "2"),
    ],
)
@pytest.mark.parametrize("audit", ["after_vote", "off"])
def test_a_vetoed_majority_loses_the_vote(task, audit):
    found = semicot_jax.gate([line(2, 2, 2, 3, 3, answer=3)], task, max_entropy=1, audit=audit)
    assert found.decisions[0].answers == [None, None, None, "3", "3"]
    assert [row["answer"] for row in found.kept] == ["3"]
    figures = found.figures
    assert figures["verifier"] == {"chains": 5, "vetoed": 3}
    assert (figures["precision"], figures["unreadable"]) == (1, 0)


@pytest.mark.parametrize("name", ["custom", "text"])
def test_an_answer_format_works_with_a_reader_that_expects_the_whole_format(name):
    task = Task(name, lambda text: re.search(r"=> (\w+)", text)[1].upper(), verify=ODD.verify)
    lines = [{"question": "How many?", "chains": ["So\n=> 3", "Thus\n=> 3", "=> 2"]}]
    found = semicot_jax.gate(lines, task, answer_format="=> {answer}", max_entropy=1)
    assert (found.decisions[0].answers, found.decisions[0].failures) == (["3", "3", None], {})
    assert "=> YOUR_ANSWER" in found.kept[0]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("name", "written", "answers"),
    [
        ("number", ["1,200", "$1200", "many"], ["1200", "1200", None]),
        ("label", ["Log In", "log_in", "other"], ["log_in", "log_in", None]),
        ("text", ["Paris", "paris", "Rome"], ["paris", "paris", "rome"]),
        ("date", ["March 3, 2020", "2020-03-03", "soon"], ["2020-03-03", "2020-03-03", None]),
    ],
)
def test_a_built_in_type_gives_its_form_to_what_a_users_functions_read(name, written, answers):
    task = Task(name, lambda text: text.split("=>")[1], lambda q: q.answer.split("#")[1])
    lines = [{"question": "Q", "chains": [f"=> {a}" for a in written], "answer": f"#{written[0]}"}]
    labels = ["log_in", "spam"] if name == "label" else []
    found = semicot_jax.gate(lines, task, max_entropy=1, labels=labels)
    assert (found.decisions[0].answers, found.figures["precision"]) == (answers, 1)


def test_a_users_gold_reader_is_not_given_a_pseudo_label():
    task = resolved(Task("number", read_gold=lambda question: question.answer.split("#")[1]))
    pool = [Sampled(QUESTION, (Chain("1 + 2 = 3. The answer is 3."),) * 2)]
    context = Context(PRESETS["semicot"], task, labeled=[Question(2, "B?", answer="So #5")])
    labels = contrastive.two_tasks.select(deciding.decide(pool, task, Gate()), context)
    bare = labels.groups[0][0][1], labels.labeled[0]
    assert [each.question.chain for each in bare] == ["The answer is 3.", "The answer is 5."]


def test_a_source_and_entailment_go_by_the_type_that_a_task_builds_on():
    def loaded(task, fields):
        with named(task) as name:
            settings = load_settings("quickstart", {"data.answer_type": name, **fields})
            return load_data(settings, found := load_task(settings)) and found

    text, entailment = Task("text", verify=ODD.verify), {"gate.clustering": "entailment"}
    assert loaded(ODD, {}).veto
    with pytest.raises(UserError, match=r"entailment is for free text, .* builds on number"):
        loaded(ODD, entailment)
    with pytest.raises(UserError, match="generated needs number"):
        loaded(text, entailment)


def test_the_step_audit_stays_beside_a_verifier():
    chains = ["1 + 1 = 3. The answer is 3.", "1 + 2 = 3. The answer is 3."]
    found = semicot_jax.gate([{"question": "How many?", "chains": chains}], task=ODD)
    assert found.decisions[0].sound == [False, True]
    assert [row["chain"] for row in found.kept] == chains[1:]


def test_a_verifier_is_added_to_labels_that_come_from_the_calibration_lines():
    task = Task("label", verify=lambda answer, question: answer != "refund" or "$" in question.text)
    known = [line(a, a, answer=a, question=f"$ {a}") for a in ("refund", "log_in")]
    pool = [line("Refund", "refund", "Log in", "other", question=q) for q in ("$5?", "Hi")]
    found = semicot_jax.gate(pool, task, calibration=known)
    expected = [["refund", "refund", "log_in", None], [None, None, "log_in", None]]
    assert [decision.answers for decision in found.decisions] == expected
    with pytest.raises(UserError, match=r"Pass labels="):
        semicot_jax.gate(pool, task)


def test_calibration_and_early_stops_count_no_vetoed_vote():
    known = [line(2, 2, 2, 3, 3, answer=3, question=f"Q{n}") for n in range(60)]
    assert semicot_jax.gate(known[:1], ODD, calibration=known).figures["certified"]
    assert not semicot_jax.gate(known[:1], calibration=known).figures["certified"]
    enough = Stopper("esc", 8, resolved(ODD), Gate(audit="off")).watch
    settled = [enough(QUESTION)([Chain(f"The answer is {n}.")] * 5) for n in (2, 3)]
    assert settled == [False, True]


@pytest.mark.parametrize("name", sorted(FILTERS))
def test_no_filter_learns_a_vetoed_chain_as_right(name):
    task = resolved(dataclasses.replace(ODD, classes=lambda question: ["2", "3", "5"]))
    chains = [
        tuple(Chain(f"Way {'abcdef'[i]}. The answer is {a}.", "stop", (-1.0,)) for i, a in answers)
        for answers in map(enumerate, ([2, 2, 2, 3, 3, 5], [3, 3, 3, 3, 2, 5]))
    ]
    pool = [Sampled(Question(0, "A?", answer="2"), chains[0])]
    pool += [Sampled(Question(1, "B?", answer="3"), chains[1])]
    method = dataclasses.replace(PRESETS["semicot"], threshold=0.3)
    select_ = getattr(filters, name, None) or getattr(contrastive, name)
    context = Context(method, task, second_answer=lambda question: "23"[question.id])
    labels = select_.select(deciding.decide(pool, task, Gate(max_entropy=1)), context)
    kept = [chain for groups in labels.groups for group in groups for chain in group]
    assert any("is 3." in chain.question.chain for chain in kept)
    assert all(chain.value < 0 for chain in kept if "is 2." in chain.question.chain)


def test_the_methods_that_use_classes_take_labels():
    task = resolved("label", labels=("log_in", "refund", "spam"))
    (method,) = methods_to_train(Train(method="debiaspl", steps=4), task, with_controls=False)
    pool = [
        Sampled(Question(n, f"Q{n}"), (Chain(f"The answer is {label}."),) * 2)
        for n, label in enumerate(["Refund", "refund", "log in"])
    ]
    decisions, context = [*deciding.decide(pool, task, Gate())], Context(method.config, task)
    prior = method.filter.select(decisions, context).statistics["prior"]
    assert prior == pytest.approx({"log_in": 4 / 12, "refund": 7 / 12, "spam": 1 / 12})
    thresholds = filters.curriculum.select(decisions, context).statistics["thresholds"]
    assert thresholds == pytest.approx({"log_in": 0.8 / 3, "refund": 0.8})


def test_only_the_gold_reader_and_matches_gold_see_a_gold_answer():
    seen = {}

    def spy(name, function):
        return lambda *given: seen.setdefault(name, []).append(given) or function(*given)

    functions = {
        "read_answer": last_word,
        "own_part": lambda text, question: text,
        "needs_follow_up": lambda text, question: False,
        "equivalent": str.__eq__,
        "verify": lambda text, question, answer: True,
        "matches_gold": str.__eq__,
        "read_gold": lambda question: question.answer,
    }
    task = Task(**{name: spy(name, function) for name, function in functions.items()})
    assert semicot_jax.gate([line(3, 3, answer="secret")], task).kept
    assert seen.keys() == functions.keys()
    assert {name for name in seen if "secret" in repr(seen[name])} == {"read_gold", "matches_gold"}


def fails_on_13(function, *given):
    if "13" in repr(given):
        raise ZeroDivisionError("unlucky\n\x1b[2J")
    return function(*given)


@pytest.mark.parametrize(
    ("field", "function"),
    [
        ("read_answer", last_word),
        ("equivalent", str.__eq__),
        ("verify", lambda *_: True),
        ("own_part", lambda text, question: text),
        ("needs_follow_up", lambda *_: False),
    ],
)
def test_an_error_costs_its_chain_and_is_reported_once(field, function, capsys):
    task = Task(**{"read_answer": last_word, field: functools.partial(fails_on_13, function)})
    lines = [line(13, 3, 3, id=name, question=name, answer=3) for name in "abc"]
    found = semicot_jax.gate(lines, task, max_entropy=1)
    assert [decision.answers for decision in found.decisions] == [[None, "3", "3"]] * 3
    assert len(found.kept) == 3
    errors = found.figures["task_errors"]
    assert errors["chains"] == 3
    assert errors["first"].startswith(f"{field}, on question a (chains, item 1): ZeroDivisionError")
    assert "unlucky ?[2J (test_own_task.py, line " in errors["first"]
    assert capsys.readouterr().err.count("unlucky") == 1
    assert not resolved(task).needs_follow_up("It is 13.", QUESTION)  # as the sampler calls it


def test_a_small_set_that_fails_does_not_end_a_run_in_which_the_task_has_worked():
    def answers(task, answer):
        pool = [Sampled(QUESTION, (Chain(f"The answer is {answer}."),) * 2)]
        return [each.answers for each in deciding.decide(pool, task, deciding.PLAIN_VOTE)]

    task = resolved(ODD)
    assert answers(task, 3) + answers(task, 2.5) == [["3", "3"], [None, None]]
    with pytest.raises(UserError, match="on 2 of 2 chains"):
        answers(resolved(ODD), 2.5)


def test_an_error_on_a_pair_costs_the_later_answer_and_one_in_scoring_costs_no_vote():
    task = Task(read_answer=last_word, equivalent=lambda a, b: a == b or int(a) == int(b))
    (found,) = semicot_jax.gate([line(3, "x", "03", 4)], task).decisions
    assert (found.answers, found.clusters) == (["3", None, "03", "4"], [0, -1, 0, 1])
    task = Task(read_answer=last_word, matches_gold=lambda a, gold: int(a) == int(gold))
    found = semicot_jax.gate([line("x", "x", 3, answer=3)], task, max_entropy=1)
    assert (found.decisions[0].majority, found.figures["precision"]) == ("x", 0)
    assert found.figures["task_errors"]["chains"] == 2


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (
            Task("number", verify=lambda text: text.answer),
            r"4 of 4 chains.* verify.*AttributeError",
        ),
        (Task(read_answer=lambda chain: re.findall("is", chain)[0]), "4 of 4 .*TypeError"),
        (Task(read_answer=lambda reply: "3"), r"read_answer takes \(reply\).*\(chain, question\)"),
        (Task("text", verify=lambda c, answer, q: True), r"takes \(text, question, answer\)"),
        (Task(read_answer="3"), "read_answer is '3'. It must be a function"),
        (
            Task(read_answer=lambda *_: 3),
            r"item 1: .* returns 3 \(of type int\).* a string or None",
        ),
        (Task("number", verify=lambda text: re.match("T", text)), "verify returns .*Match"),
        (Task("number", equivalent=lambda a, b: None), "returns None.* True or False"),
        (Task("numbr", verify=bool), "'numbr' has no read_answer"),
        (Task("text", read_gold=lambda q: q.gold), "item 1: the task's read_gold raises Attr"),
        (
            Task("text", equivalent=lambda a, b: int(a) == int(b)),
            "item 1: on the gold answer '3 hats'",
        ),
        (Task("number", veto=lambda *_: False), "with its verifier as verify="),
        (last_word, "must be a semicot_jax.Task"),
        (Task(last_word), "first argument is its name"),
    ],
)
def test_a_mistake_in_a_task_is_one_message(task, message):
    with pytest.raises(UserError, match=message):
        semicot_jax.gate([line(3, 3, 3, 4, answer="3 hats")], task)


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("own_task:make", MODULE, "not a Task"),
        ("own_task:TAKS", MODULE, "no attribute 'TAKS'"),
        ("own_task.py:TASK", MODULE, "such as mine:NAME for NAME in the file mine.py"),
        ("own_task:TASK", "\nimport absent", r"No module named 'absent' \(own_task.py, line 2\)"),
        ("own_task:TASK", MODULE.replace("verify", "check"), "'check' .own_task.py, line 7"),
        ("<python>:task", "", "Pass it again as task="),
    ],
)
def test_a_name_that_gives_no_task_is_one_message(module, tmp_path, capsys, name, source, message):
    module(source)
    assert select(tmp_path, [line(3)], f"data.answer_type={name}") == 2
    (printed,) = capsys.readouterr().err.splitlines()
    assert re.search(message, printed)


def test_the_files_say_what_was_vetoed_and_what_failed(module, tmp_path):
    module(MODULE.replace('f"process {os.getpid()}"', '"too few"'))
    lines = [line(1, 3, 3, 2.5, question="A"), line(1, 1, question="B")]
    assert select(tmp_path, lines, "data.answer_type=own_task:TASK", "gate.max_entropy=1") == 0
    first, second = rows(tmp_path / "decisions.jsonl")
    assert first["vetoed"] == [{"chain": 0, "answer": "1", "reason": "too few"}]
    assert [(e["chain"], e["function"]) for e in first["task_errors"]] == [(3, "verify")]
    assert (first["answer"], second["answer"], second["reason"]) == ("3", None, "vetoed")
    (shown,) = rows(tmp_path / "samples.jsonl")[1]["chains"]
    assert (shown["answer"], shown["vetoed"]["reason"]) == (None, "too few")
    (sentence,) = json.loads((tmp_path / "results.json").read_text())["left_out"]
    assert re.search(r"1 of 6 chains.*ValueError.*own_task.py, line 5", sentence)


@pytest.mark.parametrize("is_named", [True, False])
def test_a_sweep_runs_again_once_its_task_is_edited(module, tmp_path, capsys, is_named):
    module("from own_rules import LEAST\n" + MODULE.replace("make(2)", "make(LEAST)"))
    fields = {"data.chains": write(tmp_path / "in.jsonl", [line(1, 1, 3, 3, 3)])}
    fields |= {"sweep.grid.gate.max_entropy": [1], "compilation_cache": ""}

    def run(least):
        (tmp_path / "own_rules.py").write_text(f"LEAST = {least}")
        for name in ("own_task", "own_rules"):
            sys.modules.pop(name, None)
        task = (
            "own_task:TASK"
            if is_named
            else Task("number", verify=lambda answer: int(answer) >= least)
        )
        semicot_jax.run("select", tmp_path / "run", fields, task=task)
        (row,) = rows(*tmp_path.glob("run/trials/*/decisions.jsonl"))
        return capsys.readouterr().err.count("\nTrial "), row["answer"]

    assert [run(2), run(2), run(4)] == [(1, "3"), (0, "3"), (1, None)]


def test_workers_run_a_named_task_unless_it_was_edited_since(module, monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 2)
    monkeypatch.setattr(deciding, "_CHUNKS_WITHOUT_WORKERS", 0)
    monkeypatch.setitem(sys.modules, "__main__", types.ModuleType("__main__"))

    def decided(task):
        (decision,) = semicot_jax.gate([line(1, 3)], task).decisions
        assert decision.answers == [None, "3"]
        return decision.vetoes[0].reason

    module(MODULE)
    in_worker = decided("own_task:TASK")
    here = decided(sys.modules["own_task"].TASK)
    module(MODULE.replace("make(2)", "make(0)"))
    assert in_worker != here == decided("own_task:TASK")
