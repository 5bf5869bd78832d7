"""Runs the job as several processes on this machine, joined over loopback."""

import os
import queue
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence

from launch.job import MODULE, new_parser, parse, positive
from launch.shell import LaunchError, Shell, exit_with, say, show


def main(argv: Sequence[str]) -> int:
    parser = new_parser("local", __doc__)
    parser.add_argument("--processes", type=positive, required=True)
    parser.add_argument("--cpu-devices", type=positive, help="fake CPU devices per process")
    parser.add_argument(
        "--grace-seconds",
        type=positive,
        default=30,
        help="time between SIGTERM and SIGKILL for the rest, once one fails (default 30)",
    )
    options, job = parse(parser, argv)
    command = [sys.executable, "-m", MODULE, f"--config={job.config}", f"--workdir={job.workdir}"]
    command += job.overrides
    inherited = {name: value for name, value in os.environ.items() if name != "SEMICOT_DISTRIBUTED"}
    devices = _share_devices(
        options.processes, options.cpu_devices, inherited | {**job.environment}
    )
    coordinator = f"127.0.0.1:{_free_port()}"
    variables = [
        {
            **job.environment,
            **share,
            "SEMICOT_COORDINATOR": coordinator,
            "SEMICOT_NUM_PROCESSES": str(options.processes),
            "SEMICOT_PROCESS_ID": str(index),
        }
        for index, share in enumerate(devices)
    ]
    if options.dry_run:
        for own in variables:
            show(shlex.join(["env", *map("=".join, own.items()), *command]) + " &")
        show("wait")
        return 0
    return _run_together(command, [inherited | own for own in variables], options.grace_seconds)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _share_devices(
    processes: int, cpu_devices: int | None, environment: Mapping[str, str]
) -> list[dict[str, str]]:
    """Returns for each process the variables that show it only its share of the devices."""
    if cpu_devices:
        return [{"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(cpu_devices)}] * processes
    gpus = _visible_gpus(environment)
    if not gpus:
        return [{}] * processes
    each, spare = divmod(len(gpus), processes)
    if spare:
        raise LaunchError(
            f"{len(gpus)} GPUs do not divide among {processes} processes. "
            "Change --processes or CUDA_VISIBLE_DEVICES, or pass --cpu-devices."
        )
    starts = range(0, len(gpus), each)
    return [{"CUDA_VISIBLE_DEVICES": ",".join(gpus[start : start + each])} for start in starts]


def _visible_gpus(environment: Mapping[str, str]) -> list[str]:
    if environment.get("JAX_PLATFORMS") == "cpu":
        return []
    if "CUDA_VISIBLE_DEVICES" in environment:
        listed = environment["CUDA_VISIBLE_DEVICES"].replace(",", " ").split()
        return [] if listed == ["-1"] else listed
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    return Shell(dry_run=False).read(query, timeout=60).split()


def _run_together(
    command: Sequence[str], environments: Sequence[Mapping[str, str]], grace: float
) -> int:
    """Runs a process per environment, and stops them all once one fails.

    It returns the status of the first to fail, since the others fail only because of it.
    """
    processes: list[subprocess.Popen[bytes]] = []
    ended: queue.SimpleQueue[tuple[int, int]] = queue.SimpleQueue()

    def send(number: int, _frame: object = None) -> None:
        for process in processes:
            process.send_signal(number)

    def watch(index: int) -> None:
        ended.put((index, processes[index].wait()))

    killer = threading.Timer(grace, send, [signal.SIGKILL])
    failure = 0
    try:
        signal.signal(signal.SIGTERM, send)
        signal.signal(signal.SIGINT, send)
        for index, environment in enumerate(environments):
            processes.append(subprocess.Popen(command, env=environment))
            threading.Thread(target=watch, args=[index], daemon=True).start()
        for _ in processes:
            index, status = ended.get()
            if status and not failure:
                failure = status if status > 0 else 128 - status
                say(f"Process {index} ended with status {failure}; stopping the rest.")
                send(signal.SIGTERM)
                killer.start()
    finally:
        killer.cancel()
        send(signal.SIGKILL)
    return failure


if __name__ == "__main__":
    exit_with(main)
