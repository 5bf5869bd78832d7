"""Has the labeled-only student answer the pool, for a filter that compares it with the teacher."""

from semicot_jax.consensus.decision import PLAIN_VOTE, decide
from semicot_jax.data.splits import normalized
from semicot_jax.generation.generator import Generator, with_own_ids
from semicot_jax.methods.method import SECOND_MODEL, Method
from semicot_jax.methods.pseudo_labels import SecondAnswer
from semicot_jax.runtime.omissions import left_out
from semicot_jax.runtime.progress import say
from semicot_jax.student.dataset import TrainingData, with_durations
from semicot_jax.student.reuse import find_or_train
from semicot_jax.workdir.pins import Pins


def second_answers(
    base: Generator, data: TrainingData, pins: Pins, may_train: bool
) -> SecondAnswer | None:
    """Returns the `supervised` control's answer to a pool question, as a function.

    It trains that control now, so the job later finds it finished. If it is unfinished and
    `may_train` is false, the result is None.
    """
    train = base.settings.train
    [method] = with_durations(base, [Method.resolve(SECOND_MODEL, train)], [data])
    if not (found := find_or_train(base, method, data, pins.workdir, pins, may_train)):
        say(f"{train.method} needs the supervised control, which has not finished training.")
        return None
    student, metrics = found
    if not metrics["chosen_step"]:
        left_out(
            f"The supervised control failed validation, so the filter of {train.method} uses the "
            "answers of the untrained model."
        )
    asked = with_own_ids([question.without_gold() for question in data.unlabeled])
    chains = student.generate("supervised-pool", asked, greedy=True)
    answers = {normalized(d.question): d.majority for d in decide(chains, base.task, PLAIN_VOTE)}
    student.backend.release()
    return lambda question: answers.get(normalized(question))
