"""The command line that all launchers share, and the job that it describes."""

import argparse
import dataclasses
import os
import re
from collections.abc import Mapping, Sequence

from launch.shell import LaunchError, say

MODULE = "semicot_jax.main"
USER_ERROR = 2
CHECKPOINTED = 75
TERMINATED = 143


@dataclasses.dataclass(frozen=True)
class Job:
    """The config, workdir, further arguments and environment variables that every host gets."""

    config: str
    workdir: str
    overrides: Sequence[str]
    environment: Mapping[str, str]

    @property
    def uses_gcs(self) -> bool:
        return any("gs://" in text for text in (self.workdir, *self.overrides))

    def require_bucket(self, reason: str) -> None:
        """Refuses a workdir that is not in a bucket, and gives `reason` in the message."""
        if not self.workdir.startswith("gs://"):
            raise LaunchError(f"--workdir is {self.workdir}, but {reason}. Use a gs:// path.")

    def warn_of_local_files(self) -> None:
        """Warns of overrides that name local paths. It is no error: workers may mount them too."""
        for override in self.overrides:
            value = override.partition("=")[2]
            if re.search(r"\w[./]\w", value) and os.path.exists(value):
                say(f"warning: {override} names a local path, which is not sent to the workers.")


def positive(text: str) -> int:
    """Parses a whole number above 0, for argparse."""
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, found {text!r}")
    return int(text)


def resource_name(text: str) -> str:
    """Checks that both Cloud TPU and xpk accept a name, with room for a suffix."""
    if not re.fullmatch(r"[a-z]([-a-z0-9]{0,38}[a-z0-9])?", text):
        raise argparse.ArgumentTypeError(
            f"expected up to 40 lowercase letters, digits and hyphens, found {text!r}"
        )
    return text


def new_parser(launcher: str, description: str | None) -> argparse.ArgumentParser:
    """Returns a parser with the flags that every launcher takes."""
    parser = argparse.ArgumentParser(
        prog=f"python -m launch.{launcher}",
        usage="%(prog)s [options] -- --config NAME_OR_FILE --workdir DIR [--config.FIELD=VALUE]",
        description=description,
        allow_abbrev=False,
    )
    parser.add_argument("--dry-run", action="store_true", help="print the commands, run nothing")
    parser.add_argument(
        "--env",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a variable for the job; may be repeated; not for secrets",
    )
    return parser


def parse(parser: argparse.ArgumentParser, argv: Sequence[str]) -> tuple[argparse.Namespace, Job]:
    """Splits `argv` at the first `--` into the launcher's options and the job."""
    if "--" not in argv and not {"-h", "--help"} & set(argv):
        parser.error("the job's arguments are missing; put them after --")
    split = argv.index("--") if "--" in argv else len(argv)
    options = parser.parse_args(argv[:split])
    config, rest = _take("--config", argv[split + 1 :])
    workdir, overrides = _take("--workdir", rest)
    return options, Job(config, workdir, overrides, dict(map(_variable, options.env)))


def _take(flag: str, arguments: Sequence[str]) -> tuple[str, list[str]]:
    """Returns the last value of `flag`, given with or without `=`, and the other arguments."""
    value, rest = "", []
    remaining = iter(arguments)
    for argument in remaining:
        if argument == flag:
            value = next(remaining, "")
        elif argument.startswith(f"{flag}="):
            value = argument.removeprefix(f"{flag}=")
        else:
            rest.append(argument)
    if not value or value.startswith("--"):
        raise LaunchError(f"The job needs {flag} and its value, after the --.")
    return value, rest


def _variable(assignment: str) -> tuple[str, str]:
    name, equals, value = assignment.partition("=")
    if name in ("HF_TOKEN", "SEMICOT_API_KEY"):
        raise LaunchError(f"--env values are printed and stored. Export {name} instead.")
    if not equals or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise LaunchError(f"--env takes NAME=VALUE, found {assignment!r}.")
    return name, value
