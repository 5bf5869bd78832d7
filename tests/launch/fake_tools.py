"""The platforms' commands, acted out in the folder FAKE_WORLD. The first argument names the tool.

Remote commands and scripts really run, through the shells that the real tools would use.
A test injects a fault by writing to `fail-<verb>` how many such calls should fail.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

WORLD = Path(os.environ["FAKE_WORLD"])
WORKERS = range(2)
tool, *arguments = sys.argv[1:]
flags = dict(item.partition("=")[::2] for item in arguments if item.startswith("--"))
words = [item for item in arguments if not item.startswith("--")]


def fails(verb):
    file = WORLD / f"fail-{verb}"
    left = int(file.read_text()) if file.exists() else 0
    if left:
        file.write_text(str(left - 1))
    return left > 0


def remote_environment(**own):
    """Returns the environment of a remote machine, which has nothing of the user's shell."""
    return {name: os.environ[name] for name in ("PATH", "FAKE_WORLD")} | own


def gcloud():
    group, verb, *rest = words[2:]
    slices = WORLD / "slices"
    if fails(verb):
        return 1
    if verb == "list":
        states = {file.name: json.loads(file.read_text()) for file in slices.glob("[!.]*")}
        # A queued resource's state is an object, and a TPU VM's is a string.
        kind = dict if group == "queued-resources" else str
        listed = {name: state for name, state in states.items() if isinstance(state, kind)}
        print(json.dumps([{"name": f"projects/p/{n}", "state": s} for n, s in listed.items()]))
        for name, state in listed.items():
            if state == {"state": "WAITING_FOR_RESOURCES"}:
                (slices / name).write_text(os.environ.get("FAKE_GRANT", '{"state": "ACTIVE"}'))
        return 0
    if verb == "create":
        (slices / rest[0]).write_text('{"state": "WAITING_FOR_RESOURCES"}')
        return int(fails("create-reply"))
    if verb == "delete":
        (slices / rest[0]).unlink()
        return 0
    name, _, target = rest[-1].partition(":")
    if json.loads((slices / name).read_text()) not in ("READY", {"state": "ACTIVE"}):
        return 1
    status = 0
    for worker in WORKERS if flags["--worker"] == "all" else [0]:
        home = WORLD / "homes" / name / str(worker)
        home.mkdir(parents=True, exist_ok=True)
        if verb == "scp":
            shutil.copy(rest[0], home / target)
            continue
        environment = remote_environment(HOME=str(home), FAKE_WORKER=str(worker))
        command = ["bash", "-c", flags["--command"]]
        result = subprocess.run(command, cwd=home, env=environment, stdout=subprocess.PIPE)
        status = status or result.returncode
        if "--output-directory" in flags:
            Path(flags["--output-directory"], f"{worker}.log").write_bytes(result.stdout)
    return 255 if fails(f"{verb}-reply") else status


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)


def python3():
    """Imitates `python3 -m pip install --target FOLDER uv`."""
    script(Path(words[-2], "bin/uv"), f'exec {sys.executable} -S {__file__} uv "$@"')
    return 0


def uv():
    if words[0] == "pip":
        assert Path("pyproject.toml").exists() and Path("constraints.txt").exists()
        python = Path(arguments[arguments.index("--python") + 1])
        script(python, f'PYTHONPATH={Path.cwd()} exec {sys.executable} "$@"')
        return int(fails("install"))
    return 0


def docker():
    if words[0] == "build":
        assert Path(flags["--file"]).exists()
        shutil.copytree(words[1], WORLD / "image")
    return int(fails(words[0]))


def xpk():
    names = Path(flags["--env-file"]).read_text().split() if "--env-file" in flags else []
    variables = {name: os.environ[name] for name in names}
    Path(os.environ["TMPDIR"], "manifest").write_text(json.dumps(variables))
    # Kubernetes turns $$ into $ in a container's command, and xpk runs it in a subshell.
    command = flags["--command"].replace("$$", "$").replace("/bundle", str(WORLD / "image"))
    environment = remote_environment(PYTHONPATH=str(WORLD / "image/source"), **variables)
    pod = f"({command}) & echo $! >subshell; wait $!"
    return subprocess.run(["bash", "-c", pod], cwd=WORLD, env=environment).returncode


def gcluster():
    """Runs one pod in a process group of its own, and again after each listed exit code."""
    assert words == ["job", "submit"] and len(flags["--name"]) <= 28
    assert {"--cluster", "--project", "--location", "--compute-type", "--image"} <= set(flags)
    command = flags["--command"].replace("$$", "$").replace("/bundle", str(WORLD / "image"))
    environment = remote_environment(PYTHONPATH=str(WORLD / "image/source"))
    for _ in range(1 + int(flags["--restarts"])):
        pod = subprocess.run(["bash", "-c", command], cwd=WORLD, env=environment, process_group=0)
        if str(pod.returncode) not in flags["--restart-on-exit-codes"].split(","):
            break
    return 0


def sbatch():
    """Runs the batch script at once, from a copy as Slurm does."""
    shutil.copy(words[0], WORLD / "spooled")
    os.environ.update(
        SLURM_JOB_ID="31234", SLURM_JOB_NUM_NODES=flags["--nodes"], SLURM_JOB_NODELIST="gpu[1-2]"
    )
    with open(flags["--output"], "a") as log:
        batch = subprocess.Popen(["bash", WORLD / "spooled", *words[1:]], stdout=log, stderr=log)
        (WORLD / "batch-pid").write_text(str(batch.pid))
        (WORLD / "batch-status").write_text(str(batch.wait()))
    return 0


def srun():
    tasks = [
        subprocess.Popen(words, env=os.environ | {"SLURM_PROCID": str(rank)})
        for rank in range(int(flags["--ntasks"]))
    ]
    statuses = [task.wait() for task in tasks]
    return max(status if status >= 0 else 128 - status for status in statuses)


def scancel():
    for file in WORLD.glob("job-*.json"):
        os.kill(json.loads(file.read_text())["pid"], signal.Signals["SIG" + flags["--signal"]])
    return 0


def scontrol():
    if words[:2] == ["show", "hostnames"]:
        print("gpu1\ngpu2")
    return 0


with open(WORLD / "calls", "a") as calls:
    print(json.dumps([tool, *arguments]), file=calls)
sys.exit(globals()[tool]())
