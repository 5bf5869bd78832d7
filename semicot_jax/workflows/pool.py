"""The first decisions on the unlabeled pool: on the teacher's chains, or those of `data.chains`."""

import itertools
from collections.abc import Iterator, Sequence

from semicot_jax.errors import UserError
from semicot_jax.records import Sampled
from semicot_jax.runtime.progress import say
from semicot_jax.workflows import calibrating, labeling
from semicot_jax.workflows.calibrating import Calibrated
from semicot_jax.workflows.drawing import POOL, Reasoner
from semicot_jax.workflows.early_stop import Stopper
from semicot_jax.workflows.gating import Decision, decide
from semicot_jax.workflows.holdout import HeldOut
from semicot_jax.workflows.inputs import Inputs
from semicot_jax.workflows.judge import judge_of
from semicot_jax.workflows.methods import METHODS
from semicot_jax.workflows.questions import given_chains


def label_pool(
    teacher: Reasoner, inputs: Inputs, held: HeldOut, methods: Sequence[str]
) -> tuple[Calibrated, Iterator[Decision]]:
    whole = next((name for name in methods if METHODS[name].needs_all_chains), None)
    if dropped := len(inputs.calibration) - len(held.filed):
        say(f"Left out {dropped} calibration questions that are shown, validated or tested on.")
    return (_of_given if inputs.given else _of_teacher)(teacher, inputs, held, whole)


def _of_teacher(
    teacher: Reasoner, inputs: Inputs, held: HeldOut, whole: str | None
) -> tuple[Calibrated, Iterator[Decision]]:
    settings, pool = teacher.settings, inputs.splits.unlabeled
    if settings.sampling.temperature == 0 or settings.sampling.top_k == 1:
        say(
            "Sampling is greedy, so a question's chains are all one: their agreement means nothing."
        )
    if whole and Stopper.of(settings, settings.gate, len(pool)):
        say(f"No question stops early, since the {whole} student needs all its chains.")
    if inputs.calibration:
        count = settings.sampling.num_chains
        lines = [line.first(count) for line in held.filed]
        if stopper := labeling.lossy_stopper(teacher, bool(whole)):
            lines = [stopper.stopped(line) or line for line in lines]
        calibrated = calibrating.calibrate_file(settings, lines, [count], judge_of(teacher))
    else:
        calibrated = labeling.calibrate_on(teacher, "teacher", held.calibration, bool(whole))
    if calibrated.figures["calibration"]["questions"]:  # before the long wait for the pool
        say(calibrated.figures["calibration"]["reason"])
    return calibrated, labeling.label(teacher, POOL, pool, calibrated.gate, bool(whole))


def _of_given(
    teacher: Reasoner, inputs: Inputs, held: HeldOut, whole: str | None
) -> tuple[Calibrated, Iterator[Decision]]:
    settings, judge = teacher.settings, judge_of(teacher)
    chosen = set(map(id, inputs.splits.unlabeled))  # the same objects; ids in a file may repeat

    def pool() -> Iterator[Sampled]:
        lines = given_chains(settings.data)
        return itertools.compress(lines, (id(question) in chosen for question in inputs.given))

    if whole and any(sampled.early_stop for sampled in pool()):
        raise UserError(
            f"The {whole} student needs all chains, but those of data.chains were stopped early. "
            "Run their job again with sampling.early_stop=off, or leave that student out."
        )
    calibrated = calibrating.uncertified(settings.gate)
    if inputs.calibration:
        sizes = list(map(calibrating.planned_chains, pool()))
        calibrated = calibrating.calibrate_file(settings, held.filed, sizes, judge)
    return calibrated, decide(pool(), settings.data.answer_type, calibrated.gate, judge)
