"""Moves an exported student out of the way, so that it never lies beside another run's config."""

import contextlib
import dataclasses
import re
from collections.abc import Collection, Mapping
from typing import Any

import fsspec
from etils import epath

from semicot_jax.data.fingerprints import fingerprint
from semicot_jax.errors import Damaged
from semicot_jax.presets import PRESETS
from semicot_jax.runtime import hosts
from semicot_jax.runtime.progress import say
from semicot_jax.workdir import files
from semicot_jax.workdir.workdir import REPLACED, Workdir

_OURS = re.compile(r"[0-9a-f]{16}")
# The files of students. The pool's curves in `tensorboard/` stay, as its chains do.
_MOVED = ("metrics", *(f"tensorboard/{name}" for name in PRESETS), "export")


@dataclasses.dataclass(frozen=True)
class EarlierRun:
    """What a run left in a folder, read before the next one changes it. Only host 0 knows.

    Attributes:
        config: Its `config.json`.
        results: Its `results.json`, or None if that is missing or damaged.
        has_export: Whether there was an `export/`.
    """

    config: Any = None
    results: Any = None
    has_export: bool = False

    @classmethod
    def read(cls, folder: Workdir) -> "EarlierRun":
        if not hosts.is_leader():
            return cls()
        results = None
        with contextlib.suppress(Damaged):  # the run writes them anew
            results = folder.read_json("results.json")
        return cls(folder.read_json("config.json"), results, (folder.path / "export").exists())

    def aside(self, workdir: Workdir) -> epath.Path:
        """Returns where its export goes. After a crash it is the same, so the move is completed."""
        return workdir.path / REPLACED / fingerprint([self.config, self.results])


def same_students(first: Mapping[str, Any] | None, second: Mapping[str, Any] | None) -> bool:
    """Returns whether two `train` entries of `results.json` come from the same trainings."""

    def outcomes(train: Mapping[str, Any]) -> list[tuple]:
        students = train, *train["controls"].values()
        return [(s["method"], s["steps"], s["chosen_step"], s["final_loss"]) for s in students]

    return bool(first and second and outcomes(first) == outcomes(second))


def set_aside_export(workdir: Workdir, run: EarlierRun) -> None:
    """Moves any `export/` with its metrics to `replaced/HASH/`.

    The config and the results of `run` are copied there too, if it finished a student.
    """
    if not (run.has_export and (workdir.path / "export").exists()):
        return
    target = Workdir(run.aside(workdir))
    if run.results and run.results["train"]:
        target.write_json("config.json", run.config)
        target.write_json("results.json", run.results)
    for name in _MOVED:
        move(workdir.path / name, target.path / name)
    say(f"This run does not make the student that was in export/. It is now in {target.path}.")


def bring_back_export(workdir: Workdir, run: EarlierRun) -> None:
    """Leaves `export/` as `run` did. Any student that is there now has its checkpoints."""
    files.check_lock()
    if not run.has_export:
        (workdir.path / "export").rmtree(missing_ok=True)
    elif (source := run.aside(workdir)).exists():
        for name in _MOVED:
            (workdir.path / name).rmtree(missing_ok=True)
            move(source / name, workdir.path / name)
        source.rmtree(missing_ok=True)


def remove_older_weights(workdir: Workdir, run: EarlierRun) -> None:
    """If the export of `run` was set aside, deletes the weights of the others in `replaced/`.

    Their other files stay, since a user may have put some there.
    """
    latest = run.aside(workdir)
    for other in latest.parent.iterdir() if latest.exists() else ():
        if other.name != latest.name and _OURS.fullmatch(other.name):
            weights = [path.name for path in (other / "export").glob("model*.safetensors*")]
            Workdir(other / "export").remove(*weights)


def remove_other_metrics(workdir: Workdir, students: Collection[str]) -> None:
    """Removes the metrics files of all other students. Their checkpoints hold the same history."""
    for path in (workdir.path / "metrics").glob("*.jsonl") if hosts.is_leader() else ():
        if path.stem in PRESETS and path.stem not in students:
            workdir.remove(f"metrics/{path.name}")
            (workdir.path / "tensorboard" / path.stem).rmtree(missing_ok=True)


def move(source: epath.Path, target: epath.Path) -> None:
    """Moves a folder, if there is one. A target that exists keeps its other files."""
    if not source.exists():
        return
    files.check_lock()
    if files.is_remote(source):  # a bucket has no folder to rename
        store, folder = fsspec.url_to_fs(str(source))
        for name in store.find(folder):
            store.mv(name, f"{target}{name.removeprefix(folder)}")
        source.rmtree(missing_ok=True)
    elif target.is_dir():
        for path in list(source.iterdir()):
            move(path, target / path.name)
        source.rmtree()
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
