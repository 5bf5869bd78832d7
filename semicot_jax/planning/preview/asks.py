"""The prompts that each step of a job samples for. They are measured once for all trials."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from semicot_jax.answers import prompts
from semicot_jax.evaluation import arms
from semicot_jax.labeling.demonstrations import STRATEGIES
from semicot_jax.planning.preview.lengths import Asked, Lengths, Measurer
from semicot_jax.planning.preview.opening import Opening
from semicot_jax.planning.preview.rehearsal import UNWRITTEN, Call, is_unwritten, quietly
from semicot_jax.records import Question
from semicot_jax.settings import Sampling

_ONE_CHAIN = {"greedy": True}
_SAMPLING_FIELDS = {field.name for field in dataclasses.fields(Sampling)}


class Ask(NamedTuple):
    """Prompts that a job samples for, whatever its `sampling` is.

    Attributes:
        name: What the chains are for.
        lengths: The prompts' lengths, with placeholders for the chains that are not yet written.
        changes: The fields of `sampling` that it replaces, as pairs.
        chains: The lengths of some labeled chains, which the estimate goes by.
        cue: The number of tokens in the follow-up's cue.
        unwritten: The number of placeholders in the prefix.
        unwritten_each: The number of further placeholders in each question's prompt.
        is_certain: Whether the job samples all of this, whatever its models answer.
    """

    name: str
    lengths: Lengths
    changes: tuple[tuple[str, Any], ...]
    chains: tuple[int, ...]
    cue: int
    unwritten: int = 0
    unwritten_each: int = 0
    is_certain: bool = True


class Asks:
    """The prompts of the trials that share an opening."""

    def __init__(self, opening: Opening, measurer: Measurer) -> None:
        self._opening, self._measurer = opening, measurer
        self._chains: dict[str, tuple[int, ...]] = {}
        self._plain = functools.cache(self._plain_ask)
        self.validation = functools.cache(self._validation)
        self.arms = functools.cache(self._arms)
        self.direct = functools.cache(self._direct)
        self.parts = functools.cache(self._parts)

    @functools.cached_property
    def labeled(self) -> list[Ask]:
        """The prompts with which the teacher writes the labeled chains that are missing."""
        again = (self._ask(call)._replace(is_certain=False) for call in self._opening.rewriting)
        return [*map(self._ask, self._opening.writing), *again]

    def plain(self, name: str, questions: Sequence[Question], *, by_student: bool) -> Ask:
        """Returns the teacher's few-shot prompts for the questions, or the student's prompts."""
        return self._plain(self._measurer.asked(questions), by_student)._replace(name=name)

    def _plain_ask(self, asked: Asked, by_student: bool) -> Ask:
        model = self._opening.trained if by_student else self._opening.teacher
        return self._ask(Call("", model, asked.questions, {}))

    def _validation(self, asked: Asked) -> list[Ask]:
        """Returns the prompts that choose a strategy for `semicot_demos`, if any chain is kept."""
        if not asked.questions:
            return []
        plain = self._ask(Call("validation", self._opening.teacher, asked.questions, _ONE_CHAIN))
        kept = (self._with_kept(plain, s)._replace(name=f"validation of {s}") for s in STRATEGIES)
        return [plain._replace(is_certain=False), *kept]

    def _arms(self, is_validated: bool) -> list[Ask]:
        """Returns the prompts of the teacher's arms."""
        teacher = dataclasses.replace(self._opening.teacher, calls=[])
        with quietly():
            test = self._opening.data.splits.test
            if self._opening.has_pool:
                student = dataclasses.replace(teacher, backend=self._opening.student.backend)
                arms.evaluate_prompts(teacher, dataclasses.replace(teacher), test, student=student)
            else:
                arms.evaluate_alone(teacher, test, arms.is_an_export(teacher.settings.model))
        asks, strategy = [], teacher.settings.demonstrations.strategy
        for call in teacher.calls:
            ask = self._ask(call)
            if call.name == "semicot_demos":  # validation may choose the strategy that costs most
                ask = self._with_kept(ask, "nearest" if is_validated else strategy)
            elif call.name == "contrastive":  # it shows each chain twice
                ask = ask._replace(unwritten=2 * ask.unwritten)
            elif call.name == "st_cot":
                asks += self._rethinking(call)
            asks.append(ask)
        return asks

    def _rethinking(self, first: Call) -> list[Ask]:
        """Returns the later rounds of `st_cot`, as if its chains never agreed."""
        again = [prompts.rethought(q, UNWRITTEN) for q in first.questions]
        call = Call("", first.model, again * first.changes["num_chains"], {"num_chains": 1})
        ask = self._ask(call)._replace(unwritten_each=1, is_certain=False)
        return [ask._replace(name=f"st_cot (round {n + 1})") for n in range(1, arms.ST_COT_ROUNDS)]

    def _with_kept(self, plain: Ask, strategy: str) -> Ask:
        """Adds kept chains to the teacher's prompt, and takes the pool's longest questions."""
        teacher, lengths = self._opening.teacher, plain.lengths
        count = teacher.settings.demonstrations.num_pseudo
        longest = self._measurer.asked(self._opening.data.splits.unlabeled).longest
        kept = [dataclasses.replace(longest[0], answer=None, chain=UNWRITTEN)] * count
        model = teacher.with_demonstrations([*kept, *teacher.demonstrations])
        fuller = self._measurer.lengths(model, lengths.asked.questions)
        ask = plain._replace(lengths=fuller, is_certain=False)
        if strategy != "nearest":
            return ask._replace(unwritten=plain.unwritten + count)
        prefix = min(lengths.prefix, fuller.prefix)  # each question has kept chains of its own
        apart = dataclasses.replace(fuller, prefix=prefix, own=fuller.own + fuller.prefix - prefix)
        return ask._replace(lengths=apart, unwritten_each=count)

    def _direct(self, asked: Asked) -> Ask:
        """Returns the prompts that ask a student for its answers without reasoning."""
        restated = [*map(prompts.answer_only, asked.questions)]
        call = Call("direct answers", self._opening.trained, restated, _ONE_CHAIN)
        return self._ask(call)._replace(is_certain=False)

    def _parts(self, students: int) -> list[Sequence[Question]]:
        """Returns the part of the pool that each student labels."""
        pool = self._opening.data.splits.unlabeled
        return [pool[number::students] for number in range(min(students, len(pool)))]

    def _ask(self, call: Call) -> Ask:
        model, name = call.model, call.model.backend.name
        one_chain = model.settings.evaluation.one_chain if call.changes.get("greedy") else {}
        changes = {**call.changes, **one_chain}
        if name not in self._chains:
            self._chains[name] = tuple(self._opening.chain_lengths(model))
        return Ask(
            name=call.name,
            lengths=self._measurer.lengths(model, call.questions),
            changes=tuple(pair for pair in changes.items() if pair[0] in _SAMPLING_FIELDS),
            chains=self._chains[name],
            cue=len(model.local.model.tokenizer.encode_continuation(model.task.cue)),
            unwritten=sum(map(is_unwritten, model.demonstrations)),
        )
