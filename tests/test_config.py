import subprocess
import sys
from pathlib import Path

import pytest

from semicot_jax import config, fields
from semicot_jax.errors import UserError
from semicot_jax.main import main
from semicot_jax.settings import Settings
from semicot_jax.workflows.trials import trials


@pytest.mark.parametrize("name", config.shipped_configs())
def test_a_shipped_config_loads_by_name_and_by_path(name):
    assert config.load_settings(name) == config.load_settings(str(config.shipped_configs()[name]))


def test_overrides_take_the_fields_type():
    settings = config.load_settings(
        "custom",
        {
            "gate.max_entropy": "0",
            "data.path": "007",
            "model.chat": "False",
            "data.num_test": "None",
        }
        | {"evaluation.arms": "('few_shot', 'zero_shot')", "train.controls": ""},
    )
    assert (settings.gate.max_entropy, settings.data.path) == (0.0, "007")
    assert (settings.model.chat, settings.data.num_test) == (False, None)
    assert (settings.evaluation.arms, settings.train.controls) == (("few_shot", "zero_shot"), ())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config.sampling.num_chain=4"], "Did you mean sampling.num_chains?"),
        (["--config.sampling.num_chains", "0"], "sampling.num_chains is '0'"),
        (["--config.sampling.num_chains=2.5"], "a whole number"),
        (["--config.sampling.temperature=nan"], "a number"),
        (["--config.gate.max_entropy=1.5"], "from 0 to 1"),
        (["--config.train.method=gold"], "one of semicot, supervised"),
        (["--config.train.gate=gold"], "would train the exported student on gold"),
        (["--config.train.method=debiaspl"], "share no classes"),
        (["--config.train.loss=crossentropy"], "cross_entropy, domain"),
        (["--config.train.loss=margin"], "needs train.gate debiased"),
        (["--config=quickstart:big"], "takes 0 positional arguments"),
        (["--config.train.labeler=ema"], "train.ema_horizon"),
        (["--config.gate.target_precision=90"], "such as 0.9"),
        (["--config.gate.clustering=entailment"], "data.answer_type=text"),
        (["--config.gate.signal=deepconf", "--config.sampling.early_stop=esc"], "auto or off"),
        (["--config.sweep.grid.gate.max_entropi=0,1"], "Did you mean gate.max_entropy?"),
        (["--config.sweep.grid.gate.max_entropy=0,2"], "from 0 to 1"),
        (["--config.sweep.grid.seed=0,2"], "sweep.seeds"),
        (["--config.sweep.index=0"], "needs a sweep.grid"),
        (["--config.seed"], "has no value"),
        (["--seed=1"], "Unknown argument --seed=1"),
        (["--config=nothing"], "quickstart"),
    ],
)
def test_a_mistake_fails_before_any_work(arguments, message, tmp_path, capsys):
    offline = f"--config.model.name={tmp_path}"
    assert main(["--config=quickstart", f"--workdir={tmp_path / 'run'}", offline, *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_misspelt_field_in_a_file_is_caught(tmp_path, capsys):
    path = tmp_path / "mine.py"
    path.write_text(
        "from semicot_jax.config import default_config\n"
        "def get_config():\n"
        "    config = default_config()\n"
        "    config.train.step = 5\n"
        "    return config\n"
    )
    assert main([f"--config={path}", f"--workdir={tmp_path}"]) == 2
    assert "Did you mean train.steps?" in capsys.readouterr().err


def test_help_and_fields_need_no_jax():
    code = (
        "import sys; from semicot_jax.main import main; main(['--help']); main(['--fields']);"
        "assert 'jax' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "gsm8k" in done.stdout
    assert "sampling.num_chains = 8" in done.stdout


DERIVED = """
from semicot_jax.config import default_config

def get_config(chains="8"):
    config = default_config()
    config.sampling.num_chains = int(chains)
    config.train.checkpoint_every = config.train.get_ref("steps") // 4
    config.train.batch_size = 256 // config.sampling.get_ref("num_chains")
    config.data.num_test = 1000 // config.demonstrations.get_ref("num_labeled")
    return config.lock()
"""


@pytest.fixture
def derived(tmp_path):
    (path := tmp_path / "derived.py").write_text(DERIVED)
    return str(path)


@pytest.mark.parametrize(
    ("overrides", "every"),
    [
        ({}, 50),
        ({"train.steps": "1000"}, 250),
        ({"train.steps": "0"}, 0),
        ({"train.checkpoint_every": "7", "train.steps": "1000"}, 7),
    ],
)
def test_a_reference_follows_the_overrides(derived, overrides, every):
    assert config.load_settings(derived, overrides).train.checkpoint_every == every


def test_a_reference_follows_a_sweeps_grid(derived):
    every = trials(config.load(derived, {"sweep.grid.train.steps": "40,80"}))
    assert [trial.configured().train.checkpoint_every for trial in every] == [10, 20]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"train.steps": 3}, "train.checkpoint_every is 0, but must be above 0"),
        ({"demonstrations.num_labeled": 0}, "get_ref in the config has no value"),
    ],
)
def test_a_computed_value_is_checked_too(derived, overrides, message):
    with pytest.raises(UserError, match=message):
        config.load_settings(derived, overrides)


def test_a_config_file_takes_an_argument(derived, tmp_path, capsys):
    assert main([f"--config={derived}:16", "--fields"]) == 0
    assert "train.batch_size = 16" in capsys.readouterr().out
    (with_colon := tmp_path / "a:b.py").write_text(DERIVED)
    assert config.load_settings(str(with_colon)).sampling.num_chains == 8


def test_a_config_of_a_few_fields_gets_the_defaults_of_the_rest(tmp_path):
    (path := tmp_path / "few.py").write_text(
        "from ml_collections import FrozenConfigDict\n"
        "def get_config(): return FrozenConfigDict({'train': {'learning_rate': 1}})"
    )
    settings = config.load_settings(str(path), {"train.learning_rate": "0.5", "mesh.fsdp": 2})
    assert (settings.train.learning_rate, settings.mesh.fsdp, settings.train.steps) == (
        0.5,
        2,
        None,
    )


def test_a_required_placeholder_needs_an_override(tmp_path):
    (path := tmp_path / "open.py").write_text(
        "from ml_collections.config_dict import ConfigDict, required_placeholder\n"
        "def get_config(): return ConfigDict({'seed': required_placeholder(int)})"
    )
    assert config.load_settings(str(path), {"seed": "3"}).seed == 3
    with pytest.raises(UserError, match="placeholder"):
        config.load_settings(str(path))


def test_every_field_is_explained_in_a_sentence_and_the_manual_has_them_all():
    assert [name for name, field in fields.FIELDS.items() if not field.meaning.endswith(".")] == []
    page = Path(__file__).parents[1] / "docs/fields.md"
    assert page.read_text().strip() == fields.reference(Settings(), markdown=True)


@pytest.mark.parametrize(
    ("typed", "texts"),
    [
        (r"\n\n", ("\n\n",)),
        ("\n\n", ("\n\n",)),
        (r"\nQuestion:, </answer>", ("\nQuestion:", "</answer>")),
        ("[END],[/INST]", ("[END]", "[/INST]")),
        (r'["\n\n", "Well, then "]', ("\n\n", "Well, then ")),
        (r"\end{proof},\\text", (r"\end{proof}", r"\text")),
        (",", (",",)),
        ("", ()),
        ("()", ()),
        ([r"\n", "a, b"], (r"\n", "a, b")),
    ],
)
def test_stop_texts_keep_their_line_breaks_and_brackets(typed, texts):
    assert config.load_settings("custom", {"sampling.stop": typed}).sampling.stop == texts


@pytest.mark.parametrize("texts", [("a", ""), ("終" * 167,)])
def test_empty_and_long_stop_texts_are_refused_with_the_config(texts):
    with pytest.raises(UserError, match=r"sampling\.stop.*at most 500 bytes"):
        config.load_settings("custom", {"sampling.stop": texts})
