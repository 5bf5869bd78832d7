"""What the two GKE launchers share: their flags, and the container image that holds the job."""

import argparse
import secrets
import tempfile
from pathlib import Path

from launch import bundle
from launch.job import Job, new_parser, positive, resource_name
from launch.shell import LaunchError, Shell

# The job replaces the shell that runs this, because xpk signals only that shell.
COMMAND = "exec bash /bundle/job.sh python"


def gke_parser(launcher: str, description: str | None) -> argparse.ArgumentParser:
    """Returns a parser with the flags that every GKE launcher takes."""
    parser = new_parser(launcher, description)
    parser.add_argument("--name", type=resource_name, required=True, help="of the workload")
    parser.add_argument("--cluster", required=True)
    parser.add_argument("--project", required=True)
    parser.add_argument("--image", required=True, help="repository to push to, without a tag")
    parser.add_argument("--max-restarts", type=int, default=5, help="default 5")
    parser.add_argument(
        "--grace-seconds", type=positive, default=300, help="to save after SIGTERM (default 300)"
    )
    return parser


def publish(shell: Shell, job: Job, repository: str, name: str) -> str:
    """Builds the image, pushes it to `repository`, and returns it with its new tag."""
    if ":" in repository.rpartition("/")[2]:
        raise LaunchError(f"--image {repository} has a tag. Drop it: each launch makes its own.")
    job.warn_of_local_files()
    # Nodes cache images by tag, so a reused tag could run an earlier launch's code.
    image = f"{repository}:{name}-{secrets.token_hex(4)}"
    shell.show_script("job.sh", bundle.job_script(job))
    with tempfile.TemporaryDirectory(prefix="semicot-") as folder:
        context = Path(folder, "bundle")
        bundle.write(job, context)
        dockerfile = context / "source/launch/Dockerfile"
        build = ["docker", "build", "--platform=linux/amd64", f"--file={dockerfile}"]
        shell.run([*build, f"--tag={image}", str(context)])
    shell.run(["docker", "push", image])
    return image
