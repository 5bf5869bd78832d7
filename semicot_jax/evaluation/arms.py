"""Tests a model on questions with gold answers. An arm is one model with one way of prompting."""

import dataclasses
import statistics
from collections.abc import Iterable, Sequence

from semicot_jax.answers import Task, prompts
from semicot_jax.answers.thoughts import quoted
from semicot_jax.config import changed
from semicot_jax.consensus.decision import PLAIN_VOTE, decide
from semicot_jax.evaluation.accuracy import Outcome
from semicot_jax.generation.generator import Generator
from semicot_jax.model import pretrained
from semicot_jax.model.recorded_prompt import RECORD
from semicot_jax.records import Question, Sampled
from semicot_jax.runtime.omissions import left_out
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Model

UNDEMONSTRATED = ("zero_shot", "plan_and_solve")  # the arms whose prompts have no examples
AS_TRAINED = ("zero_shot", "self_consistency")  # the arms that give an export its own prompt
OF_STUDENT = "student_few_shot"  # the one arm that is not the teacher's
_ST_COT_CHAINS, ST_COT_ROUNDS = 3, 3


def evaluate(
    model: Generator, name: str, questions: Sequence[Question], *, vote: bool = False
) -> list[Outcome]:
    """Scores each question's greedy chain, or with `vote` the majority answer of K chains."""
    return _score(model.generate(name, questions, greedy=not vote), model.task)


def evaluate_prompts(
    teacher: Generator,
    enriched: Generator | None,
    test: Sequence[Question],
    why_not: str = "the gate kept no chain that the prompt could show",
    student: Generator | None = None,
) -> dict[str, list[Outcome]]:
    """Tests the teacher under each of `evaluation.arms`.

    Args:
        teacher: The teacher with the labeled demonstrations.
        enriched: The teacher of the `semicot_demos` arm, or None if the gate kept no chain.
        test: The test questions.
        why_not: Why `enriched` is None, if it is.
        student: The untrained student, if the job has one.
    """
    if not test:
        say("There are no test questions, so this run cannot say whether the chains helped.")
        return {}
    arms: dict[str, list[Outcome]] = {}
    for name in teacher.settings.evaluation.arms:
        if name == "semicot_demos" and not enriched:
            left_out(f"The semicot_demos arm is left out: {why_not}.")
        elif name == OF_STUDENT and not (student and teacher.settings.train.student):
            left_out(f"The {name} arm is left out: it needs a pool and a train.student.")
        elif name in ("few_shot", "contrastive", OF_STUDENT) and not teacher.demonstrations:
            left_out(f"The {name} arm is left out: there is no labeled example to show.")
        elif name == OF_STUDENT and student:
            teacher.backend.release()  # the two models may not fit the devices together
            arms[name] = evaluate(student.with_demonstrations(teacher.demonstrations), name, test)
            student.backend.release()
        else:
            arms[name] = _evaluate_arm(name, teacher, enriched or teacher, test)
    return arms


def is_an_export(model: Model) -> bool:
    """Returns whether a model is a student that has recorded its prompt."""
    return pretrained.read_file(model.name, model.revision, RECORD) is not None


def shows_examples(arms: Sequence[str], is_export: bool) -> bool:
    """Returns whether `evaluate_alone` prompts any of these arms with labeled examples."""
    return not set(arms) <= {*(AS_TRAINED if is_export else ()), *UNDEMONSTRATED, "semicot_demos"}


def evaluate_alone(
    model: Generator, test: Sequence[Question], is_export: bool
) -> dict[str, list[Outcome]]:
    """Tests a model that has no pool. `zero_shot` runs for an export, or if no other arm can."""
    names, why_not = model.settings.evaluation.arms, "no pool has been gated in this workdir"
    if not is_export:
        arms = evaluate_prompts(model, None, test, why_not)
        return arms or {"zero_shot": _evaluate_arm("zero_shot", model, model, test)}
    bare = model.with_demonstrations(())
    own = [name for name in AS_TRAINED if name in ("zero_shot", *names)]
    others = changed(model.settings, {"evaluation.arms": [n for n in names if n not in own]})
    arms = {name: _evaluate_arm(name, bare, bare, test) for name in own}
    return arms | evaluate_prompts(dataclasses.replace(model, settings=others), None, test, why_not)


def _evaluate_arm(
    name: str, teacher: Generator, enriched: Generator, test: Sequence[Question]
) -> list[Outcome]:
    shown, showing, task = teacher.demonstrations, teacher.with_demonstrations, teacher.task
    match name:
        case "zero_shot":
            return evaluate(showing(()), name, test)
        case "plan_and_solve":
            return _score(showing(()).generate_restated(name, test, prompts.planned), task)
        case "re_reading":
            twice = showing([*map(prompts.read_twice, shown)])
            return _score(twice.generate_restated(name, test, prompts.read_twice), task)
        case "contrastive":
            pairs = [prompts.contrasted(each, quoted(each.chain or "")) for each in shown]
            return evaluate(showing(pairs), name, test)
        case "self_consistency":
            return evaluate(teacher, name, test, vote=True)
        case "st_cot":
            return _score(rethink(teacher, test), task)
        case "semicot_demos" if enriched is not teacher:
            return evaluate(enriched, name, test)
    return evaluate(teacher, "few_shot", test)


def rethink(model: Generator, test: Sequence[Question]) -> list[Sampled]:
    """ST-CoT (Wu et al. 2025): while a question's chains disagree, the model rewrites each one."""
    latest = list(model.generate("st_cot", test, num_chains=_ST_COT_CHAINS))
    for round_ in range(1, ST_COT_ROUNDS):
        decisions = decide(latest, model.task, PLAIN_VOTE)
        unsure = [index for index, decision in enumerate(decisions) if not decision.accepted]
        asked = [
            dataclasses.replace(
                prompts.rethought(test[index].without_gold(), quoted(chain.text)),
                id=f"{index}.{number}",
            )
            for index in unsure
            for number, chain in enumerate(latest[index].chains)
        ]
        redone = iter(model.generate("st_cot", asked, num_chains=1, round=round_))
        for index in unsure:
            chains = tuple(next(redone).chains[0] for _ in range(_ST_COT_CHAINS))
            latest[index] = Sampled(test[index], chains)
    return latest


def _score(answered: Iterable[Sampled], task: Task) -> list[Outcome]:
    return [
        Outcome(
            answer=decision.majority,
            correct=bool(decision.is_right(decision.majority)),
            truncated=statistics.fmean(chain.truncated for chain in decision.chains),
            chains_correct=tuple(bool(decision.is_right(answer)) for answer in decision.answers),
            vetoed=decision.majority is None and bool(decision.vetoes),
        )
        for decision in decide(answered, task, PLAIN_VOTE)
    ]
