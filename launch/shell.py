"""Runs the platforms' own commands, or prints them for a dry run."""

import dataclasses
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn, TextIO


class LaunchError(Exception):
    """An error that the user must put right. It is printed without a traceback."""


class CommandError(LaunchError):
    """A command failed or hung, and might succeed on another try."""


def show(text: str, stream: TextIO | None = None) -> None:
    """Prints to `stream` or stdout. A closed pipe or terminal must not end the launcher."""
    stream = stream or sys.stdout
    try:
        print(text, file=stream, flush=True)
    except OSError:
        # The stream keeps its text, and Python's last flush would fail with status 120.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def say(message: str) -> None:
    show(message, sys.stderr)


@dataclasses.dataclass(frozen=True)
class Shell:
    """Runs commands. They are lists of arguments, so no local shell ever interprets them."""

    dry_run: bool

    def run(self, command: Sequence[str], environment: Mapping[str, str] | None = None) -> None:
        """Shows `command`, and runs it with its output on the terminal."""
        if self.dry_run:
            show(shlex.join(command))
            return
        say(f"+ {shlex.join(command)}")
        _execute(command, environment=environment)

    def read(self, command: Sequence[str], timeout: float) -> str:
        """Runs `command` silently and returns its output, which is empty in a dry run."""
        if self.dry_run:
            show(shlex.join(command))
            return ""
        return _execute(command, capture=True, timeout=timeout)

    def show_script(self, name: str, text: str) -> None:
        """Prints a generated file as shell comments, in a dry run only."""
        if self.dry_run:
            show("\n".join([f"# {name}:", *(f"#   {line}" for line in text.splitlines())]))


def _execute(
    command: Sequence[str],
    *,
    environment: Mapping[str, str] | None = None,
    capture: bool = False,
    timeout: float | None = None,
) -> str:
    try:
        result = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=capture,
            timeout=timeout,
            text=True,
            errors="replace",
        )
    except FileNotFoundError:
        raise LaunchError(f"{command[0]} was not found. Install it, or add it to PATH.") from None
    except subprocess.TimeoutExpired:
        raise CommandError(f"{shlex.join(command)} took more than {timeout} s.") from None
    if result.returncode:
        failure = f"{shlex.join(command)} ended with status {result.returncode}."
        raise CommandError(f"{failure}\n{result.stderr or ''}".strip())
    return result.stdout or ""


def exit_with(main: Callable[[Sequence[str]], int]) -> NoReturn:
    """Runs a launcher. Its errors have status 2, as the job's own user errors do."""
    try:
        sys.exit(main(sys.argv[1:]))
    except LaunchError as error:
        say(f"error: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
