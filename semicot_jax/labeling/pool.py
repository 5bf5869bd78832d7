"""Labels a pool of questions: calibrates the gate, gets K chains per question, and decides."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from semicot_jax.consensus.calibration import (
    Calibration,
    calibrate,
    calibrate_imported,
    for_task,
    uncertified,
)
from semicot_jax.consensus.decision import Decision, decide
from semicot_jax.consensus.early_stop import Stopper
from semicot_jax.data.load import JobData
from semicot_jax.data.splits import normalized
from semicot_jax.errors import Damaged, UserError
from semicot_jax.generation.generator import POOL, Generator, with_own_ids
from semicot_jax.labeling.curves import PoolCurves
from semicot_jax.labeling.cut_chains import CutChains
from semicot_jax.labeling.demonstrations import Candidate
from semicot_jax.labeling.entailment import judge_of
from semicot_jax.records import Question, Sampled
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Gate


class Pool:
    """A pool of questions once it is labeled. Iterating gives the decisions, as often as needed.

    The first iteration reads and audits the chains. It keeps each question's answers, verdicts and
    clusters, which are small. Later iterations only stream the chains' text again from disk.

    Attributes:
        model: The model whose task reads the answers, and which judges entailment if need be.
        calibration: The gate that decides, and how its threshold was chosen.
        candidates: Each accepted question with its best chain, once the first iteration is done.
    """

    def __init__(
        self,
        model: Generator,
        chains: Callable[[], Iterable[Sampled]],
        calibration: Calibration,
        curves: PoolCurves | None = None,
    ) -> None:
        self.model, self._chains, self.calibration = model, chains, calibration
        self._curves = curves or PoolCurves(model, POOL, calibration.gate)
        self._decided: list[tuple[Decision, int]] = []
        self.candidates: list[Candidate] = []

    def __iter__(self) -> Iterator[Decision]:
        return self._replay() if self._decided else self._decide()

    def _decide(self) -> Iterator[Decision]:
        decided, candidates = [], []
        for each in decide_with(self.model, self._chains(), self.calibration.gate):
            decided.append((dataclasses.replace(each, chains=()), _text_hash(each)))
            if each.kept:
                entropy = each.bounds.lowest if each.bounds else each.entropy
                candidates.append(Candidate(entropy, each.kept[0].question))
            yield each
            self._curves.add(each)
        self._curves.finish()
        self._decided, self.candidates = decided, candidates

    def _replay(self) -> Iterator[Decision]:
        chains = iter(self._chains())
        for decision, text_hash in self._decided:
            if not (sampled := next(chains, None)) or _text_hash(sampled) != text_hash:
                raise Damaged(
                    f"{decision.question.origin}: its chains changed during the run. Run the "
                    "command again."
                )
            yield dataclasses.replace(decision, chains=sampled.chains)


def _text_hash(each: Decision | Sampled) -> int:
    return hash(tuple(chain.text for chain in each.chains))


def label_pool(
    teacher: Generator,
    data: JobData,
    held_out: Sequence[Question],
    needs_all_chains: str | None,
    shortage: str = "",
) -> Pool:
    """Labels the unlabeled split with the teacher's chains, or with those of `data.chains`.

    Args:
        teacher: The teacher, with its demonstrations.
        data: The job's data.
        held_out: The labeled questions on which the gate is calibrated.
        needs_all_chains: The name of a method that rules out stopping early, if there is one.
        shortage: Why `held_out` is empty, if it is.
    """
    if data.imported:
        return _label_imported(teacher, data, held_out, needs_all_chains)
    settings, questions, may_stop = teacher.settings, data.splits.unlabeled, not needs_all_chains
    copies = settings.sampling.num_chains - 1 if settings.sampling.greedy else 0
    if copies:
        say("Sampling is greedy, so each question gets one chain: any more would be copies of it.")
    if needs_all_chains and Stopper.of(settings, teacher.task, settings.gate, len(questions)):
        say(f"No question stops early, since the {needs_all_chains} student needs all its chains.")
    if data.calibration_chains:
        say("The teacher samples its own chains for data.calibration, to certify its own gate.")
    calibration = calibrate_model(
        teacher, "teacher", held_out, shortage, may_stop, pool_size=len(questions)
    )
    if calibration.metrics["calibration"]["questions"]:  # before the long wait for the pool
        say(calibration.metrics["calibration"]["reason"])
    curves = PoolCurves(teacher, POOL, calibration.gate)
    chains = sample_pool(teacher, POOL, questions, calibration.gate, may_stop, curves)
    return Pool(
        teacher,
        lambda: (dataclasses.replace(s, copies=copies) for s in chains),
        calibration,
        curves,
    )


def sample_pool(
    model: Generator,
    name: str,
    questions: Sequence[Question],
    gate: Gate,
    may_stop: bool,
    curves: PoolCurves,
    round: int = 0,
) -> Iterable[Sampled]:
    """Samples the questions' chains. With `may_stop`, `sampling.early_stop` applies."""
    cuts = CutChains(model, name, curves)
    if model.settings.sampling.greedy:  # K copies of one chain would pass for agreement
        chains = model.generate(name, questions, round=round, follower=cuts, num_chains=1)
    else:
        stopper = Stopper.of(model.settings, model.task, gate, len(questions)) if may_stop else None
        chains = model.generate(name, questions, round=round, stopper=stopper, follower=cuts)
    cuts.report()
    return chains


def decide_with(model: Generator, chains: Iterable[Sampled], gate: Gate) -> Iterator[Decision]:
    """Streams the decisions on chains, with the model's task and its judgments of entailment."""
    return decide(chains, model.task, gate, judge_of(model))


def calibrate_model(
    model: Generator,
    name: str,
    questions: Sequence[Question],
    shortage: str,
    may_stop: bool,
    round: int = 0,
    pool_size: int = 0,
) -> Calibration:
    """Calibrates the gate on the model's own chains for labeled questions.

    Each question gets all K chains, unless a lossy early stop will apply in the pool too. If
    there are no questions, `shortage` is the reason that the user is given. If the chains show that
    the length limit would waste a pool of `pool_size` questions, it stops the run.
    """
    gate = for_task(model.settings.gate, model.task)
    if model.settings.sampling.greedy:
        return uncertified(gate, "sampling is greedy, so each question has only one vote.")
    if gate.target is None or not questions:
        return uncertified(gate, shortage)
    stopper = Stopper.of(model.settings, model.task, gate, 0)
    lossy = stopper if may_stop and stopper and stopper.lossy else None
    cuts = CutChains(model, name := f"{name}-calibration")
    asked = with_own_ids(questions)
    chains = model.generate(name, asked, round=round, stopper=lossy, follower=cuts)
    calibration = calibrate(gate, map(cuts.add, decide_with(model, chains, gate)))
    cuts.spare_pool(pool_size)
    cuts.report()
    return calibration


def _label_imported(
    teacher: Generator, data: JobData, held_out: Sequence[Question], needs_all_chains: str | None
) -> Pool:
    settings, task = teacher.settings, teacher.task
    chosen = set(map(id, data.splits.unlabeled))  # by object, since a file's ids may repeat

    def chains() -> Iterator[Sampled]:
        in_pool = (id(question) in chosen for question in data.imported)
        return itertools.compress(data.imported_chains, in_pool)

    if needs_all_chains and any(sampled.early_stop for sampled in chains()):
        raise UserError(
            f"The {needs_all_chains} student needs all chains, but those of data.chains were "
            "stopped early. Run their job again with sampling.early_stop=off, or leave that "
            "student out."
        )
    lines = {text: data.calibration_chains[text] for text in map(normalized, held_out)}
    calibration = calibrate_imported(settings.gate, task, lines, chains(), judge_of(teacher))
    return Pool(teacher, chains, calibration)
