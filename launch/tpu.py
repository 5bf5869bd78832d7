"""Runs the job on a Cloud TPU slice, and resumes it after a preemption.

With --accelerator-type it requests a slice, replaces it if it is lost, and deletes it at the end.
Without, it uses the existing TPU VM called --name, and never deletes it.
"""

import argparse
import signal
import tempfile
from collections.abc import Sequence
from pathlib import Path

from launch import bundle
from launch.job import new_parser, parse, resource_name
from launch.shell import LaunchError, Shell, exit_with
from launch.tpu_attempt import pack
from launch.tpu_slice import ExistingSlice, Gcloud, QueuedSlice, Slice
from launch.tpu_supervisor import Supervisor

RUNTIME_VERSIONS = {
    "v6e": "v2-alpha-tpuv6e",
    "v5p": "v2-alpha-tpuv5",
    "v5litepod": "v2-alpha-tpuv5-lite",
    "v4": "tpu-ubuntu2204-base",
}


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("tpu", __doc__)
    parser.add_argument("--name", type=resource_name, required=True)
    parser.add_argument("--project", required=True)
    parser.add_argument("--zone", required=True)
    parser.add_argument("--accelerator-type", help="such as v6e-16 or v5litepod-16")
    parser.add_argument("--runtime-version", help="default: the one for the accelerator type")
    parser.add_argument("--spot", action="store_true", help="request preemptible capacity")
    parser.add_argument(
        "--create-flag",
        action="append",
        default=[],
        help="passed to `queued-resources create`, as in --create-flag=--reserved",
    )
    parser.add_argument("--max-restarts", type=int, default=20, help="default 20")
    parser.add_argument("--poll-seconds", type=float, default=30, help="default 30")
    return parser


def _choose_slice(options: argparse.Namespace) -> Slice:
    gcloud = Gcloud(Shell(options.dry_run), options.project, options.zone)
    accelerator = options.accelerator_type
    if not accelerator:
        if options.spot or options.runtime_version or options.create_flag:
            raise LaunchError(
                "--spot, --runtime-version and --create-flag need --accelerator-type."
            )
        return ExistingSlice(gcloud, options.name)
    runtime = options.runtime_version or RUNTIME_VERSIONS.get(accelerator.partition("-")[0])
    if not runtime:
        raise LaunchError(
            f"--accelerator-type {accelerator} is none of {', '.join(RUNTIME_VERSIONS)}. "
            "Correct it, or pass --runtime-version."
        )
    flags = [f"--accelerator-type={accelerator}", f"--runtime-version={runtime}"]
    flags += ["--spot"] if options.spot else []
    return QueuedSlice(gcloud, options.name, flags + options.create_flag, options.poll_seconds)


def _on_ending_signals(handler: "signal._HANDLER") -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, SIGHUP arrives ignored and should stay so.
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, handler)


def _unwind(number: int, _frame: object) -> None:
    raise SystemExit(128 + number)


def main(argv: Sequence[str]) -> int:
    options, job = parse(_parser(), argv)
    if options.max_restarts < 0 or options.poll_seconds <= 0:
        raise LaunchError("--max-restarts must be 0 or more, and --poll-seconds above 0.")
    tpu = _choose_slice(options)
    if isinstance(tpu, QueuedSlice):
        job.require_bucket("the slice's disks are deleted with it")
    job.warn_of_local_files()
    tpu.gcloud.shell.show_script("job.sh", bundle.job_script(job))
    _on_ending_signals(_unwind)
    with tempfile.TemporaryDirectory(prefix="semicot-") as private:
        # The bundle is packed once, so that a restart days later runs the same code.
        folder, archive = Path(private, "bundle"), Path(private, "bundle.tgz")
        bundle.write(job, folder)
        pack(folder, archive)
        supervisor = Supervisor(tpu, archive, options.poll_seconds)
        try:
            tpu.acquire()
            return supervisor.run(options.max_restarts)
        finally:
            try:
                supervisor.stop()
            finally:
                # A second Ctrl-C may skip the checkpoint above, but not the deletion.
                _on_ending_signals(signal.SIG_IGN)
                tpu.release()


if __name__ == "__main__":
    exit_with(main)
