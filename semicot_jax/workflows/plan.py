"""Says whether a job fits its devices, and how fast it could be there. It loads no weights."""

from typing import Any

from semicot_jax.planning.plan import make_plan
from semicot_jax.settings import Settings
from semicot_jax.workdir.workdir import Workdir


def run(settings: Settings, workdir: Workdir) -> dict[str, Any]:
    """Returns the plan. It writes nothing to the workdir."""
    return {"plan": make_plan(settings)}
