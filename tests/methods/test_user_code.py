"""Editing a user's own part, or anything of theirs that it imports, makes its results stale."""

import sys
import types

import pytest

from semicot_jax.errors import UserError
from semicot_jax.main import main
from semicot_jax.methods.method import Method
from semicot_jax.runtime.user_code import sources
from semicot_jax.settings import Train
from tests.outputs import losses
from tests.selecting import line, write

FILES = {
    "own_parts/__init__.py": "",
    "own_parts/parts.py": (
        "import json, numpy, semicot_jax.records\n"
        "from own_numbers import FACTOR\n"
        "from .shapes import flat\n\n"
        "def schedule(done):\n    from own_parts import late\n    return FACTOR * flat(done)\n"
    ),
    "own_parts/shapes.py": "def flat(done):\n    return 1.0\n",
    "own_parts/late.py": "LATE = 1\n",
    "own_parts/unused.py": "UNUSED = 1\n",
    "own_numbers.py": "FACTOR = 1\n",
}


def forget_imports():
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "own_parts").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    forget_imports()


def code():
    return Method.resolve("semicot", Train(schedule="own_parts.parts:schedule")).user_code()


def test_the_code_is_the_module_and_what_it_imports_of_the_users(folder):
    assert sorted(code()) == sorted(text for name, text in FILES.items() if "unused" not in name)


def test_a_part_may_be_in_the_script_that_is_run(folder, monkeypatch):
    script = types.SimpleNamespace(__spec__=None, __file__=str(folder / "own_numbers.py"))
    monkeypatch.setitem(sys.modules, "__main__", script)
    assert sources(["__main__"]) == ["FACTOR = 1\n"]


def test_an_edit_counts_once_it_is_imported(folder):
    before = code()
    (folder / "own_numbers.py").write_text("FACTOR = 10\n")
    assert code() == before
    forget_imports()
    assert "FACTOR = 10\n" in code()


@pytest.mark.parametrize("broken", ["\nFACTOR = (", "\nFACTOR = unknown"])
def test_a_broken_module_is_named_with_its_line(folder, broken):
    (folder / "own_numbers.py").write_text(broken)
    with pytest.raises(UserError, match=r"train.schedule is .*own_numbers.py, line 2"):
        code()


@pytest.mark.slow
def test_a_sweep_runs_again_just_the_trials_whose_code_was_edited(tiny_llama, folder, capsys):
    fields = {  # without labeled examples, the schedule scales the whole loss
        "sweep.grid.train.schedule": "constant,own_parts.parts:schedule",
        "compilation_cache": folder / "cache",
        "model.name": tiny_llama[0],
        "data.chains": write(folder / "pool.jsonl", [line(1, 1)]),
        "train.steps": 1,
        "train.batch_size": 2,
        "train.remat": False,
    }
    overrides = [f"--config.{name}={value}" for name, value in fields.items()]

    def trials_run():
        forget_imports()
        assert main(["--config=custom", f"--workdir={folder}/run", *overrides]) == 0
        return capsys.readouterr().err.count("\nTrial ")

    def first_losses():
        return sorted(losses(trial, "semicot")[0] for trial in (folder / "run/trials").iterdir())

    assert (trials_run(), trials_run()) == (2, 0)
    usual, _ = first_losses()
    (folder / "own_numbers.py").write_text("FACTOR = 10\n")
    assert trials_run() == 1
    assert first_losses() == pytest.approx([usual, 10 * usual], rel=1e-4)
