"""Moves an exported student out of the way, so that it never lies beside another run's config."""

import re
from collections.abc import Collection

import fsspec
from etils import epath

from semicot_jax.data.fingerprints import fingerprint
from semicot_jax.presets import PRESETS
from semicot_jax.runtime import hosts
from semicot_jax.runtime.progress import say
from semicot_jax.workdir import files
from semicot_jax.workdir.workdir import REPLACED, Workdir

_OURS = re.compile(r"[0-9a-f]{16}")
_MOVED = ("metrics", "tensorboard", "export")


def set_aside_export(workdir: Workdir) -> None:
    """Moves any `export/` with its metrics to `replaced/HASH/`.

    The config and the results are copied there too, if they still describe that student. Older
    exports there lose only their weights, since a user may have put other files among them.
    """
    if not (hosts.is_leader() and (workdir.path / "export").exists()):
        return
    config, results = workdir.read_json("config.json"), workdir.read_json("results.json")
    # After a crash the name is the same again, so the move is completed.
    target = Workdir(workdir.path / REPLACED / fingerprint(config))
    if results and results["train"]:
        target.write_json("config.json", config)
        target.write_json("results.json", results)
    for name in _MOVED:
        move(workdir.path / name, target.path / name)
    for other in target.path.parent.iterdir():
        if other.name != target.path.name and _OURS.fullmatch(other.name):
            weights = [path.name for path in (other / "export").glob("model*.safetensors*")]
            Workdir(other / "export").remove(*weights)
    say(f"This run does not make the student that was in export/. It is now in {target.path}.")


def bring_back_export(workdir: Workdir, run: Workdir) -> None:
    """Undoes `set_aside_export` for the run whose config and results are in the folder `run`."""
    source = workdir.path / REPLACED / fingerprint(run.read_json("config.json"))
    is_its_own = Workdir(source).read_json("results.json") == run.read_json("results.json")
    if source.exists() and (is_its_own or not (workdir.path / "export").exists()):
        for name in (name for name in _MOVED if (source / name).exists()):
            files.check_lock()
            (workdir.path / name).rmtree(missing_ok=True)
            move(source / name, workdir.path / name)
        source.rmtree(missing_ok=True)
        say("The earlier student is back in export/.")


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
