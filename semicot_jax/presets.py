"""The table of training methods. Each is a labeler, four functions by name, and a few numbers.

The functions are in `semicot_jax/methods/`. docs/methods.md cites each method's source.
"""

import dataclasses

# The functions that `train.gate`, `train.view`, `train.loss` and `train.schedule` can name.
FILTERS = (
    *("entropy", "majority", "thinned", "gold", "confident", "curriculum", "debiased", "graph"),
    *("any_chain", "certain", "preference", "majority_reward", "share_reward", "two_tasks"),
    "agreed",
)
AUGMENTATIONS = ("weak", "distracted", "rephrased", "demonstrated", "strong")
LOSSES = (
    *("cross_entropy", "learned_temperature", "margin", "unlikelihood", "sharpened"),
    *("like_itself", "like_ema", "three_grains", "adversarial", "follow_peer", "domain"),
    *("auxiliary_heads", "preference", "policy_gradient", "affinity"),
)
SCHEDULES = ("constant", "ramp", "labeled_first", "labeled_last", "stages")


@dataclasses.dataclass(frozen=True)
class MethodConfig:
    """A method's settings. The config's `train` section explains each field, and can set it."""

    labeler: str = "self"
    gate: str = "confident"
    view: str = "weak"
    loss: str = "cross_entropy"
    schedule: str = "constant"
    rounds: int = 4
    unlabeled_weight: float = 1.0
    pseudo_share: float = 0.75
    threshold: float = 0.8
    confidence_temperature: float = 1.0
    loss_temperature: float = 1.0
    noise: float = 0.0
    ema_horizon: float = 0.0
    retrieved: int = 0

    @property
    def students(self) -> int:
        """The number of students that train together: two if they label for each other."""
        return 2 if self.labeler in ("peer", "peer_ema") else 1

    @property
    def relabels(self) -> bool:
        """Whether a student labels the pool again in later rounds."""
        return self.rounds > 1 and self.labeler not in ("nobody", "teacher")


_like = dataclasses.replace
_SEMICOT = MethodConfig(gate="entropy", rounds=1, unlabeled_weight=4.0)
_STRONG = MethodConfig(view="strong", noise=0.1, pseudo_share=0.875)
_CONSISTENT = MethodConfig(gate="any_chain", schedule="ramp", noise=0.1)
_MEAN_TEACHER = _like(
    _CONSISTENT, labeler="ema", loss="like_ema", unlabeled_weight=50.0, ema_horizon=0.1
)
_CPS = MethodConfig(labeler="peer", gate="majority", unlabeled_weight=1.5)

METHODS = {
    "semicot": _SEMICOT,
    "supervised": _like(_SEMICOT, labeler="nobody"),
    "lmsi": _like(_SEMICOT, labeler="teacher", gate="majority"),
    "scpo": MethodConfig(gate="preference", loss="preference", threshold=0.5),
    "ttrl": MethodConfig(gate="majority_reward", loss="policy_gradient"),
    "empo": MethodConfig(gate="share_reward", loss="policy_gradient"),
    "pseudo_label": MethodConfig(threshold=0.95, schedule="ramp"),
    "fixmatch": _like(_STRONG, threshold=0.95),
    "flexmatch": _like(_STRONG, gate="curriculum", threshold=0.95),
    "debiaspl": _like(_STRONG, gate="debiased", loss="margin"),
    "uda": _like(_STRONG, loss="sharpened"),
    "pi_model": _like(_CONSISTENT, loss="like_itself", unlabeled_weight=10.0),
    "mean_teacher": _MEAN_TEACHER,
    "vat": MethodConfig(gate="any_chain", loss="adversarial"),
    "ups": MethodConfig(
        gate="certain", loss="unlikelihood", threshold=0.7, confidence_temperature=0.5
    ),
    "cps": _CPS,
    "gct": _like(_CPS, loss="follow_peer", schedule="ramp"),
    "dual_student": MethodConfig(labeler="peer_ema", ema_horizon=0.1, noise=0.1),
    "swift": _like(
        _STRONG,
        loss="learned_temperature",
        schedule="stages",
        rounds=3,
        confidence_temperature=0.5,
        retrieved=512,
    ),
    "adaptive_teacher": _like(_STRONG, labeler="ema", loss="domain", ema_horizon=0.25),
    "cct": MethodConfig(loss="auxiliary_heads", schedule="ramp"),
    "mgcamt": _like(_MEAN_TEACHER, loss="three_grains"),
    "ms2mps": MethodConfig(gate="two_tasks"),
    "graph_consistency": MethodConfig(gate="graph", loss="affinity", threshold=0.5),
    "tri_training": _like(_SEMICOT, labeler="teacher", gate="agreed", threshold=0.1),
}
# `train.method` cannot name these controls, so they are never exported.
PRESETS = METHODS | {
    "ungated": _like(_SEMICOT, gate="majority"),
    "random": _like(_SEMICOT, gate="thinned"),
    "gold": _like(_SEMICOT, labeler="teacher", gate="gold"),
}
PARTS = tuple(field.name for field in dataclasses.fields(MethodConfig))
SHARED = ("rounds", "unlabeled_weight", "pseudo_share")  # the parts that controls follow too
