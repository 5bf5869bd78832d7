import collections
import dataclasses
import math

import pytest

from semicot_jax.answers import TASKS
from semicot_jax.config import load_settings
from semicot_jax.consensus.decision import decide
from semicot_jax.data.formats.chains_file import read_chains
from semicot_jax.data.load import load_data
from semicot_jax.errors import UserError
from semicot_jax.generation.generator import load_teacher
from semicot_jax.labeling.pool import label_pool
from semicot_jax.main import main
from semicot_jax.workdir import event_file
from tests.outputs import results
from tests.selecting import line, write

LINES = [line(1, 1, 1, question="One?"), line(1, 2, 2, question="Two?"), line(question="None?")]


def pool_of(path):
    settings, task = load_settings("custom", {"data.chains": path}), TASKS["number"]
    return label_pool(load_teacher(settings, task, None), load_data(settings, task), (), None)


def test_every_iteration_gives_the_same_decisions_even_after_an_unfinished_one(tmp_path):
    pool = pool_of(path := write(tmp_path / "in.jsonl", LINES))
    next(iter(pool))
    expected = list(decide(read_chains(str(path)), TASKS["number"], pool.calibration.gate))
    assert list(pool) == list(pool) == expected
    assert [each.example.text for each in pool.candidates] == ["One?"]


@pytest.mark.parametrize("lines", [LINES[:1], [LINES[0], line(2, 2, 1), LINES[2]]])
def test_a_chains_file_that_changes_is_never_paired_with_earlier_answers(tmp_path, lines):
    pool = pool_of(path := write(tmp_path / "in.jsonl", LINES))
    assert len(list(pool)) == 3
    write(path, lines)
    with pytest.raises(UserError, match="line 2: its chains changed"):
        list(pool)


def test_each_chain_is_read_and_audited_once_for_all_controls(job, tmp_path, monkeypatch):
    calls, task = collections.Counter(), TASKS["number"]

    def counted(name):
        def call(chain, question):
            calls[name] += question.origin.startswith(str(job.defaults["data.unlabeled"]))
            return getattr(task, name)(chain, question)

        return call

    counting = dataclasses.replace(
        task, read_answer=counted("read_answer"), verify=counted("verify")
    )
    monkeypatch.setitem(TASKS, "number", counting)
    monkeypatch.setattr(event_file, "UPDATE_SECONDS", math.inf)  # the running curves read some too
    changes = {"train.steps": 1, "train.controls": "ungated,random,gold", "data.num_validation": 0}
    assert main(job(tmp_path, changes | {"evaluation.arms": "semicot_demos"})) == 0
    assert len(results(tmp_path)["train"]["controls"]) == 3
    assert calls == {"read_answer": 22 * 4, "verify": 22 * 4}
