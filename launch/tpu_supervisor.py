"""Runs the job on a slice, and restarts it after an interruption but not after a failure."""

import dataclasses
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from launch.job import CHECKPOINTED, TERMINATED, USER_ERROR
from launch.shell import CommandError, LaunchError, say
from launch.tpu_attempt import Attempt
from launch.tpu_slice import Slice, State

T = TypeVar("T")

# A slice that is reported ready is given up after this many failed ssh calls in a row.
SSH_TRIES = 10
# A failure is believed only after this many more polls. A preemption can look like a crash at
# first, because a worker loses contact with another before the slice's state changes.
SETTLING_POLLS = 4


class SliceLostError(Exception):
    """The slice was taken away."""


@dataclasses.dataclass
class Supervisor:
    """Starts the job on a slice, follows it, and restarts it.

    Attributes:
        slice: The slice to run on.
        archive: The packed bundle.
        poll_seconds: The time between two queries of the slice or its workers.
        live: The attempt that may have processes on the workers.
    """

    slice: Slice
    archive: Path
    poll_seconds: float
    live: Attempt | None = None

    def run(self, max_restarts: int) -> int:
        """Returns the job's exit status, or 75 if it was interrupted too often."""
        lost = False
        for restart in range(max_restarts + 1):
            if restart:
                say(f"Resuming: restart {restart} of at most {max_restarts}.")
            if lost:
                self.slice.replace()
            try:
                status, lost = self._attempt(), False
            except SliceLostError:
                say(f"{self.slice.name} was lost.")
                self.live, lost = None, True
                continue
            if status not in (CHECKPOINTED, TERMINATED):
                say(f"The job ended with status {status}.")
                return status
            self.stop()
        say(f"Still unfinished after {max_restarts} restarts. The same command resumes.")
        return CHECKPOINTED

    def stop(self) -> None:
        """Stops the running attempt, if there is one."""
        attempt, self.live = self.live, None
        if attempt:
            say("Stopping the job.")
            try:
                attempt.stop()
            except CommandError as error:
                say(f"The job may still be running: {error}")

    def _attempt(self) -> int:
        say(f"Waiting for {self.slice.name}.")
        while self._state() is not State.READY:
            time.sleep(self.poll_seconds)
        attempt = Attempt(self.slice.gcloud, self.slice.name, self.archive)
        try:
            self._retry(attempt.upload)
            self.live = attempt
            self._retry(attempt.start)
        except CommandError as error:
            # The likely cause is a firewall or a key, which a new slice would not cure.
            raise LaunchError(f"Could not start the job on {self.slice.name}: {error}") from None
        say(f"Started. Each worker logs to ~/semicot/{attempt.id}/log.")
        try:
            return self._follow(attempt)
        except CommandError:
            raise SliceLostError from None

    def _follow(self, attempt: Attempt) -> int:
        """Polls the workers until the job ends, and returns the status that explains its end."""
        settled = 0
        while True:
            statuses = self._retry(attempt.report)
            failures = [status for status in statuses if status]
            if None not in statuses:
                self.live = None
                if not failures:
                    return 0
                if USER_ERROR in failures:
                    return USER_ERROR
            if failures:
                self._state()
                settled += 1
                if settled > SETTLING_POLLS:
                    # A worker that ends with one of these makes the others crash.
                    causes = (USER_ERROR, CHECKPOINTED, TERMINATED)
                    return next((cause for cause in causes if cause in failures), failures[0])
            time.sleep(self.poll_seconds)

    def _retry(self, call: Callable[[], T]) -> T:
        failed = 0
        while True:
            try:
                return call()
            except CommandError as error:
                say(f"No answer from the workers: {error}")
                # While gcloud itself is unreachable the fault is on this side, and does not count.
                failed += self._state() is State.READY
                if failed == SSH_TRIES:
                    raise
            time.sleep(self.poll_seconds)

    def _state(self) -> State:
        """Returns the slice's state, or raises `SliceLostError` if it was taken away."""
        try:
            state = State.READY if self.slice.gcloud.shell.dry_run else self.slice.state()
        except CommandError as error:
            say(f"Could not read the state of {self.slice.name}, which may be billed: {error}")
            return State.PENDING
        if state is State.LOST:
            raise SliceLostError
        return state
