import subprocess
import sys

import pytest

from semicot_jax import config
from semicot_jax.main import main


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
    assert main(["--config=quickstart", f"--workdir={tmp_path / 'run'}", *arguments]) == 2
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
