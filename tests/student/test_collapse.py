"""What the job exports and says when training ruins the student."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from semicot_jax.data.generated import generate
from semicot_jax.main import main
from semicot_jax.report import verdicts
from tests.outputs import results
from tests.selecting import write


@pytest.mark.slow
def test_a_collapse_at_the_first_checkpoint_exports_the_starting_weights(
    job, teacher, tmp_path, capsys
):
    worked = {"answer": "3", "chain": "The answer is 3."}
    lines = [{"question": question.text, **worked} for question in generate(16, 1, "collapse")]
    changes = {"data.labeled": write(tmp_path / "labeled.jsonl", lines), "data.num_validation": 8}
    changes |= {"train.steps": 4, "train.learning_rate": 10, "train.remat": False}
    changes |= {"data.num_unlabeled": 8, "gate.max_entropy": 1, "data.test": ""}
    assert main(job(tmp_path / "run", changes)) == 0
    train = results(tmp_path / "run")["train"]
    assert (train["collapsed"], train["steps"], train["chosen_step"]) == (True, 2, 0)
    assert (train["unlabeled_used"], train["precision"]) == (0, None)
    exported = load_file(tmp_path / "run/export/model.safetensors")
    for name, weight in load_file(teacher / "model.safetensors").items():
        np.testing.assert_array_equal(exported[name], weight)
    assert "export/ holds the starting weights" in capsys.readouterr().out
    assert "the export is the untrained model.</h1>" in (tmp_path / "run/report.html").read_text()


def test_the_summary_names_collapsed_weights_and_controls():
    fell = {"steps": 4, "collapsed": True, "unlabeled_used": 0.5}
    controls = {"supervised": fell | {"chosen_step": 0}, "gold": fell | {"chosen_step": 2}}
    train = fell | {"method": "ttrl", "chosen_step": 4, "controls": controls}
    said = " ".join(verdicts.chosen_weights(train))
    assert "export/ holds the collapsed weights" in said
    assert "supervised control is untrained" in said
    assert "gold control collapsed, and is from step 2" in said
