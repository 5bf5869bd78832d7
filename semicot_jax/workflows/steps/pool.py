"""The first decisions on the unlabeled pool: on the teacher's chains, or those of `data.chains`."""

import itertools
from collections.abc import Callable, Iterator, Mapping

from semicot_jax.data.splits import normalized
from semicot_jax.errors import UserError
from semicot_jax.presets import Method
from semicot_jax.records import Sampled
from semicot_jax.runtime.progress import say
from semicot_jax.workflows.steps import calibrating, labeling
from semicot_jax.workflows.steps.calibrating import Calibrated
from semicot_jax.workflows.steps.drawing import POOL, Reasoner
from semicot_jax.workflows.steps.early_stop import Stopper
from semicot_jax.workflows.steps.gating import Decision, decide
from semicot_jax.workflows.steps.holdout import HeldOut
from semicot_jax.workflows.steps.inputs import Inputs
from semicot_jax.workflows.steps.judge import judge_of
from semicot_jax.workflows.steps.questions import given_chains

Decisions = Callable[[], Iterator[Decision]]  # a stream that can be read again


def label_pool(
    teacher: Reasoner, inputs: Inputs, held: HeldOut, methods: Mapping[str, Method]
) -> tuple[Calibrated, Decisions]:
    whole = next((name for name in methods if methods[name].needs_all_chains), None)
    return (_of_given if inputs.given else _of_teacher)(teacher, inputs, held, whole)


def _of_teacher(
    teacher: Reasoner, inputs: Inputs, held: HeldOut, whole: str | None
) -> tuple[Calibrated, Decisions]:
    settings, pool = teacher.settings, inputs.splits.unlabeled
    if settings.sampling.temperature == 0 or settings.sampling.top_k == 1:
        say(
            "Sampling is greedy, so a question's chains are all one: their agreement means nothing."
        )
    if whole and Stopper.of(settings, settings.gate, len(pool)):
        say(f"No question stops early, since the {whole} student needs all its chains.")
    if inputs.calibration:
        say(
            "The teacher draws its own chains for data.calibration: others' would not vouch for it."
        )
    calibrated = labeling.calibrate_on(teacher, "teacher", held.calibration, bool(whole))
    if calibrated.figures["calibration"]["questions"]:  # before the long wait for the pool
        say(calibrated.figures["calibration"]["reason"])
    return calibrated, lambda: labeling.label(teacher, POOL, pool, calibrated.gate, bool(whole))


def _of_given(
    teacher: Reasoner, inputs: Inputs, held: HeldOut, whole: str | None
) -> tuple[Calibrated, Decisions]:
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
    filed = {text: inputs.calibration[text] for text in map(normalized, held.calibration)}
    calibrated = calibrating.for_pool(settings, filed, pool(), judge)
    return calibrated, lambda: decide(pool(), settings.data.answer_type, calibrated.gate, judge)
