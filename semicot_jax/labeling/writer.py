"""`Writer`, which has the teacher write chains for labeled questions and keeps the best of each."""

import dataclasses
import statistics
from collections.abc import Iterator, Sequence

from semicot_jax.answers.votes import read_vote
from semicot_jax.generation.generator import Generator
from semicot_jax.labeling import hints
from semicot_jax.labeling.written import Source, answer_alone, has_chain, written
from semicot_jax.records import Chain, Question

_ATTEMPTS = 8  # not K, or another K would change the prompt and invalidate the cached chains
_AUDIT = "after_vote"  # not `gate.audit`, for the same reason


class Writer:
    """Writes worked examples with a teacher.

    Attributes:
        failures: For each chain on which a function of a user's task raised, where and what.
    """

    def __init__(self, teacher: Generator) -> None:
        self._teacher, self._task = teacher, teacher.task
        self._rationalizes = teacher.settings.demonstrations.rationalize
        self.failures: list[str] = []

    def write(self, bare: Sequence[Question], shown: Sequence[Question]) -> Iterator[Question]:
        """Yields a worked example of each `bare` question, written after the `shown` ones.

        Without `demonstrations.rationalize`, it yields only those that the teacher solves unaided.
        """
        missed, teacher = [], self._teacher.with_demonstrations(shown)
        for sampled in teacher.generate("labeled", bare, num_chains=_ATTEMPTS):
            if text := next(self._right(sampled.chains, sampled.question), None):
                yield written(sampled.question, text, Source.TEACHER)
            else:
                missed.append(sampled.question)
        if missed and self._rationalizes:
            yield from self._rationalize(missed, [*filter(has_chain, shown)])

    def _rationalize(
        self, missed: Sequence[Question], shown: Sequence[Question]
    ) -> Iterator[Question]:
        """Yields each question with a chain that was written given its answer, or else the answer.

        The demonstrations get hints too, and so they show how to reason without mentioning one.
        """
        task = self._task
        teacher = self._teacher.with_demonstrations([hints.hinted(each, task) for each in shown])
        asked = [hints.hinted(question, task).without_gold() for question in missed]
        replies = teacher.generate("rationalized", asked, num_chains=_ATTEMPTS)
        for question, sampled in zip(missed, replies, strict=True):
            blind, gold = question.without_gold(), task.read_gold(question) or ""
            clean = [
                dataclasses.replace(chain, text=text)
                for chain in sampled.chains
                if (text := hints.without_hint(chain.text, blind))
            ]
            right = self._right(clean, question)
            if text := next((t for t in right if hints.argues_for(t, blind, gold, task)), None):
                yield written(question, text, Source.RATIONALIZED)
            else:
                yield answer_alone(question, task)

    def _right(self, chains: Sequence[Chain], question: Question) -> Iterator[str]:
        """Yields the chains that reach the gold answer, the likeliest first, as examples end.

        Without `demonstrations.rationalize` it neither audits nor trims them, since the prompts of
        stored workdirs were chosen so.
        """
        task, blind = self._task, question.without_gold()
        gold = task.read_gold(question) or ""

        def is_right(chain: Chain) -> bool:
            vote = read_vote(chain, blind, task, _AUDIT if self._rationalizes else "off")
            if failure := vote.failure:
                self.failures.append(f"{failure.function}, question {blind.id}: {failure.error}")
            return vote.sound is not False and task.is_right(vote.answer, gold)

        right = [chain for chain in chains if not chain.truncated and is_right(chain)]
        for chain in sorted(right, key=lambda chain: -statistics.fmean(chain.logprobs)):
            if not self._rationalizes:
                yield task.end_with_answer(chain.text.partition(task.cue)[0].strip(), gold)
                continue
            before_cue = chain.text.rpartition(task.cue)[0] if chain.followed_up else ""
            body = task.own_part(before_cue or chain.text, blind).strip()
            # A chain that needed the cue may end with a statement that is not its final answer.
            endings = task.end_with_answer(body, gold), f"{body}\n{task.end_with_answer('', gold)}"
            if text := next((text for text in endings if is_right(Chain(text, "stop"))), None):
                yield text
