"""Keeps a finished job's outputs in `last_finished/` until another run has replaced them.

A run finds damage only when it comes to read a file, which may be hours after it began to replace
the outputs. It then puts them back.
"""

import contextlib
from collections.abc import Iterator

from etils import epath

from semicot_jax.errors import Damaged
from semicot_jax.runtime import hosts
from semicot_jax.workdir import files
from semicot_jax.workdir.replaced import bring_back_export
from semicot_jax.workdir.workdir import PREVIOUS, Workdir

# The results move last, so the folder that has them has all the others after a kill.
_MOVED = (
    *("decisions.jsonl", "selected.jsonl", "samples.jsonl", "demonstrations.jsonl"),
    *("predictions.jsonl", "report.html", "results.json"),
)


def set_aside_results(workdir: Workdir) -> None:
    """Moves the outputs of a finished job away. Call it before `config.json` changes."""
    if hosts.is_leader() and (workdir.path / "results.json").exists():
        _move_outputs(workdir.path, workdir.path / PREVIOUS)
    workdir.retract_results()


@contextlib.contextmanager
def restored_on_damage(workdir: Workdir) -> Iterator[None]:
    """Puts the outputs back if the block meets damage, and deletes them once there are new ones."""
    folder = workdir.path / PREVIOUS

    def has_results(path: epath.Path) -> bool:
        return hosts.is_leader() and (path / "results.json").exists()

    try:
        yield
    except Damaged:
        if has_results(folder) and not has_results(workdir.path):
            bring_back_export(workdir, Workdir(folder))
            _move_outputs(folder, workdir.path)
            folder.rmtree()
        raise
    if has_results(folder) and has_results(workdir.path):
        folder.rmtree()


def _move_outputs(source: epath.Path, target: epath.Path) -> None:
    # The config is copied, since it marks the workdir as a run's own.
    Workdir(target).write("config.json", (source / "config.json").read_bytes())
    for name in _MOVED:
        if (source / name).exists():
            files.check_lock()
            (source / name).replace(target / name)
