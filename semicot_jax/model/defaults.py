"""Gives the fields in `from_model` the values that suit a run's models. See docs/thinking.md."""

import dataclasses
from typing import TYPE_CHECKING, Any

from semicot_jax.answers.thoughts import OPEN, find_thought
from semicot_jax.config import changed, flatten, values_of
from semicot_jax.data.first_chains import first_chains
from semicot_jax.errors import UserError
from semicot_jax.model.recorded_prompt import (
    PROMPTING_WORKFLOWS,
    asks_teacher,
    current_command,
    has_files,
)
from semicot_jax.runtime.progress import say
from semicot_jax.settings import Sampling, Settings, Train
from semicot_jax.workdir.workdir import Workdir

if TYPE_CHECKING:
    from semicot_jax.model.profile import Profile

Profiles = dict[tuple[Any, ...], "Profile | None"]  # those that have been read

ROOM_TO_THINK = 2048  # the lowest `sampling.max_new_tokens` at which `auto` leaves a switch on
THINKING_LIMIT = 16_384
_LONG_REPLY_LIMIT = 4096
_PROMPT_TOKENS = 2048  # what a training example has room for besides its chain
_REPLY_TOKENS = 2048  # what a chain has room for after `sampling.thinking_budget`
_ENDLESS = 2**31  # stands for a context of unknown length
_LIMIT = "sampling.max_new_tokens"
_OF_THE_TEACHER = (
    *("model.name", "model.revision", "model.thinking", "model.chat", "sampling.thinking_budget"),
)


def with_model_defaults(
    settings: Settings, trial: str | None = None, profiles: Profiles | None = None
) -> Settings:
    """Fills the fields in `from_model`. Those that the workdir has already used keep their values.

    Args:
        settings: The settings of one run. A workflow that times a fixed workload keeps them.
        trial: The run's name, if it is a trial of a sweep.
        profiles: Where to keep what is read of the models, if not for the current command.
    """
    if settings.workflow not in (*PROMPTING_WORKFLOWS, "plan"):
        return settings
    unset, command = settings.from_model, current_command()
    if command.folder:
        workdir = Workdir.at(command.folder)
        settings = changed(settings, _kept(settings, workdir.trial(trial) if trial else workdir))
    if settings.from_model:
        found = _suitable(settings, command.profiles if profiles is None else profiles)
        settings = changed(settings, {n: found[n] for n in settings.from_model if n in found})
    return dataclasses.replace(settings, from_model=unset)


def announce(settings: Settings) -> None:
    """Says which fields have taken another value than their usual default, if any have."""
    usual, values = (values_of(each, settings.from_model) for each in (Settings(), settings))
    if taken := [f"{name}={value}" for name, value in values.items() if value != usual[name]]:
        say(f"These defaults follow the model: {', '.join(taken)}. Set a field to change it.")


def may_switch_off(settings: Settings) -> bool:
    """Returns whether a limit below `ROOM_TO_THINK` turns off a template's switch for thinking."""
    wants_thought = OPEN in settings.task.answer_format or settings.sampling.thinking_budget
    return settings.model.thinking == "auto" and not wants_thought


def _suitable(settings: Settings, profiles: Profiles) -> dict[str, Any]:
    """Returns, by dotted name, the values that suit the models and the fields that are set."""
    teacher, student = _models(settings, profiles)
    is_served = bool(settings.model.server)

    def thinks(model: "Profile | None", limit: int) -> bool:
        obeys = model and model.has_switch and not (is_served and model is teacher)
        is_off = obeys and may_switch_off(settings) and limit < ROOM_TO_THINK
        return bool(model and model.thinks and not is_off)

    models, limit = [each for each in (teacher, student) if each], settings.sampling.max_new_tokens
    learner = student if settings.train.student else teacher
    # A student whose template has no say learns to think from imported thoughts.
    is_taught = bool(learner and not learner.has_switch and _imports_thoughts(settings))
    if _LIMIT in settings.from_model:
        context = min((each.positions for each in models if each.positions), default=_ENDLESS)
        roomy = _room_to_think(context, settings.sampling.thinking_budget)
        if is_taught or any(thinks(each, roomy) for each in models):
            limit = max(limit, roomy)
        elif any(each.replies_at_length for each in models):
            limit = max(limit, min(_LONG_REPLY_LIMIT, context // 2))
    found: dict[str, Any] = {_LIMIT: limit}
    if is_taught or any(thinks(each, limit) for each in models):
        found["evaluation.decoding"] = "sampled"
    if limit > Sampling.max_new_tokens:
        length = min(limit + _PROMPT_TOKENS, (learner and learner.positions) or _ENDLESS)
        found["train.max_length"] = max(length, Train.max_length)
    for first in models[:1]:
        recommended = first.sampling.get(thinks(first, limit), {})
        # A server may refuse the others, and it applies its own defaults for them.
        sent = ("temperature", "top_p") if is_served else recommended
        found |= {f"sampling.{name}": recommended[name] for name in recommended if name in sent}
    return found


def _room_to_think(context: int, budget: int | None) -> int:
    """Returns a limit that leaves half the context to prompts, or an eighth if the budget needs."""
    usual = min(THINKING_LIMIT, context // 2)
    return max(usual, min(budget + _REPLY_TOKENS, context - context // 8)) if budget else usual


def _models(settings: Settings, profiles: Profiles) -> tuple["Profile | None", "Profile | None"]:
    """Returns the teacher and any other student. One that the run has no use for is None."""
    # Late, since `select` needs no model library.
    from semicot_jax.model.pretrained import is_local, open_without_weights
    from semicot_jax.model.profile import Profile

    model, train, workflow = settings.model, settings.train, settings.workflow

    def read(name: str, revision: str, is_needed: bool) -> Profile | None:
        if (key := (name, revision, model.thinking, model.chat)) not in profiles:
            try:
                opened = open_without_weights(name, revision)
                profiles[key] = Profile.of(opened, model.thinking, model.chat)
            except UserError:
                # A folder's fault is reported when the run opens it. The hub may be back by then.
                if is_needed and not is_local(name):
                    raise
                profiles[key] = None
        return profiles[key]

    teacher = student = None
    if asks_teacher(settings) and has_files(model):
        teacher = read(model.name, model.revision, workflow != "plan")
    if model.server and not teacher:
        teacher = Profile(thinks=model.thinking == "on")
    if train.student and train.trains and workflow != "evaluate":
        student = read(train.student, "main", workflow not in ("plan", "sample"))
    return teacher, student


def _imports_thoughts(settings: Settings) -> bool:
    """Returns whether a student is to learn the thoughts of the chains in `data.chains`."""
    data = settings.data
    learns = data.chains and settings.train.trains and settings.model.thinking != "off"
    return bool(learns) and any(map(find_thought, first_chains(data)))


def _kept(settings: Settings, workdir: Workdir) -> dict[str, Any]:
    """Returns the values that the workdir's last run took from the same models.

    Its chains thus stay valid if a later stage names a student, or a release has other rules.
    """
    try:
        if not workdir.holds_job():  # a preview or a whole sweep records only the usual defaults
            return {}
        stored = dict(flatten(workdir.read_json("config.json")["config"]))
    except (UserError, OSError, KeyError, TypeError, AttributeError):  # claiming it says why
        return {}
    names = [name for name in settings.from_model if name in stored.get("from_model", ())]
    causes = values_of(settings, [*_OF_THE_TEACHER, *[_LIMIT] * (_LIMIT not in names)])
    if stored.get("data.chains"):  # it has no pool of its own, so other chains start afresh
        causes["data.chains"] = settings.data.chains
    if not workdir.has_work() or any(stored.get(name) != causes[name] for name in causes):
        return {}
    train = settings.train
    is_same = stored.get("train.student") == train.student
    is_same = is_same and (stored.get("train.steps") != 0) == train.trains
    return {name: stored[name] for name in names if is_same or name.startswith("sampling.")}
