"""Writes the bundle that workers receive: `source/`, the user's config file, and `job.sh`.

The job's arguments travel inside `job.sh`, quoted once. They never pass through ssh, YAML or
Kubernetes, each of which would rewrite `$`, quotes or newlines in its own way.
"""

import os
import shlex
import shutil
from pathlib import Path

from launch.job import MODULE, Job
from launch.shell import LaunchError

CHECKOUT = Path(__file__).resolve().parents[1]
# Only what is listed here is copied, so that runs, data and credentials are never uploaded.
FILES = ("setup.py", "pyproject.toml", "constraints.txt", "README.md", "LICENSE")
FOLDERS = ("semicot_jax", "configs", "launch")


def job_script(job: Job) -> str:
    """Returns the text of `job.sh`, whose one argument is the Python to run."""
    config = shlex.quote(job.config)
    if file := _config_file(job):
        config = '"$bundle"/' + shlex.quote(str(_place(file)) + job.config.removeprefix(_name(job)))
    arguments = shlex.join([f"--workdir={job.workdir}", *job.overrides])
    lines = [
        'bundle=$(cd "$(dirname "$0")" && pwd)',
        *(f"export {name}={shlex.quote(value)}" for name, value in job.environment.items()),
        "export PYTHONUNBUFFERED=1",
        # exec lets SIGTERM reach the job; -P ignores a checkout in the working directory.
        f'exec "$1" -P -m {MODULE} --config={config} {arguments}',
    ]
    return "\n".join(lines) + "\n"


def write(job: Job, folder: Path) -> None:
    """Copies the working tree, uncommitted edits included, into the new `folder`."""
    script = job_script(job)
    source = folder / "source"
    try:
        source.mkdir(parents=True)
        for name in FILES:
            shutil.copy(CHECKOUT / name, source)
        ignore = shutil.ignore_patterns(".*", "__pycache__")
        for name in FOLDERS:
            shutil.copytree(CHECKOUT / name, source / name, ignore=ignore)
        if file := _config_file(job):
            target = folder / _place(file)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
        (folder / "job.sh").write_text(script, encoding="utf-8")
    except OSError as error:
        raise LaunchError(f"Could not copy the code to {folder}: {error}") from None


def _name(job: Job) -> str:
    """Returns the value of `--config` without the `:ARG` that may follow a file or a name."""
    return job.config if os.path.isfile(job.config) else job.config.partition(":")[0]


def _config_file(job: Job) -> Path | None:
    """Returns the file that `--config` names, or None for the name of a shipped config."""
    name = _name(job)
    if Path(name).is_file():
        return Path(name).resolve()
    if (CHECKOUT / "configs" / f"{name}.py").is_file():
        return None
    # The job would report this too, but only after it has waited in the queue.
    raise LaunchError(f"--config {name} is neither a file nor the name of a config in configs/.")


def _place(config_file: Path) -> Path:
    """Returns the path of a config file within the bundle."""
    if config_file.is_relative_to(CHECKOUT / "configs"):
        return "source" / config_file.relative_to(CHECKOUT)
    return Path("config", config_file.name)
