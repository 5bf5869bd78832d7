"""Makes room for a new pool once an edit of a user's task has changed the teacher's prompt.

Their reader and verifier decide which of the teacher's chains become demonstrations. `chains/`
refuses another prompt, which guards against a changed setting, but an edit asks for a rerun.
"""

import json
from typing import Any

from etils import epath

from semicot_jax.data.fingerprints import fingerprint
from semicot_jax.generation.generator import Generator
from semicot_jax.runtime import hosts
from semicot_jax.runtime.progress import say
from semicot_jax.workdir import files
from semicot_jax.workdir.chain_store import read_key
from semicot_jax.workdir.pins import FEW_SHOT, Pins

_KEY_FILE = "recipe.json"


def follow_edit(teacher: Generator, pins: Pins) -> None:
    """Sets aside a pool that another version of the task prompted for, and brings back its own.

    All hosts must call it.
    """
    if hosts.is_leader() and not pins.workdir.shared_cache and _has_same_settings(pins):
        folder, key = pins.workdir.cache / "chains", json.loads(json.dumps(teacher.pool_key()))
        stored, own = read_key(folder / _KEY_FILE), folder / f"earlier-{fingerprint(key)}"
        may_be_edited = ":" in teacher.settings.data.answer_type or own.exists()
        if may_be_edited and stored and stored != key == stored | {"prompt": key["prompt"]}:
            _move(folder, aside := folder / f"earlier-{fingerprint(stored)}", stored)
            files.write_json(folder / _KEY_FILE, stored := key)
            say(
                "The task's edit has changed the teacher's prompt, so the pool needs other chains. "
                f"The earlier ones are in {aside}, and are used again if you undo the edit."
            )
        if stored == key and own.exists():
            _move(own, folder, key)
            own.rmtree()
    hosts.barrier("followed the task's edit")


def _has_same_settings(pins: Pins) -> bool:
    """Returns whether the last run had this one's settings and labeled data, but for the task."""
    # A run that was stopped before its pool was done recorded only its settings.
    last = Pins(pins.workdir, {**pins.run, **pins.workdir.read_json("config.json")})
    task = {name: pins.inputs(FEW_SHOT)[name] for name in ("task", "data.answer_type")}
    return pins.has_inputs(FEW_SHOT, last.inputs(FEW_SHOT) | task)


def _move(source: epath.Path, target: epath.Path, key: dict[str, Any]) -> None:
    """Moves a pool's shards. Their key is written first, so that no shard is ever under another."""
    if shards := list(source.glob("*.jsonl")):
        files.write_json(target / _KEY_FILE, key)
    for shard in shards:
        files.check_lock()
        shard.replace(target / shard.name)
