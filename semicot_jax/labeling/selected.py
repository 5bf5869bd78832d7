"""Takes over what another run's gate has decided: its kept chains, or its threshold."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

from semicot_jax.config import first_defaults, flatten
from semicot_jax.consensus.calibration import Calibration
from semicot_jax.consensus.decision import PLAIN_VOTE, Decision, decide
from semicot_jax.consensus.gate import Reason
from semicot_jax.data.fingerprints import fingerprint
from semicot_jax.data.load import JobData
from semicot_jax.data.other_workdir import OtherWorkdir
from semicot_jax.data.selected import Selected
from semicot_jax.data.task import task_fingerprint
from semicot_jax.errors import UserError
from semicot_jax.generation.generator import Generator
from semicot_jax.labeling.demonstrations import Candidate
from semicot_jax.labeling.pool import Pool
from semicot_jax.records import TrainingExample
from semicot_jax.runtime.omissions import left_out
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Gate


class _AllKept(Decision):
    """A decision that keeps a question's chains in their order, unless a verifier vetoes one."""

    @functools.cached_property
    def kept(self) -> list[TrainingExample]:
        solved = functools.partial(dataclasses.replace, self.question)
        return [
            TrainingExample(solved(answer=answer, chain=chain.text), order=place)
            for place, (chain, answer) in enumerate(zip(self.chains, self.answers, strict=True))
            if not self.is_barred(place)
        ]


class SelectedPool:
    """A pool of chains that were gated before. Iterating gives a decision that accepts each.

    Args:
        model: The teacher, whose task reads the answers.
        data: The job's data, which has the chains in `selected`.
        needs_all_chains: The name of a method that needs the rejected chains, if there is one.

    Attributes:
        model: The teacher.
        candidates: Each question with its first chain.
    """

    def __init__(self, model: Generator, data: JobData, needs_all_chains: str | None) -> None:
        source, selected = model.settings.data.chains, data.selected
        if needs_all_chains:
            raise UserError(
                f"The {needs_all_chains} student needs the votes of all sampled chains, but "
                f"{source} has only the kept ones. Name the workdir or the file that has them all "
                "in data.chains, or train only semicot and supervised."
            )
        read = decide((each.sampled for each in selected), model.task, PLAIN_VOTE)
        self.model, self._decisions = model, [*map(_accepted, read, selected)]
        self.candidates = [
            Candidate(d.entropy, d.kept[0].question) for d in self._decisions if d.kept
        ]
        _check_answers(self._decisions, selected)
        if barred := sum(len(each.chains) - len(each.kept) for each in self._decisions):
            left_out(f"Left out {barred:,} chains of {source} that your task vetoes or fails on.")
        left_out(
            f"The gate is left out: the {sum(len(each.rows) for each in selected):,} chains of "
            f"{source} are taken as already kept. Their answers are pseudo-labels, so no "
            "precision is measured."
        )

    def __iter__(self) -> Iterator[Decision]:
        return iter(self._decisions)


def _accepted(read: Decision, selected: Selected) -> Decision:
    kept = _AllKept(**{field.name: getattr(read, field.name) for field in dataclasses.fields(read)})
    answers = [
        row.label or None if answer is None else answer
        for answer, row in zip(read.answers, selected.rows, strict=True)
    ]
    entropy = selected.rows[0].entropy
    return dataclasses.replace(kept, reason=Reason.ACCEPTED, entropy=entropy, answers=answers)


def _check_answers(decisions: Sequence[Decision], selected: Sequence[Selected]) -> None:
    """Says where an edit has set a row against its own `answer`, or against its question's rows."""
    relabeled, split = [], []
    for decision, (_, rows) in zip(decisions, selected, strict=True):
        if max(decision.clusters) > 0:
            split.append(decision.question.origin)
        for answer, row in zip(decision.answers, rows, strict=True):
            if (
                answer
                and row.label not in ("", answer)
                and not _is_right(decision, answer, row.label)
            ):
                relabeled.append(row.question.origin)
    if relabeled:
        say(
            f"In {len(relabeled):,} rows, such as {relabeled[0]}, the chain does not end in the "
            "row's 'answer'. The student learns the chain as it is, so correct the chain too."
        )
    if split:
        say(
            f"The chains of {len(split):,} questions, such as {split[0]}, give different answers, "
            "and the student learns them all. If no gate has chosen them, save them as a chains "
            "file."
        )


def _is_right(decision: Decision, answer: str, label: str) -> bool:
    try:
        gold = decision.task.read_gold(dataclasses.replace(decision.question, answer=label))
    except UserError:
        return False
    return gold is None or decision.task.is_right(answer, gold)


def with_stored_threshold(pool: Pool) -> Pool:
    """Gives the chains of another workdir the threshold that its run applied to them.

    The certificate holds only for the same chains, read and gated in the same way.
    """
    settings, task = pool.model.settings, pool.model.task
    data = settings.data
    if not (other := OtherWorkdir.find(data.chains)):
        return pool
    now, then = dict(flatten(dataclasses.asdict(settings))), dict(flatten(other.record["config"]))
    then = first_defaults() | then
    changed = [name for name in now if fingerprint(now[name]) != fingerprint(then[name])]
    if of_task := [name for name in changed if name.startswith(("task.", "data.answer_type"))]:
        say(
            f"{other.path} sampled its chains with another {' and '.join(of_task)}. They are read "
            "and learned with this run's."
        )
    is_same_task = not of_task and task_fingerprint(task).get("task") == other.record.get("task")
    of_gate = {name for name in changed if name.startswith(("gate.", "data.first_chains"))}
    is_usual = settings.gate.fallback_entropy == Gate.fallback_entropy
    if (found := other.gate) and (found["certified"] or is_usual):
        of_gate.discard("gate.fallback_entropy")
    if found and is_same_task and not of_gate and not data.calibration:
        gate = dataclasses.replace(settings.gate, max_entropy=found["max_entropy"])
        pool.calibration = Calibration(gate, {n: found[n] for n in ("certified", "calibration")})
    return pool
