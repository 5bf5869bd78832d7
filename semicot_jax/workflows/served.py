"""What the workflows do differently if the teacher is behind `model.server`."""

import os
from collections.abc import Collection

from semicot_jax.errors import UserError
from semicot_jax.generation.server.address import check_address
from semicot_jax.model import recorded_prompt
from semicot_jax.settings import Model, Settings

_NEED_THE_MODEL = {
    "preview": "counts tokens with the teacher's tokenizer",
    "plan": "estimates the memory that the teacher's weights need",
    "toy_model": "trains a model on this job's devices",
    **dict.fromkeys(("benchmark", "hardware_check", "preflight"), "tests this job's devices"),
}


def check_server(settings: Settings) -> None:
    """Refuses an address or a workflow that cannot work. Call it before anything is written."""
    given = settings.model.server, *dict(settings.sweep.grid).get("model.server", ())
    for address in filter(None, given):
        check_address(address)
        if why := _NEED_THE_MODEL.get(settings.workflow):
            raise UserError(
                f"workflow={settings.workflow} {why}, so it cannot use model.server. Leave that "
                "field out, and name a model on the hub or in a folder in model.name."
            )


def has_files(model: Model) -> bool:
    """Returns whether the teacher's files may be read. A server's name for it is not the hub's."""
    return not model.server or os.path.isdir(os.path.expanduser(model.name))


def with_recorded_prompt(
    settings: Settings, given: Collection[str] = (), trial: str | None = None
) -> Settings:
    """As `recorded_prompt.with_recorded_prompt`, unless the teacher has no files to look in."""
    if not has_files(settings.model):
        return settings
    return recorded_prompt.with_recorded_prompt(settings, given, trial)
