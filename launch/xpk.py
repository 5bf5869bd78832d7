"""Builds an image that holds the job, and submits it to a GKE cluster of TPUs through xpk."""

import argparse
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from launch import image
from launch.job import CHECKPOINTED, parse
from launch.shell import Shell, exit_with


def _parser() -> argparse.ArgumentParser:
    parser = image.gke_parser("xpk", __doc__)
    parser.add_argument("--zone", required=True)
    parser.add_argument("--tpu-type", required=True, help="such as v6e-16")
    parser.add_argument(
        "--xpk-flag",
        action="append",
        default=[],
        help="passed to `xpk workload create`, as in --xpk-flag=--priority=high",
    )
    return parser


def main(argv: Sequence[str]) -> int:
    options, job = parse(_parser(), argv)
    if not any(flag.startswith("--storage") for flag in options.xpk_flag):
        job.require_bucket("pods share no disk unless --xpk-flag=--storage=NAME mounts one")
    shell = Shell(options.dry_run)
    pushed = image.publish(shell, job, options.image, options.name)
    create = [
        *("xpk", "workload", "create"),
        f"--workload={options.name}",
        f"--cluster={options.cluster}",
        f"--project={options.project}",
        f"--zone={options.zone}",
        f"--tpu-type={options.tpu_type}",
        f"--docker-image={pushed}",
        f"--max-restarts={options.max_restarts}",
        f"--restart-on-exit-codes={CHECKPOINTED}",
        f"--termination-grace-period-seconds={options.grace_seconds}",
        f"--command={image.COMMAND}",
        *options.xpk_flag,
    ]
    with tempfile.TemporaryDirectory(prefix="semicot-") as private:
        if os.environ.get("HF_TOKEN"):
            # Given a bare name, xpk takes the value from its own environment.
            names = Path(private, "variables")
            names.write_text("HF_TOKEN\n")
            create.append(f"--env-file={names}")
        # xpk leaves its manifest, token included, in the temporary directory.
        shell.run(create, {**os.environ, "TMPDIR": private})
    return 0


if __name__ == "__main__":
    exit_with(main)
