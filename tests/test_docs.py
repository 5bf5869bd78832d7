"""The examples of the README and docs/: each command is checked, and the slow tests run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from launch import bundle
from launch.job import Job
from semicot_jax import config
from semicot_jax.data.generated import generate
from semicot_jax.main import parse_flags
from tests.data.formats.test_provider_outputs import batch
from tests.selecting import line, write

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = [
    pytest.param(kind, code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, (kind, code) in enumerate(re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.S))
]
SHELL = [each for each in BLOCKS if "-m semicot_jax.main --config " in each.values[1]]
SHELL = [each for each in SHELL if "NAME_OR_FILE" not in each.values[1]]


def commands(code):
    """The arguments that a shell would pass to our module, with nothing run."""
    shim = (
        'python() { printf "%s\\0" "$@"; echo; }; pip() { :; }; python3() { :; }; source() { :; }'
    )
    lines = subprocess.check_output(["bash", "-euc", f"{shim}\n{code}"], text=True).splitlines()
    return [words[2:-1] for each in lines if (words := each.split("\0"))[1] == "semicot_jax.main"]


@pytest.mark.parametrize(("kind", "code"), SHELL)
def test_a_command_names_a_config_and_fields_that_exist(kind, code):
    found = commands(code.replace("=TYPE", "=number"))
    assert found
    for values, overrides in map(parse_flags, found):
        config.load_settings(values.config, overrides)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    """Runs Python with the built wheel installed, in a folder that has only the docs' files."""
    build, folder = tmp_path_factory.mktemp("build"), tmp_path_factory.mktemp("user")
    bundle.write(Job("quickstart", "run", (), {}), build / "bundle")
    pip, offline = [sys.executable, "-m", "pip", "--quiet"], ["--no-deps", "--no-index"]
    source = ["--no-build-isolation", build / "bundle/source"]
    subprocess.run([*pip, "wheel", *offline, "--wheel-dir", build, *source], check=True)
    subprocess.run(
        [*pip, "install", *offline, "--target", build / "site", *build.glob("*.whl")], check=True
    )

    problems = generate(12, 1, "docs")
    worked = "".join(f"{q.text},{q.chain},{q.answer}\n" for q in problems[:4])
    (folder / "labeled.csv").write_text(f"question,chain,answer\n{worked}")
    write(folder / "pool.jsonl", [{"question": q.text} for q in problems[4:8]])
    write(folder / "test.jsonl", [{"question": q.text, "answer": q.answer} for q in problems[8:]])
    for name in ("chains", "calibration"):
        write(
            folder / f"{name}.jsonl",
            [line(1, 1, 1, 1, answer=1, question=q.text) for q in problems],
        )
    write(folder / "batch_output.jsonl", [batch("a")])
    write(folder / "requests.jsonl", [{"custom_id": "a", "body": {"prompt": "How many?"}}])

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(build / "site"), "JAX_NUM_CPU_DEVICES": "1"}
        command = [sys.executable, *arguments]
        return subprocess.check_output(
            command, cwd=folder, env=environment, text=True, timeout=1200
        )

    assert python("-c", "import semicot_jax as s; print(s.__file__)").startswith(str(build))
    python.folder = folder
    return python


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "code"), [each for each in BLOCKS if each.values[0] == "python"])
def test_a_python_example_runs(user, kind, code):
    user("-c", code)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "code"), [each for each in SHELL if each.values[0] == "sh"])
def test_a_command_runs_with_a_tiny_model(user, teacher, kind, code):
    small = {"model.name": teacher, "train.steps": 2, "train.controls": "", "seed": 0}
    small |= {"data.num_unlabeled": 4, "data.num_test": 2, "evaluation.arms": "few_shot"}
    small |= {"sampling.max_new_tokens": 12, "sampling.num_chains": 4}
    small |= {"demonstrations.num_labeled": 2}
    for arguments in commands(code):
        changes = [f"--config.{name}={value}" for name, value in small.items()]
        user("-m", "semicot_jax.main", *arguments, *([] if "select" in arguments else changes))
        assert (user.folder / parse_flags(arguments)[0].workdir / "report.html").exists()
