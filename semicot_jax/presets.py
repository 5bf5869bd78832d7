"""The training methods. Each is a choice of five parts, by name, and of a few numbers."""

import dataclasses

from semicot_jax.settings import Train


@dataclasses.dataclass(frozen=True)
class Method:
    """`Train` has a field of each name, which says what it means and can replace it."""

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
        return 2 if self.labeler in ("peer", "peer_ema") else 1

    @property
    def relabels(self) -> bool:
        """Whether a student labels the pool."""
        return self.rounds > 1 and self.labeler not in ("nobody", "teacher")

    @property
    def needs_all_chains(self) -> bool:
        """Whether its gate looks at rejected questions, so that none may stop early."""
        return self.labeler != "nobody" and self.gate != "entropy"


_like = dataclasses.replace
_SEMICOT = Method(gate="entropy", rounds=1, unlabeled_weight=4.0)
_STRONG = Method(view="strong", noise=0.1, pseudo_share=0.875)
_CONSISTENT = Method(gate="any_chain", schedule="ramp", noise=0.1)
_MEAN_TEACHER = _like(
    _CONSISTENT, labeler="ema", loss="like_ema", unlabeled_weight=50.0, ema_horizon=0.1
)
_CPS = Method(labeler="peer", gate="majority", unlabeled_weight=1.5)

PRESETS = {
    "supervised": _like(_SEMICOT, labeler="nobody"),
    "semicot": _SEMICOT,
    "lmsi": _like(_SEMICOT, labeler="teacher", gate="majority"),
    "scpo": Method(gate="preference", loss="preference", threshold=0.5),
    "ttrl": Method(gate="majority_reward", loss="policy_gradient"),
    "empo": Method(gate="share_reward", loss="policy_gradient"),
    "pseudo_label": Method(threshold=0.95, schedule="ramp"),
    "fixmatch": _like(_STRONG, threshold=0.95),
    "flexmatch": _like(_STRONG, gate="curriculum", threshold=0.95),
    "debiaspl": _like(_STRONG, gate="debiased", loss="margin"),
    "uda": _like(_STRONG, loss="sharpened"),
    "pi_model": _like(_CONSISTENT, loss="like_itself", unlabeled_weight=10.0),
    "mean_teacher": _MEAN_TEACHER,
    "vat": Method(gate="any_chain", loss="adversarial"),
    "ups": Method(gate="certain", loss="unlikelihood", threshold=0.7, confidence_temperature=0.5),
    "cps": _CPS,
    "gct": _like(_CPS, loss="follow_peer", schedule="ramp"),
    "dual_student": Method(labeler="peer_ema", ema_horizon=0.1, noise=0.1),
    "swift": _like(
        _STRONG,
        loss="learned_temperature",
        schedule="stages",
        rounds=3,
        confidence_temperature=0.5,
        retrieved=512,
    ),
    "adaptive_teacher": _like(_STRONG, labeler="ema", loss="domain", ema_horizon=0.25),
    "cct": Method(loss="auxiliary_heads", schedule="ramp"),
    "mgcamt": _like(_MEAN_TEACHER, loss="three_grains"),
    "ms2mps": Method(gate="two_tasks"),
    "graph_consistency": Method(gate="graph", loss="affinity", threshold=0.5),
    # Controls only: `train.method` cannot name them, so they are never exported.
    "ungated": _like(_SEMICOT, gate="majority"),
    "random": _like(_SEMICOT, gate="thinned"),
    "gold": _like(_SEMICOT, labeler="teacher", gate="gold"),
}
PARTS = tuple(field.name for field in dataclasses.fields(Method))
SHARED = ("rounds", "unlabeled_weight", "pseudo_share")  # what controls take from the config too


def method(name: str, train: Train) -> Method:
    """The preset with the config's changes. A control has the rounds of the exported student."""
    usual = max(PRESETS[train.method].rounds, 2 if train.first_labeler == "nobody" else 1)
    given = {part: getattr(train, part) for part in (PARTS if name == train.method else SHARED)}
    changes = {part: value for part, value in given.items() if value is not None}
    return _like(PRESETS[name], **{"rounds": max(1, min(usual, train.steps)), **changes})
