"""Reads the labeled demonstrations that a stored workdir prompts with. It only reads there."""

import dataclasses
import tempfile
from collections.abc import Sequence

from etils import epath

from semicot_jax.data.load import JobData
from semicot_jax.data.task import task_fingerprint
from semicot_jax.generation.generator import POOL, Generator
from semicot_jax.records import Question
from semicot_jax.workdir.pins import FEW_SHOT, Pins
from semicot_jax.workdir.workdir import Workdir
from semicot_jax.workflows.migration import migrate

_OF_THE_CACHE = (f"pinned/{FEW_SHOT}-*.json", "chains/recipe.json", f"chains/{POOL}-*/recipe.json")


def stored_demonstrations(
    workdir: Workdir, teacher: Generator, data: JobData
) -> Sequence[Question] | None:
    """Returns the demonstrations that are pinned for this teacher and data, if there are any.

    A workdir from before version 0.6.0 gets its pins when a job opens it. That is done here to a
    copy of the few files that it takes. The teacher is taken to be the one that the workdir
    recorded under its name, since finding a folder's revision means reading its weights.
    """
    settings = teacher.settings
    runs = (
        Workdir(path.parent).read_json("config.json")
        for pattern in ("config.json", "trials/*/config.json")
        for path in workdir.path.glob(pattern)
    )
    named = (run for run in runs if run["config"]["model"]["name"] == settings.model.name)
    if not (last := next((run for run in named if "data" in run), None)):
        return None
    revision = last.get("model_revision")
    with tempfile.TemporaryDirectory() as folder:
        cache = epath.Path(folder)
        for path in (path for pattern in _OF_THE_CACHE for path in workdir.path.glob(pattern)):
            (target := cache / path.relative_to(workdir.path)).parent.mkdir(
                parents=True, exist_ok=True
            )
            target.write_bytes(path.read_bytes())
        copy = (
            Workdir(cache).trial("preview")
            if (workdir.path / "trials").exists()
            else Workdir(cache)
        )
        copy.write_json("config.json", last)
        found = {"model_revision": revision, "data": data.fingerprints}
        run = copy.config_record(settings, **found, **task_fingerprint(teacher.task))
        pins = Pins(copy, run | {"code": "preview"})  # so that it takes the pins of any release
        if "code" not in last and revision:
            backend = dataclasses.replace(teacher.backend, workdir=copy)
            backend.model = dataclasses.replace(teacher.backend.model, revision=revision)
            migrate(pins, dataclasses.replace(teacher, backend=backend), data.splits.labeled, ())
        pairs = pins.earlier(FEW_SHOT)
    if pairs is None:
        return None
    by_id = {str(question.id): question for question in data.splits.labeled}
    return [dataclasses.replace(by_id[name], chain=chain) for name, chain in pairs]
