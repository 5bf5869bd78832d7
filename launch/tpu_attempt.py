"""Starts, follows and stops the job on all workers of a slice, through `tpu_worker.sh`."""

import dataclasses
import io
import os
import re
import secrets
import shlex
import tarfile
import tempfile
from pathlib import Path

from launch.job import TERMINATED
from launch.shell import say
from launch.tpu_slice import Gcloud


def pack(bundle: Path, archive: Path) -> None:
    """Archives the bundle with HF_TOKEN, which a command line would show to `ps` and to logs."""
    token = os.environ.get("HF_TOKEN")
    text = f"export HF_TOKEN={shlex.quote(token)}\n".encode() if token else b""
    entry = tarfile.TarInfo("secrets")
    entry.size, entry.mode = len(text), 0o600
    archive.touch(mode=0o600)  # scp gives the copy the same mode.
    with tarfile.open(archive, "w:gz") as tar:
        for path in bundle.iterdir():
            tar.add(path, path.name)
        tar.addfile(entry, io.BytesIO(text))


@dataclasses.dataclass(frozen=True)
class Attempt:
    """One start of the job on all workers of a slice.

    It has a folder of its own on each worker, so an earlier start's status is never taken for its
    own.
    """

    gcloud: Gcloud
    tpu: str
    archive: Path
    id: str = dataclasses.field(default_factory=lambda: secrets.token_hex(4))

    def upload(self) -> None:
        copy = ["tpu-vm", "scp", str(self.archive), f"{self.tpu}:semicot-{self.id}.tgz"]
        self.gcloud.shell.read(self.gcloud.command(*copy, "--worker=all"), timeout=900)

    def start(self) -> None:
        """Unpacks the uploaded bundle and starts the job. It is safe to repeat."""
        archive, folder = f"semicot-{self.id}.tgz", f"semicot/{self.id}"
        unpack = f"mkdir -p -m 700 {folder} && tar -xzf {archive} -C {folder} && rm {archive}"
        self._ssh(f"if [ -e {archive} ]; then {unpack}; fi && {self._verb('start')}")

    def report(self) -> list[int | None]:
        """Shows the workers' new output, and returns their statuses: None while one runs."""
        with tempfile.TemporaryDirectory(prefix="semicot-") as outputs:
            try:
                self._ssh(self._verb("report"), f"--output-directory={outputs}")
            finally:
                # Workers send each line once, so show what came even if one of them failed.
                statuses = [_read_report(file) for file in sorted(Path(outputs).glob("*.log"))]
        return statuses

    def stop(self) -> None:
        """Sends SIGTERM, and waits for the job to save its work."""
        self._ssh(self._verb("stop"))

    def _verb(self, verb: str) -> str:
        return f"bash semicot/{self.id}/source/launch/tpu_worker.sh {verb}"

    def _ssh(self, remote: str, *flags: str) -> None:
        ssh = ["tpu-vm", "ssh", self.tpu, "--worker=all", f"--command={remote}", *flags]
        self.gcloud.shell.read(self.gcloud.command(*ssh), timeout=300)


def _read_report(file: Path) -> int | None:
    """Shows one worker's new log lines, and returns its status, or None while it runs."""
    text = file.read_bytes().decode(errors="replace")
    for line in re.findall(r"^semicot-log (.*)", text, re.MULTILINE):
        say(f"[worker {file.stem}] {line}")
    states = re.findall(r"^semicot-state (\d+|running|vanished)", text, re.MULTILINE)
    if not states or states[-1] == "running":
        return None
    # A job that vanished without a status went down with its host, through no fault of its own.
    return TERMINATED if states[-1] == "vanished" else int(states[-1])
