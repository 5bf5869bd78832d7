"""Where chains and checkpoints are kept: in the workdir, or in a sweep's for all its trials."""

import contextlib
import dataclasses
from collections.abc import Iterator

from etils import epath

from semicot_jax.data import lock
from semicot_jax.runtime import hosts


@dataclasses.dataclass(frozen=True)
class Shelf:
    root: epath.Path
    shared: bool = False  # other runs may use it at the same time

    @contextlib.contextmanager
    def reserve(self, name: str) -> Iterator[None]:
        """Waits until no other run is making `name`, so that it is made once."""
        with contextlib.ExitStack() as stack:
            if self.shared:
                if hosts.is_leader():
                    stack.enter_context(lock.await_turn(self.root / ".locks" / name))
                hosts.barrier(f"reserved {name}")
            yield
