"""Tells a `selected.jsonl` that the user has edited from the one that a run wrote."""

import contextlib
import hashlib
from collections.abc import Iterator

from semicot_jax.runtime import hosts
from semicot_jax.settings import Settings
from semicot_jax.workdir.workdir import Workdir

SELECTED, CHECKSUM = "selected.jsonl", ".selected.sha256"


@contextlib.contextmanager
def writing_selected(workdir: Workdir) -> Iterator[None]:
    """Records the checksum of the `selected.jsonl` that the block writes."""
    workdir.remove(CHECKSUM)  # or after a kill the new file would pass for an edited one
    try:
        yield
    finally:
        if hosts.is_leader() and (workdir.path / SELECTED).exists():
            workdir.write(CHECKSUM, _checksum(workdir))


def protect_edits(workdir: Workdir, settings: Settings) -> None:
    """Refuses a run that would write an edited `selected.jsonl` anew. All hosts must call it."""
    path, recorded = workdir.path / SELECTED, workdir.path / CHECKSUM
    is_edited = False
    if hosts.is_leader() and path.exists():
        if not workdir.holds_selected(settings):
            is_edited = recorded.exists() and recorded.read_bytes() != _checksum(workdir)
        elif not recorded.exists():  # the file is the user's, or an earlier release wrote it
            workdir.write(CHECKSUM, "unknown")
    hosts.require(
        not is_edited,
        f"{path} may hold your edits, and this run would write it anew. To learn from it as it "
        f"is, give workflow=train --config.data.unlabeled= --config.data.chains={path}. "
        "Otherwise move it elsewhere, or delete it.",
    )


def _checksum(workdir: Workdir) -> bytes:
    digest = hashlib.sha256()
    with (workdir.path / SELECTED).open("rb") as file:
        while block := file.read(1 << 24):
            digest.update(block)
    return digest.hexdigest().encode()
