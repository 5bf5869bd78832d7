"""Builds an image that holds the job, and submits it to TPUs on GKE through Cluster Toolkit."""

import argparse
import os
from collections.abc import Sequence

from launch import image
from launch.job import CHECKPOINTED, TERMINATED, parse
from launch.shell import LaunchError, Shell, exit_with, say

_LONGEST_NAME = 28  # gcluster's limit, which it would report only after the image is pushed
# A host may abort when another is preempted, and one that saves too slowly is killed.
_ABORTED, _KILLED = 134, 137
_RESTART_ON = (CHECKPOINTED, _ABORTED, _KILLED, TERMINATED)


def _parser() -> argparse.ArgumentParser:
    parser = image.gke_parser("gcluster", __doc__)
    parser.add_argument("--location", required=True, help="the cluster's region or zone")
    parser.add_argument("--compute-type", required=True, help="such as v6e-16")
    parser.add_argument(
        "--gcluster-flag",
        action="append",
        default=[],
        help="passed to `gcluster job submit`, as in --gcluster-flag=--priority=high",
    )
    return parser


def main(argv: Sequence[str]) -> int:
    options, job = parse(_parser(), argv)
    flags = options.gcluster_flag
    if len(options.name) > _LONGEST_NAME:
        raise LaunchError(
            f"--name {options.name} has too many characters. The limit is {_LONGEST_NAME}."
        )
    if any("HF_TOKEN=" in flag for flag in flags):
        raise LaunchError("--gcluster-flag values are printed and stored. Use HF_TOKEN_PATH.")
    # A mount is SOURCE;TARGET;MODE, and is read-only unless its mode is rw.
    if not any("rw" in flag.split(";")[2:] for flag in flags):
        job.require_bucket(
            "pods share no disk unless --gcluster-flag='--mount=SOURCE;TARGET;rw' mounts one"
        )
    if os.environ.get("HF_TOKEN") and "HF_TOKEN_PATH" not in job.environment:
        say(
            "warning: HF_TOKEN is not sent, because gcluster takes variables only on its command "
            "line. For a gated model, mount a file with the token and pass --env "
            "HF_TOKEN_PATH=FILE; see docs/launch.md."
        )
    shell = Shell(options.dry_run)
    pushed = image.publish(shell, job, options.image, options.name)
    shell.run(
        [
            *("gcluster", "job", "submit"),
            f"--name={options.name}",
            f"--cluster={options.cluster}",
            f"--project={options.project}",
            f"--location={options.location}",
            f"--compute-type={options.compute_type}",
            f"--image={pushed}",
            f"--restarts={options.max_restarts}",
            f"--restart-on-exit-codes={','.join(map(str, _RESTART_ON))}",
            f"--grace-period={options.grace_seconds}s",
            f"--command={image.COMMAND}",
            *flags,
        ]
    )
    return 0


if __name__ == "__main__":
    exit_with(main)
