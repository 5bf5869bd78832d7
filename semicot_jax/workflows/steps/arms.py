"""Tests a model on questions with gold answers."""

import dataclasses
import statistics
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from semicot_jax.data import prompts
from semicot_jax.evaluation.scores import Outcome
from semicot_jax.records import Question, Sampled
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Gate
from semicot_jax.workflows.steps import gating
from semicot_jax.workflows.steps.drawing import Reasoner

_PLAIN_VOTE = Gate(audit="off")
_THOUGHTS, _RETHINKS = 3, 3  # ST-CoT's chains per question, and its rounds at most


def pairs(arms: Collection[str], student: str) -> list[tuple[str, str]]:
    """The (arm, baseline) pairs to compare, which no result has a say in."""
    teacher = "few_shot" if "few_shot" in arms else "zero_shot"
    prompted = ("self_consistency", "re_reading", "contrastive", "st_cot", "semicot_demos")
    wanted = [
        ("few_shot", "zero_shot"),
        ("plan_and_solve", "zero_shot" if "zero_shot" in arms else teacher),
        *((arm, teacher) for arm in (*prompted, "supervised", student)),
        *((student, control) for control in ("supervised", "ungated", "random")),
        ("gold", student),
    ]
    return [pair for pair in dict.fromkeys(wanted) if len({*pair} & {*arms}) == 2]


def evaluate(
    model: Reasoner, name: str, questions: Sequence[Question], *, vote: bool = False
) -> list[Outcome]:
    """Scores the greedy chain, or with `vote` the majority of K chains."""
    return _outcomes(model, model.draw(name, questions, greedy=not vote))


def _outcomes(model: Reasoner, drawn: Iterable[Sampled]) -> list[Outcome]:
    return [
        Outcome(
            decision.majority,
            bool(decision.is_right(decision.majority)),
            statistics.fmean(chain.truncated for chain in decision.chains),
        )
        for decision in gating.decide(drawn, model.settings.data.answer_type, _PLAIN_VOTE)
    ]


def prompting_arms(
    teacher: Reasoner, enriched: Reasoner | None, test: Sequence[Question]
) -> dict[str, list[Outcome]]:
    """`teacher` has the labeled demonstrations, and `enriched` the kept chains too, if any."""
    if not test:
        say("There are no test questions, so this run cannot say whether the chains helped.")
        return {}
    arms: dict[str, list[Outcome]] = {}
    for name in teacher.settings.evaluation.arms:
        if name == "semicot_demos" and not enriched:
            say("The semicot_demos arm is left out: the gate kept no chain.")
        elif name in ("few_shot", "contrastive") and not teacher.demonstrations:
            say(f"The {name} arm is left out: there is no labeled example to show.")
        else:
            arms[name] = _arm(name, teacher, enriched or teacher, test)
    return arms


def _arm(
    name: str, teacher: Reasoner, enriched: Reasoner, test: Sequence[Question]
) -> list[Outcome]:
    shown = teacher.demonstrations
    match name:
        case "zero_shot":
            return evaluate(teacher.shown(()), name, test)
        case "plan_and_solve":
            return _outcomes(teacher, restated(teacher.shown(()), name, test, prompts.planned))
        case "re_reading":
            twice = teacher.shown([*map(prompts.read_twice, shown)])
            return _outcomes(teacher, restated(twice, name, test, prompts.read_twice))
        case "contrastive":
            return evaluate(teacher.shown([*map(prompts.contrasted, shown)]), name, test)
        case "self_consistency":
            return evaluate(teacher, name, test, vote=True)
        case "st_cot":
            return _outcomes(teacher, rethink(teacher, test))
        case "semicot_demos" if enriched is not teacher:
            return evaluate(enriched, name, test)
    return evaluate(teacher, "few_shot", test)


def restated(
    model: Reasoner,
    name: str,
    questions: Sequence[Question],
    restate: Callable[[Question], Question],
) -> Iterator[Sampled]:
    """Each question with the greedy chain for its restated form. Drawn when first read."""
    drawn = model.draw(name, [restate(q.without_gold()) for q in questions], greedy=True)
    for question, each in zip(questions, drawn, strict=True):
        yield Sampled(question, each.chains)


def rethink(model: Reasoner, test: Sequence[Question]) -> list[Sampled]:
    """ST-CoT: while a question's three chains disagree, each is shown to the model to redo."""
    latest, kind = (
        list(model.draw("st_cot", test, chains=_THOUGHTS)),
        model.settings.data.answer_type,
    )
    for round_ in range(1, _RETHINKS):
        decisions = gating.decide(latest, kind, _PLAIN_VOTE)
        unsure = [place for place, decision in enumerate(decisions) if not decision.accepted]
        asked = [
            dataclasses.replace(
                prompts.rethought(test[place].without_gold(), chain.text), id=f"{place}.{number}"
            )
            for place in unsure
            for number, chain in enumerate(latest[place].chains)
        ]
        redone = model.draw("st_cot", asked, chains=1, round=round_)
        for place in unsure:
            latest[place] = Sampled(
                test[place], tuple(next(redone).chains[0] for _ in range(_THOUGHTS))
            )
    return latest
