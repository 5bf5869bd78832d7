"""Submits the job to Slurm, one process per GPU node, and has it requeued at the time limit."""

import argparse
import secrets
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from launch import bundle
from launch.job import new_parser, parse, positive, resource_name
from launch.shell import LaunchError, Shell, exit_with


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("slurm", __doc__)
    parser.add_argument("--name", type=resource_name, default="semicot", help="of the Slurm job")
    parser.add_argument("--nodes", type=positive, default=1)
    parser.add_argument("--gpus-per-node", required=True, help="such as 8 or h100:8")
    parser.add_argument("--cpus-per-node", type=positive, help="default: take whole nodes")
    parser.add_argument("--time", required=True, help="limit per allocation, such as 4:00:00")
    parser.add_argument(
        "--grace-seconds", type=positive, default=300, help="to save before the limit (default 300)"
    )
    parser.add_argument("--max-restarts", type=int, default=20, help="default 20")
    parser.add_argument(
        "--stage",
        type=Path,
        default=Path("runs/launch"),
        help="shared folder for the code, environment and log (default runs/launch)",
    )
    parser.add_argument("--python", help="one that has the dependencies; default: install them")
    parser.add_argument(
        "--sbatch-flag",
        action="append",
        default=[],
        help="passed to sbatch, as in --sbatch-flag=--partition=gpu",
    )
    return parser


def _install(shell: Shell, folder: Path, extras: str) -> str:
    """Installs at submission, since compute nodes often have no network. Returns the Python."""
    python, source = str(folder / "venv/bin/python"), folder / "source"
    shell.run([sys.executable, "-m", "venv", str(folder / "venv")])
    constraints = str(source / "constraints.txt")
    shell.run([python, "-m", "pip", "install", "-c", constraints, f"{source}[{extras}]"])
    return python


def _find(python: str) -> str:
    """Returns the absolute path of the executable `python`."""
    found = shutil.which(python)
    if not found:
        raise LaunchError(f"--python {python} is not an executable.")
    # Resolving the link would leave its virtual environment.
    return str(Path(found).absolute())


def main(argv: Sequence[str]) -> int:
    options, job = parse(_parser(), argv)
    python = options.python and _find(options.python)
    shell = Shell(options.dry_run)
    shell.show_script("job.sh", bundle.job_script(job))
    # A queued or requeued job runs this copy, whatever happens to the checkout meanwhile.
    folder = options.stage.absolute() / f"{options.name}-{secrets.token_hex(4)}"
    if not options.dry_run:
        bundle.write(job, folder)
    python = python or _install(shell, folder, "cuda,gcs" if job.uses_gcs else "cuda")
    cpus = options.cpus_per_node
    shell.run(
        [
            "sbatch",
            f"--job-name={options.name}",
            f"--nodes={options.nodes}",
            "--ntasks-per-node=1",
            f"--gpus-per-node={options.gpus_per_node}",
            *([f"--cpus-per-task={cpus}"] if cpus else ["--exclusive", "--mem=0"]),
            f"--time={options.time}",
            f"--signal=B:USR1@{options.grace_seconds}",
            "--requeue",
            "--export=ALL",
            f"--output={str(folder).replace('%', '%%')}/log",
            "--open-mode=append",
            *options.sbatch_flag,
            str(folder / "source/launch/slurm_batch.sh"),
            *(str(folder), python, str(options.max_restarts)),
        ]
    )
    return 0


if __name__ == "__main__":
    exit_with(main)
