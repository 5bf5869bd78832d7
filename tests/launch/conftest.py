"""A checkout with the real launchers and a fake job, and fake platforms first on PATH."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

HERE = Path(__file__).parent
TOOLS = ("gcloud", "python3", "docker", "xpk", "gcluster", "sbatch", "srun", "scancel", "scontrol")


class World:
    """A temporary checkout and fake platforms, with what the launchers did to them."""

    token = "hf_not a 'real' $token"
    awkward = (
        "--config.a=two  words",
        '--config.b=it\'s "quoted" \\',
        "--config.c=$HOME $$ $(echo no) `echo no`; exit 9",
        "--config.d=line\n  {next}: #é *",
    )

    def __init__(self, root):
        self.root = root
        self.checkout = root / "check out"
        self.launchers = []
        shutil.copytree(HERE.parents[1] / "launch", self.checkout / "launch")
        for folder in ("bin", "slices", "tmp", "check out/semicot_jax", "check out/configs"):
            (root / folder).mkdir()
        for name in ("setup.py", "pyproject.toml", "constraints.txt", "README.md", "LICENSE"):
            (self.checkout / name).touch()
        (self.checkout / "semicot_jax/__init__.py").touch()
        (self.checkout / "configs/shipped.py").write_text("shipped")
        shutil.copy(HERE / "fake_job.py", self.checkout / "semicot_jax/main.py")
        self.config = root / "my config.py"
        self.config.write_text("my own")
        for tool in TOOLS:
            self.add_tool(tool, f'exec "{sys.executable}" -S "{HERE}/fake_tools.py" {tool} "$@"')
        self.add_tool("python", f'exec "{sys.executable}" "$@"')
        self.add_tool("nvidia-smi", "")
        self.environment = {
            "PATH": f"{root}/bin:/usr/bin:/bin",
            "FAKE_WORLD": str(root),
            "TMPDIR": str(root / "tmp"),
            "HF_TOKEN": self.token,
        }

    def add_tool(self, name, text):
        (self.root / "bin" / name).write_text(f"#!/bin/bash\n{text}\n")
        (self.root / "bin" / name).chmod(0o755)

    def start(self, launcher, *options, plan="0", job=("--config=shipped", "--workdir=gs://b/w")):
        # The shell that started pytest may be ignoring signals that the tests send.
        command = ["env", "--default-signal", sys.executable, "-m", f"launch.{launcher}"]
        process = subprocess.Popen(
            [*command, f"--env=FAKE_PLAN={plan}", *options, "--", *job],
            cwd=self.checkout,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.launchers.append(process)
        return process

    def finish(self, process):
        output = process.communicate(timeout=120)[0]
        assert "Traceback" not in output, output
        assert "hf_not" not in output
        return process.returncode, output

    def run(self, *arguments, **keywords):
        return self.finish(self.start(*arguments, **keywords))

    def fail(self, verb, times):
        (self.root / "fault").write_text(str(times))
        (self.root / "fault").rename(self.root / f"fail-{verb}")

    def calls(self, *words):
        file = self.root / "calls"
        calls = map(json.loads, file.read_text().splitlines()) if file.exists() else []
        return [call for call in calls if set(words) <= set(call)]

    def jobs(self):
        return [json.loads(file.read_text()) for file in sorted(self.root.glob("job-*.json"))]

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline and self.launchers[0].poll() is None
            time.sleep(0.02)

    def wait_for_jobs(self, count):
        self.wait_until(lambda: len(self.jobs()) >= count)
        return self.jobs()

    def saved(self):
        return len(list(self.root.glob("saved-*")))

    def files_with_token(self):
        """Leaves out the fake job's own record of its environment."""
        files = [p for p in self.root.rglob("*") if p.is_file() and not p.match("job-*.json")]
        return [file for file in files if b"hf_not" in file.read_bytes() or file.suffix == ".tgz"]


@pytest.fixture
def world(tmp_path):
    if sys.platform != "linux":
        pytest.skip("the workers' scripts need Linux")
    world = World(tmp_path)
    yield world
    for launcher in world.launchers:
        if launcher.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(launcher.pid, signal.SIGKILL)
            launcher.wait()
