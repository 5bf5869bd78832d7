"""Keeps a finished job's outputs in `last_finished/` until another run has replaced them.

A run may find a damaged file or a mistaken setting only hours after it began to replace the
outputs. It then puts them back.
"""

import contextlib
from collections.abc import Iterator

from etils import epath

from semicot_jax.errors import UserError
from semicot_jax.runtime import hosts
from semicot_jax.runtime.progress import say
from semicot_jax.workdir import files
from semicot_jax.workdir.edits import CHECKSUM, SELECTED
from semicot_jax.workdir.replaced import EarlierRun, bring_back_export, remove_older_weights
from semicot_jax.workdir.workdir import PREVIOUS, Workdir

# The results move last, so the folder that has them has all the others after a kill.
_DECISIONS = ("decisions.jsonl", SELECTED, CHECKSUM)
_RESULTS = (
    *("samples.jsonl", "demonstrations.jsonl", "predictions.jsonl", "report.html", "results.json"),
)


def set_aside_results(workdir: Workdir, keep_selected: bool = False) -> None:
    """Moves the outputs of a finished job away. Call it before `config.json` changes.

    With `keep_selected`, `selected.jsonl` and the decisions that it came from stay in place.
    """
    if hosts.is_leader() and (workdir.path / "results.json").exists():
        _move_outputs(workdir.path, workdir.path / PREVIOUS, keep_selected)
    workdir.retract_results()


@contextlib.contextmanager
def restored_on_error(workdir: Workdir) -> Iterator[None]:
    """Puts back the outputs that the block set aside, if it ends with a `UserError`.

    Once there are new results, it deletes the outputs that they replace.
    """
    folder, earlier = workdir.path / PREVIOUS, EarlierRun.read(workdir)

    def has_results(path: epath.Path) -> bool:
        return hosts.is_leader() and (path / "results.json").exists()

    was_finished = has_results(workdir.path)
    try:
        yield
    except UserError:
        if was_finished and has_results(folder) and not has_results(workdir.path):
            bring_back_export(workdir, earlier)
            _move_outputs(folder, workdir.path)
            folder.rmtree()
            say(f"The run has failed, so {workdir.path} holds the last finished run's files again.")
        raise
    if has_results(folder) and has_results(workdir.path):
        remove_older_weights(workdir, EarlierRun.read(Workdir(folder)))
        folder.rmtree()


def _move_outputs(source: epath.Path, target: epath.Path, keep_selected: bool = False) -> None:
    # The config is copied, since it marks the workdir as a run's own.
    Workdir(target).write("config.json", (source / "config.json").read_bytes())
    if not keep_selected and (source / SELECTED).exists():
        Workdir(target).remove(CHECKSUM)  # it is another file's, and this one may have none
    for name in _RESULTS if keep_selected else (*_DECISIONS, *_RESULTS):
        if (source / name).exists():
            files.check_lock()
            (source / name).replace(target / name)
