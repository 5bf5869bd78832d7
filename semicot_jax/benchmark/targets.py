"""The targets that an accelerator should reach, and whether a hardware check reached them."""

from collections.abc import Mapping

from semicot_jax.benchmark.builtin_models import QWEN3_8B
from semicot_jax.benchmark.checklist import Metrics

# The targets apply only if the setup has these values.
_CONDITIONS = {
    "layers": QWEN3_8B["num_hidden_layers"],
    "dtype": "bfloat16",
    "num_chains": 16,
    "shots": 8,
}
# Each has a name, the check and the metric that measure it, and the least value that meets it.
_TARGETS = (
    ("speed over transformers", "sampling", "over_transformers", 5.0),
    ("share of the roofline", "sampling", "roofline_share", 0.7),
    ("MFU", "training", "mfu", 0.4),
    ("same chains twice", "same chains twice", "equal", True),
)


def exemption(platform: str, setup: Metrics) -> str | None:
    """Returns why the targets do not apply to this run, or None if they do."""
    if platform == "cpu":
        return "The targets apply on accelerators only."
    for name, value in _CONDITIONS.items():
        if setup[name] != value:
            return f"The targets are for {name}={value}, and this run has {setup[name]}."
    return None


def verdicts(metrics: Mapping[str, Metrics], apply: bool) -> list[Metrics]:
    """Returns a row with a verdict for each target, given each check's metrics by its name."""
    rows = []
    for name, check, metric, target in _TARGETS:
        measured = metrics.get(check, {}).get(metric)
        if measured is None:
            verdict = "not measured"
        elif apply:
            verdict = "met" if measured >= target else "missed"
        else:
            verdict = "does not apply"
        rows.append({"name": name, "measured": measured, "target": target, "verdict": verdict})
    return rows
