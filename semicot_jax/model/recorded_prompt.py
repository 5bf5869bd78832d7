"""The record of a student's prompt, which its export holds. See docs/prompts.md."""

import contextlib
import contextvars
import dataclasses
import json
import os
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from semicot_jax.answers import Task
from semicot_jax.answers.thoughts import CLOSE, OPEN
from semicot_jax.config import changed, flatten, values_of
from semicot_jax.errors import UserError
from semicot_jax.records import Question
from semicot_jax.settings import Model, Settings, TaskFields
from semicot_jax.workdir.workdir import Workdir

if TYPE_CHECKING:
    from semicot_jax.model.tokenizer import Tokenizer

# The name matches none of the patterns of the files whose hash is a local model's revision.
RECORD = "semicot_prompt.json"
_QUESTION = Question("", "<<question>>")
_WORDING = tuple(f"task.{field.name}" for field in dataclasses.fields(TaskFields))
_THINKING = "model.thinking"
_FIELDS = ("data.answer_type", "model.chat", _THINKING, "demonstrations.instruct", *_WORDING)
# These are recorded for a student that has learned to think, if its template does not show that.
_OF_THOUGHTS = ("sampling.max_new_tokens", "evaluation.decoding")
PROMPTING_WORKFLOWS = ("job", "preview", "sample", "train", "evaluate")


@dataclasses.dataclass(frozen=True)
class PromptRecord:
    """How a student was prompted, which is by this task and these settings."""

    settings: Settings
    task: Task

    def content(self, tokenizer: "Tokenizer") -> bytes:
        """Returns the record's file, for a student that has this tokenizer."""
        settings, task = self.settings, self.task
        labels = settings.task.labels
        if task.name == "label" and task.classes:
            labels = labels or tuple(task.classes(_QUESTION))
        fields = _values(settings) | {"demonstrations.instruct": False, "task.labels": labels}
        chat = settings.model.chat and tokenizer.has_chat_template
        del fields[_THINKING]
        if chat and tokenizer.mode != "legacy":
            thinks = tokenizer.thinking(chat).thinks
            if thinks or (thinks is False and OPEN not in settings.task.answer_format):
                fields[_THINKING] = "on" if thinks else "off"  # `off` would refuse such a format
        has_learned = settings.from_model and settings.evaluation.decoding == "sampled"
        if has_learned and _THINKING not in fields:
            fields |= values_of(settings, _OF_THOUGHTS)
        prompt = task.prompt(_QUESTION, (), chat=chat, instruct=False)
        record = {
            "fields": fields,
            "placeholder": _QUESTION.text,
            "messages": None if isinstance(prompt, str) else tokenizer.supported(prompt),
            "text": tokenizer.render(prompt),
        }
        return (json.dumps(record, indent=2, ensure_ascii=False) + "\n").encode(errors="replace")


class Command(NamedTuple):
    """A run's workdir, the fields that its user named, and what it has read of each model."""

    folder: str | None
    given: Collection[str]
    records: dict[tuple[str, str], dict[str, Any]]
    profiles: dict[Any, Any]


_command: contextvars.ContextVar[Command] = contextvars.ContextVar("command")


@contextlib.contextmanager
def for_command(folder: str, given: Collection[str]) -> Iterator[None]:
    """Tells `with_recorded_prompt` a command's workdir, and the names of the fields that it sets.

    Settings alone do not show whether a field that is at its default was set by the user.
    """
    token = _command.set(Command(folder, given, {}, {}))
    try:
        yield
    finally:
        _command.reset(token)


def current_command() -> Command:
    """Returns the command of `for_command`, or one without a workdir outside that block."""
    return _command.get(Command(None, (), {}, {}))


def has_files(model: Model) -> bool:
    """Returns whether the teacher's files may be read. A server's name for it is not the hub's."""
    return not model.server or os.path.isdir(os.path.expanduser(model.name))


def with_recorded_prompt(
    settings: Settings, given: Collection[str] = (), trial: str | None = None
) -> Settings:
    """If `model.name` is an export, fills the fields that the user did not set from its record.

    Args:
        settings: The settings of one run. Those of a whole sweep are returned as they are.
        given: The names of further fields that keep their values even at their defaults.
        trial: The run's name, if it is a trial of a sweep.

    Raises:
        UserError: The record is damaged, or it names a user's task that the settings do not.
    """
    if (
        settings.sweep
        or settings.workflow not in PROMPTING_WORKFLOWS
        or not has_files(settings.model)
    ):
        return settings
    command = current_command()
    recorded = _recorded_fields(settings, command.records)
    if not recorded:
        return settings
    now, defaults = _values(settings), _values(Settings())
    kept = {*given, *command.given, *(name for name in _FIELDS if now[name] != defaults[name])}
    kept |= set(_OF_THOUGHTS).difference(settings.from_model)
    if (now[_THINKING], recorded.get(_THINKING)) == ("legacy", "on"):
        kept -= {_THINKING}.difference(given, command.given)  # no earlier release recorded `on`
    if command.folder and not any(recorded.get(name) for name in _WORDING):
        # An export from before there were records gets one when its workdir is opened again. A
        # run that already used that export must keep its prompts, or it would sample anew.
        stored = _stored_fields(settings, Workdir.at(command.folder), trial)
        kept |= {name for name in _FIELDS if stored.get(name) == defaults[name]}
    fields = {name: value for name, value in recorded.items() if name not in kept}
    if ":" in (own := fields.get("data.answer_type", "")):
        raise UserError(
            f"{settings.model.name} was trained with the task {own!r}. A model's files may come "
            "from anyone, so no code that they name is imported. If the task is yours, name it in "
            "data.answer_type, or else name a built-in answer type there."
        )
    answer_type = fields.get("data.answer_type", now["data.answer_type"])
    if answer_type != "label" and ":" not in answer_type:
        fields.pop("task.labels", None)
    return changed(settings, fields)


def _values(settings: Settings) -> dict[str, Any]:
    return values_of(settings, _FIELDS)


def _stored_fields(settings: Settings, workdir: Workdir, trial: str | None) -> dict[str, Any]:
    """Returns the fields of the workdir's last run, if that sampled with the same teacher."""
    if not (workdir.path / "chains").exists():
        return {}
    try:
        record = (workdir.trial(trial) if trial else workdir).read_json("config.json")
        stored = dict(flatten(record["config"]))
    except (UserError, KeyError, TypeError, AttributeError):  # claiming the workdir says why
        return {}
    return stored if stored.get("model.name") == settings.model.name else {}


def asks_teacher(settings: Settings) -> bool:
    """Returns whether the run is sure to prompt or to train `model.name`."""
    data, train, workflow = settings.data, settings.train, settings.workflow
    tests = workflow not in ("sample", "train") and settings.evaluation.arms
    has_test = data.test or data.source != "files"
    trains = workflow not in ("sample", "evaluate") and train.trains and not train.student
    return bool(not data.chains or (tests and has_test) or trains)


def _recorded_fields(
    settings: Settings, known: dict[tuple[str, str], dict[str, Any]]
) -> dict[str, Any]:
    """Returns the checked fields of the teacher's record, or none if it has no record."""
    from semicot_jax.model import pretrained  # late, since `select` needs no model library

    name, revision = key = settings.model.name, settings.model.revision
    if not (pretrained.is_local(name) or asks_teacher(settings)):
        return {}
    if key not in known:
        content = pretrained.read_file(name, revision, RECORD)
        known[key] = {} if content is None else _parse(content, f"{name}/{RECORD}")
    return known[key]


def _parse(content: bytes, path: str) -> dict[str, Any]:
    try:
        record = json.loads(content)
        names = (name for name in (*_FIELDS, *_OF_THOUGHTS) if name in record["fields"])
        fields = {name: record["fields"][name] for name in names}
        if str(record.get("text")).rstrip().endswith(CLOSE):  # an earlier release has no such field
            has_thought = OPEN in str(fields.get("task.answer_format"))  # `off` would refuse that
            fields.setdefault(_THINKING, "legacy" if has_thought else "off")
        return values_of(changed(Settings(), fields), fields)
    except (ValueError, KeyError, TypeError, UserError) as error:
        raise UserError(
            f"{path} is not a record of a prompt ({error}). Export the model again, or delete the "
            "file and set the task's fields yourself."
        ) from None
