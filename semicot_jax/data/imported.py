"""Reads the chains that were sampled elsewhere: those of `data.chains` and `data.calibration`."""

from collections.abc import Iterable, Iterator, Mapping

from semicot_jax.answers import Task
from semicot_jax.data.fingerprints import ChainsDigest
from semicot_jax.data.formats.chains_file import read_chains
from semicot_jax.data.splits import normalized
from semicot_jax.errors import UserError
from semicot_jax.records import Sampled
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Data, Gate, Settings


def pool_chains(data: Data, task: Task) -> Iterator[Sampled]:
    """Streams the lines of `data.chains`, each cut to `data.first_chains` chains."""
    for sampled in read_chains(data.chains, data.columns.given, data.questions, data.encoding):
        task.check(sampled.question)
        yield sampled.first(data.first_chains)


def calibration_chains(settings: Settings, task: Task) -> dict[str, Sampled]:
    """Reads `data.calibration`, and returns its lines as `check_calibration` does."""
    data, path = settings.data, settings.data.calibration
    lines = read_chains(path, data.columns.given, data.questions, data.encoding) if path else ()
    return check_calibration(lines, task, settings.gate)


def check_calibration(found: Iterable[Sampled], task: Task, gate: Gate) -> dict[str, Sampled]:
    """Checks calibration lines, and returns them by normalized question, without repeats.

    If the gate has no precision to certify, it reads nothing and returns no lines.
    """
    lines: dict[str, Sampled] = {}
    count = 0
    for sampled in found if gate.target else ():
        question, stop, count = sampled.question, sampled.early_stop, count + 1
        task.check(question)
        if task.read_gold(question) is None:
            raise UserError(f"{question.origin}: a calibration question needs an answer.")
        if stop and stop.rule == "lossless":
            raise UserError(
                f"{question.origin}: calibration needs all chains, but these were stopped early. "
                "Run their job again with sampling.early_stop=off."
            )
        lines.setdefault(normalized(question), sampled)
    if count > len(lines):
        say(f"Left out {count - len(lines)} repeated calibration questions.")
    return lines


def calibration_fingerprint(lines: Mapping[str, Sampled]) -> dict[str, str]:
    """Returns the entry that `config.json` has for the calibration chains, if there are any."""
    return {"calibration": str(ChainsDigest(lines.values()))} if lines else {}
