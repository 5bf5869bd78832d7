"""An export records its student's prompt, and a run that names the export uses it."""

import json
import re
import shutil
from pathlib import Path

import pytest
from etils import epath

from semicot_jax import config
from semicot_jax.data.task import load_task
from semicot_jax.errors import UserError
from semicot_jax.generation.generator import load_teacher
from semicot_jax.main import main
from semicot_jax.methods import PseudoLabels
from semicot_jax.methods.method import methods_to_train
from semicot_jax.model.pretrained import open_model
from semicot_jax.model.recorded_prompt import (
    RECORD,
    PromptRecord,
    for_command,
    with_recorded_prompt,
)
from semicot_jax.records import Question
from semicot_jax.settings import Settings
from semicot_jax.student.dataset import Encoder
from semicot_jax.training.export import export
from semicot_jax.workflows.trials import trials
from tests import tiny

WORDING = {
    "data.answer_type": "label",
    "task.system": "Sort tickets.",
    "task.instruction": r"Which team?\nBe brief.",
    "task.answer_format": '{"label": "{answer}"}',
}
QUESTION = Question(1, "I am locked out of the app.")
MANUAL = Path(__file__).parents[2] / "docs/prompts.md"


def settings(fields):
    return config.changed(Settings(), fields)


def recorded(source, folder, fields):
    """Copies a model, and gives it the record of a run with these fields."""
    shutil.copytree(source, folder, dirs_exist_ok=True)
    trained = settings(fields | {"model.name": source})
    record = PromptRecord(trained, load_task(trained))
    (folder / RECORD).write_bytes(record.content(open_model(str(source)).tokenizer))
    return trained


@pytest.fixture
def tickets(tmp_path):
    (path := tmp_path / "labeled.csv").write_text("question,answer\nA?,bug\nB?,Billing\n")
    return WORDING | {"data.labeled": path}


@pytest.fixture
def student(tiny_llama, tickets, tmp_path):
    recorded(tiny_llama[0], tmp_path / "export", tickets)
    return tmp_path / "export"


@pytest.mark.parametrize("chat", [True, False])
def test_training_testing_and_serving_have_the_same_tokens(
    tiny_llama, tickets, tmp_path, monkeypatch, chat
):
    folder = tmp_path / "runs/tickets/export"
    trained = recorded(tiny_llama[0], folder, tickets | {"model.chat": chat})
    base = load_teacher(trained, load_task(trained), None)
    method, *_ = methods_to_train(trained.train, base.task, with_controls=False)
    worked = Question(1, QUESTION.text, answer="bug", chain="Why.")
    [[[example]]] = Encoder(base, method, [worked]).mixture(PseudoLabels([]), (), "").labeled
    learned = example.tokens[: example.prompt_length].tolist()

    later = with_recorded_prompt(settings({"model.name": folder}))
    tested = load_teacher(later, load_task(later), None)
    assert tested.backend.model.tokenizer.encode_prompt(tested.prompt(QUESTION)) == learned

    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```py\n(.*?)```", MANUAL.read_text(), re.S)[1], example := {})
    record, tokenizer = example["record"], example["tokenizer"]
    assert "Billing, bug" in example["text"]
    assert example["tokens"] == learned
    if chat:
        turns = [
            turn | {"content": turn["content"].replace(record["placeholder"], QUESTION.text)}
            for turn in record["messages"]
        ]
        served = tokenizer.apply_chat_template(turns, add_generation_prompt=True)
        assert served["input_ids"] == learned


def test_the_users_fields_win_even_at_their_defaults(student, tmp_path):
    own = with_recorded_prompt(settings({"model.name": student, "task.system": "Mine."}))
    assert (own.task.system, own.task.labels) == ("Mine.", ("Billing", "bug"))
    with for_command(str(tmp_path / "run"), ["task.system", "data.answer_type"]):
        own = with_recorded_prompt(settings({"model.name": student}))
    assert (own.task.system, own.data.answer_type, own.task.labels) == ("", "number", ())
    assert own.task.answer_format == WORDING["task.answer_format"]


def test_each_trial_has_the_prompt_of_its_own_model(student, tiny_llama):
    grid = {
        "sweep.grid.model.name": [student, tiny_llama[0]],
        "sweep.grid.task.system": ["", "Mine."],
    }
    found = [trial.settings() for trial in trials(config.load("custom", grid))]
    assert [(each.data.answer_type, each.task.system) for each in found] == [
        (answer_type, system) for answer_type in ("label", "number") for system in ("", "Mine.")
    ]


def test_the_hub_is_asked_only_by_a_run_that_uses_the_model(student, monkeypatch):
    asked = []

    def snapshot_download(name, revision, allow_patterns):
        asked.append(allow_patterns)
        return str(student)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    imported = {"data.source": "files", "data.chains": "in.jsonl", "train.student": "a/b"}
    for fields in ({"workflow": "select"}, {"workflow": "plan"}, imported):
        idle = settings(fields | {"model.name": "some/student"})
        assert with_recorded_prompt(idle) == idle
    assert not asked
    assert with_recorded_prompt(settings({"model.name": "some/student"})).task.system
    assert asked == [[RECORD, "config.json"]]


def test_no_code_that_a_record_names_is_imported(student):
    (student / RECORD).write_text(json.dumps({"fields": {"data.answer_type": "theirs:TASK"}}))
    with pytest.raises(UserError, match=r"'theirs:TASK'.*name it in data.answer_type"):
        with_recorded_prompt(settings({"model.name": student}))
    own = settings({"model.name": student, "data.answer_type": "mine:TASK"})
    assert with_recorded_prompt(own) == own


def test_a_record_sets_only_the_prompt(student):
    (student / RECORD).write_text(json.dumps({"fields": {"train.loss": "theirs:loss", "seed": 3}}))
    plain = settings({"model.name": student})
    assert with_recorded_prompt(plain) == plain


@pytest.mark.parametrize("content", ["{", "[]", '{"fields": {"model.chat": "perhaps"}}'])
def test_a_damaged_record_is_named(student, content):
    (student / RECORD).write_text(content)
    with pytest.raises(UserError, match=f"{RECORD} is not a record of a prompt"):
        with_recorded_prompt(settings({"model.name": student}))


def test_a_record_is_no_part_of_the_revision_and_goes_with_its_export(student, tiny_llama):
    source = open_model(str(tiny_llama[0]))
    assert open_model(str(student)).revision == source.revision
    export(epath.Path(student), source, tiny.sampler(tiny_llama[0]))
    assert not (student / RECORD).exists()


def test_a_workdir_keeps_its_prompts_when_its_teacher_gets_a_record(job, teacher, tmp_path):
    shutil.copytree(teacher, folder := tmp_path / "export")
    fields = {"model.name": folder, "demonstrations.num_labeled": 0, "data.num_unlabeled": 2}
    fields |= {"data.test": "", "data.num_validation": 0}

    def prompt(name):
        assert main(job(tmp_path / name, fields)) == 0
        return (tmp_path / name / "chains/recipe.json").read_text()

    before = prompt("old")
    recorded(teacher, folder, {})
    assert "step by step" in before
    assert prompt("old") == before
    assert "step by step" not in prompt("new")
