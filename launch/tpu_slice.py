"""Manages a TPU slice through gcloud: one that the user made, or one that the launcher requests."""

import dataclasses
import enum
import json
import re
import secrets
import shlex
import time
from collections.abc import Sequence
from typing import Any

from launch.shell import CommandError, LaunchError, Shell, say


class State(enum.Enum):
    """Whether a slice can run the job now, may do so later, or has been taken away."""

    READY = enum.auto()
    PENDING = enum.auto()  # This includes a slice whose state gcloud cannot read.
    LOST = enum.auto()


@dataclasses.dataclass(frozen=True)
class Gcloud:
    """Builds and runs `gcloud compute tpus` commands for one project and zone."""

    shell: Shell
    project: str
    zone: str

    def command(self, *arguments: str) -> list[str]:
        place = [f"--project={self.project}", f"--zone={self.zone}"]
        return ["gcloud", "compute", "tpus", *arguments, *place, "--quiet"]

    def by_name(self, group: str) -> dict[str, Any]:
        """Returns the resources of a group, such as `tpu-vm`, by name.

        Unlike `describe`, a listing tells a missing resource from a failed call.
        """
        listing = self.shell.read(self.command(group, "list", "--format=json"), timeout=300)
        return {item["name"].rpartition("/")[2]: item for item in json.loads(listing or "[]")}


@dataclasses.dataclass
class ExistingSlice:
    """The user's own TPU VM. Nothing here can delete or replace it."""

    gcloud: Gcloud
    name: str

    def acquire(self) -> None:
        if self.name not in self.gcloud.by_name("tpu-vm") and not self.gcloud.shell.dry_run:
            raise LaunchError(
                f"There is no TPU {self.name} in {self.gcloud.zone}. "
                "To have one created, pass --accelerator-type."
            )

    def state(self) -> State:
        state = self.gcloud.by_name("tpu-vm").get(self.name, {}).get("state", "gone")
        if state == "READY":
            return State.READY
        if state in ("CREATING", "STARTING", "RESTARTING", "REIMAGING", "REPAIRING"):
            return State.PENDING
        raise LaunchError(f"TPU {self.name} is {state}. Restore it; the same command resumes.")

    def replace(self) -> None:
        raise LaunchError(f"TPU {self.name} does not answer. The job may still be running on it.")

    def release(self) -> None:
        say(f"TPU {self.name} was not created here, so it is left as it is, and is still billed.")


@dataclasses.dataclass
class QueuedSlice:
    """A slice that the launcher requests as a queued resource, and deletes at the end.

    Its name ends in a fresh random suffix, so it cannot be that of someone else's slice.
    """

    gcloud: Gcloud
    prefix: str
    create_flags: Sequence[str]
    retry_seconds: float
    name: str = ""

    def acquire(self) -> None:
        """Requests a slice, unless an earlier launch has left one with the same prefix."""
        for name in self.gcloud.by_name("queued-resources"):
            if re.fullmatch(rf"{self.prefix}-[0-9a-f]{{8}}", name):
                raise LaunchError(
                    f"{name} is from another launch, and may be billed. Choose another --name, "
                    f"or delete it:\n  {shlex.join(self._delete(name))}"
                )
        # The name is set first, since a request can go through even if the call fails or is cut.
        self.name = f"{self.prefix}-{secrets.token_hex(4)}"
        say(f"If this launcher is killed, run:\n  {shlex.join(self._delete(self.name))}")
        create = ["queued-resources", "create", self.name, f"--node-id={self.name}"]
        self.gcloud.shell.run(self.gcloud.command(*create, *self.create_flags))

    def state(self) -> State:
        request = self.gcloud.by_name("queued-resources").get(self.name)
        details = request.get("state", {}) if request else {"state": "DELETING"}
        state = details.get("state")
        if state == "FAILED":
            raise LaunchError(f"The request {self.name} failed: {details.get('failedData')}")
        suspended = state in ("SUSPENDING", "SUSPENDED")
        if state == "DELETING" or (suspended and details.get("stateInitiator") == "USER"):
            raise LaunchError(f"Someone deleted {self.name}, so it is not requested again.")
        if suspended:
            return State.LOST
        return State.READY if state == "ACTIVE" else State.PENDING

    def replace(self) -> None:
        self.release()
        self.acquire()

    def release(self) -> None:
        """Deletes the request and its slice. It retries, because some states refuse deletion."""
        if not self.name:
            return
        name, shell = self.name, self.gcloud.shell
        say(f"Deleting {name}.")
        for _ in range(30):
            try:
                if shell.dry_run or name in self.gcloud.by_name("queued-resources"):
                    shell.read(self._delete(name), timeout=1800)
            except CommandError as error:
                say(str(error))
                time.sleep(self.retry_seconds)
            else:
                self.name = ""
                return
        self.name = ""
        raise LaunchError(
            f"{name} COULD NOT BE DELETED and may still be billed. Run:\n"
            f"  {shlex.join(self._delete(name))}"
        )

    def _delete(self, name: str) -> list[str]:
        return self.gcloud.command("queued-resources", "delete", name, "--force")


Slice = ExistingSlice | QueuedSlice
