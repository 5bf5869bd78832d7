"""Lists what one trial samples and trains, each with a key that says which trials share it.

A draw is one model's chains for one list of questions under one prompt. The keys follow those of
the cache, in `Generator._store` and `student/cache_key.py`, which need the weights and the kept
chains. tests/planning/test_preview_keys.py compares the two, field by field.
"""

import dataclasses
import functools
import statistics
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from semicot_jax.consensus.early_stop import Stopper
from semicot_jax.labeling.holdout import HeldOut
from semicot_jax.methods.duration import Examples, sized
from semicot_jax.methods.method import Method
from semicot_jax.planning.preview.asks import Ask, Asks
from semicot_jax.planning.preview.lengths import Measurer
from semicot_jax.planning.preview.opening import Opening
from semicot_jax.presets import PARTS
from semicot_jax.records import Question
from semicot_jax.sampling.sampler import longest_chain
from semicot_jax.settings import Sampling, Settings, Train
from semicot_jax.student.cache_key import of_one_chain

STEPS = (
    *("labeled chains", "calibration", "pool", "validation", "arms", "student", "later rounds"),
    "controls",
)
_NOT_OF_A_STUDENT = {"method", "controls", "keep_checkpoints", "microbatch_tokens", "remat", *PARTS}


class Draw(NamedTuple):
    """An `Ask` under one trial's `sampling`.

    Attributes:
        step: The step of the job that it belongs to.
        key: Is equal for draws that share their chains.
        ask: The prompts.
        num_chains: The number of chains for each question.
        limit: The most tokens that a chain can have.
        expected: The mean tokens of a chain, if chains are as long as the labeled ones.
        times: How often it is sampled, as when a student is validated at every checkpoint.
    """

    step: str
    key: Hashable
    ask: Ask
    num_chains: int
    limit: int
    expected: float | None
    times: int = 1


class Training(NamedTuple):
    """One student's training.

    Attributes:
        step: The step of the job that it belongs to.
        key: Is equal for trials that share the student.
        train: The trial's `train` section.
        limit: The tokens of an example with a usual prompt and a chain at the length limit.
        expected: Those of one whose chain is as long as the labeled ones.
        is_exact: Whether its steps are set. Otherwise they are the most that the pool allows.
    """

    step: str
    key: Hashable
    train: Train
    limit: float
    expected: float | None
    is_exact: bool


@dataclasses.dataclass(frozen=True)
class Job:
    """One job or trial, as far as it is known before any chain is sampled.

    Attributes:
        settings: Its settings.
        opening: Its data and models.
        methods: The methods of its student and its controls.
        held_out: Its calibration and validation questions.
        asks: Its prompts.
        measurer: Tells which lists of questions are equal.
    """

    settings: Settings
    opening: Opening
    methods: Sequence[Method]
    held_out: HeldOut
    asks: Asks
    measurer: Measurer

    def work(self) -> Iterator[Draw | Training]:
        """Yields all that it would sample and train in an empty workdir."""
        settings, asks, held_out = self.settings, self.asks, self.held_out
        model, data = settings.model, settings.data
        teacher = model.name, model.revision, model.dtype, settings.seed, data.answer_type
        writing = [self._draw("labeled chains", ask, teacher) for ask in asks.labeled]
        written = tuple(draw.key for draw in writing)
        yield from writing

        def drawn(step: str, ask: Ask, *depends: Hashable) -> Draw:
            return self._draw(step, ask, (teacher, written if ask.unwritten else (), depends))

        pool: Hashable = data
        if self.opening.has_pool and not self.opening.data.imported:
            may_stop = not any(method.needs_all_chains for method in self.methods)
            unlabeled = self.opening.data.splits.unlabeled
            *calibration, ask = self._labeling(held_out.calibration, unlabeled, may_stop, False)
            yield from (drawn("calibration", each) for each in calibration)
            source = data.source, data.path, data.unlabeled, data.difficulty, data.columns
            yield (draw := drawn("pool", ask, source))
            pool = draw.key, draw.num_chains, ask.lengths.asked, settings.sampling.early_stop
        kept = pool, settings.gate, self.measurer.asked(held_out.calibration)
        for ask in asks.validation(self.measurer.asked(held_out.validation)):
            yield drawn("validation", ask, None if ask.name == "validation" else kept)
        for ask in asks.arms(bool(held_out.validation)):
            chosen = kept, settings.demonstrations
            yield drawn("arms", ask, chosen if ask.name == "semicot_demos" else None)
        for number, method in enumerate(self.methods):
            key = teacher, written, self._student_key(method, pool)
            if not number or method.uses_pool or self.opening.examples:
                work = self._student(method, key)
                yield from (each._replace(step="controls") if number else each for each in work)
            if method.is_second_model_of(self.methods[0]):
                questions = self.opening.data.splits.unlabeled
                ask = asks.plain("second answers", questions, by_student=True)
                ask = ask._replace(changes=(*settings.evaluation.one_chain.items(),))
                yield self._draw("controls", ask, key)

    def _labeling(
        self,
        calibration: Sequence[Question],
        pool: Sequence[Question],
        may_stop: bool,
        by_student: bool,
    ) -> Iterator[Ask]:
        """Yields what `labeling/pool.py` samples for: any calibration, and then the pool."""
        settings, greedy = self.settings, self.settings.sampling.greedy
        stopper = Stopper.of(settings, self.opening.teacher.task, settings.gate, len(pool))
        stopper = stopper if may_stop and not greedy else None
        if calibration and settings.gate.target and not greedy:
            ask = self.asks.plain("calibration", calibration, by_student=by_student)
            # A question that the teacher cannot turn into a demonstration costs calibration one.
            yield ask._replace(is_certain=not (ask.unwritten or (stopper and stopper.lossy)))
        ask = self.asks.plain("pool", pool, by_student=by_student)
        yield ask._replace(is_certain=not stopper, changes=(("num_chains", 1),) * greedy)

    def _student(self, method: Method, key: Hashable) -> Iterator[Draw | Training]:
        """Yields a student's training, and all that it samples."""
        splits, train, config = self.opening.data.splits, method.train, method.config
        usual = self._draw("", self.asks.plain("", splits.unlabeled, by_student=True), key)
        prompt = usual.ask.lengths.prefix + usual.ask.lengths.own
        limit = min(prompt + usual.limit, train.max_length)
        expected = usual.expected and min(prompt + usual.expected, limit)
        is_exact = self.settings.train.steps is not None
        yield Training(
            step="student", key=key, train=train, limit=limit, expected=expected, is_exact=is_exact
        )

        rounds = [train.steps_of(number, config.rounds) for number in range(config.rounds)]
        every, one_chain = train.checkpoint_every, (*self.settings.evaluation.one_chain.items(),)
        passes = 1 + method.steps // every + sum(bool(steps.stop % every) for steps in rounds)
        for step, name, times in (("validation", "validation", passes), ("arms", "test", 1)):
            if questions := getattr(splits, name):
                ask = self.asks.plain(f"student's {name}", questions, by_student=True)
                ask = ask._replace(changes=one_chain, is_certain=is_exact or step == "arms")
                draw = self._draw(step, ask, key)
                yield draw._replace(times=times)
        for number, steps in enumerate(rounds):
            if number and config.relabels and any(map(method.unlabeled_factor, steps)):
                for labeler, ask in self._relabeling(method, number):
                    yield self._draw("later rounds", ask, (key, number, labeler))

    def _relabeling(self, method: Method, round: int) -> Iterator[tuple[int, Ask]]:
        """Yields what `student/rounds.py` samples for, each after its labeler's number."""
        later, may_stop = self.held_out.later_calibration, not method.filter.needs_all_chains
        calibration = later[round - 1] if later and method.filter.uses_threshold else ()
        for labeler, part in enumerate(self.asks.parts(method.config.students)):
            yield from ((labeler, ask) for ask in self._labeling(calibration, part, may_stop, True))
            if method.config.gate == "two_tasks":
                yield labeler, self.asks.direct(self.measurer.asked(part))

    def _student_key(self, method: Method, pool: Hashable) -> Hashable:
        """Returns what a student depends on. A control depends on less, so trials share it."""
        settings, splits = self.settings, self.opening.data.splits
        train, sampling, gate = method.train, settings.sampling, settings.gate
        learned = splits.labeled, splits.validation, splits.unlabeled
        asked = map(self.measurer.asked, (*learned, *self.held_out.later_calibration))
        is_shared = method.name != train.method and not method.config.relabels
        # Unless the steps are set, they follow what the gate keeps for the student.
        if is_shared and not method.filter.uses_threshold and settings.train.steps:
            unset: dict[str, Any] = {"max_entropy": None, "target_precision": None}
            gate = dataclasses.replace(gate, fallback_entropy=0.0, **unset)
        of_tests = tuple(getattr(sampling, name) for name in of_one_chain(settings))
        return (
            *(method.name, method.config, settings.task, settings.model.chat, *asked),
            tuple(value for name, value in vars(train).items() if name not in _NOT_OF_A_STUDENT),
            settings.evaluation.decoding if splits.validation else None,
            of_tests if is_shared else _changed(sampling, (("batch_size", None),)),
            (pool, gate) if method.uses_pool else None,
        )

    def _draw(self, step: str, ask: Ask, origin: Hashable) -> Draw:
        sampling = _changed(self.settings.sampling, ask.changes)
        # These fields change no chain's tokens. Only the pool's chains are stored by question.
        keyed = _changed(sampling, (("batch_size", None), ("num_chains", 1), ("early_stop", "off")))
        asked = None if step == "pool" else ask.lengths.asked
        return Draw(
            step=step,
            key=(ask.name, origin, ask.lengths.template, asked, keyed),
            ask=ask,
            num_chains=sampling.num_chains,
            limit=longest_chain(sampling, ask.cue),
            expected=_mean_length(ask.chains, sampling.max_new_tokens),
        )


def at_most(methods: Sequence[Method], settings: Settings, opening: Opening) -> list[Method]:
    """Returns the methods with the steps that they would get if every question kept its chains."""
    splits, most = opening.data.splits, settings.train.chains_per_question
    if not opening.data.imported:
        most = min(most, settings.sampling.num_chains)
    chains = len(splits.unlabeled) * most
    examples = [Examples(len(splits.labeled), chains * each.uses_pool) for each in methods]
    return sized(methods, examples, opening.student.local.model.arch.width) if methods else []


@functools.lru_cache(maxsize=1024)
def _changed(sampling: Sampling, changes: tuple[tuple[str, Any], ...]) -> Sampling:
    return dataclasses.replace(sampling, **dict(changes))


@functools.lru_cache(maxsize=1024)
def _mean_length(chains: tuple[int, ...], limit: int) -> float | None:
    return statistics.fmean(min(length, limit) for length in chains) if chains else None
