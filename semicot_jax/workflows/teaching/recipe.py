"""A fingerprint of all that shapes a student, so that no other training resumes its checkpoints."""

from collections.abc import Sequence
from typing import Any

from semicot_jax import presets
from semicot_jax.data.chain_store import content
from semicot_jax.data.workdir import fingerprint
from semicot_jax.records import Question
from semicot_jax.settings import Settings, Train, identity
from semicot_jax.workflows.methods.lessons import Lesson
from semicot_jax.workflows.methods.parts import users_code
from semicot_jax.workflows.steps.drawing import compute_dtype

_UNRELATED = ("method", "controls", "student", "keep_checkpoints", "microbatch_tokens", "remat")


def of_student(
    name: str,
    settings: Settings,
    revision: str,
    examples: Sequence[Question],
    lessons: Sequence[Lesson] | None,
    pool: Sequence[Question],
    calibration: Sequence[Question],
    shared: bool,
) -> str:
    """`lessons` are from the teacher, or None for a student that learns from no kept chain."""
    method = presets.method(name, settings.train)
    sampling, gate = identity(settings.sampling), identity(settings.gate)
    del sampling["batch_size"]
    if sampling["early_stop"] in ("auto", "off"):  # both keep the same chains
        del sampling["early_stop"]
    if not calibration:  # the teacher's threshold shows in its lessons
        gate.pop("target_precision", None)
    kept = [
        each
        for lesson in lessons or ()
        for each in sorted((k for bundle in lesson for k in bundle), key=lambda k: k.place)
    ]
    labeling: list[Any] = []
    if shared and name != settings.train.method and not method.relabels:
        # Its examples say it all, so trials with another gate or K share this control.
        sampling = {key: sampling[key] for key in ("max_new_tokens", "follow_up")}
        labeling = [len(pool)]
    elif lessons is not None:
        labeling = [gate, *map(content, pool), *((*content(q), q.answer) for q in calibration)]
        labeling += [(k.weight, k.value) for k in kept if (k.weight, k.value) != (1, 0)]
    return fingerprint(
        [
            *(revision, compute_dtype(settings), settings.model.chat, settings.seed),
            *(settings.data.answer_type, _training(name, settings.train), sampling),
            [(*content(q), q.answer, q.chain) for q in (*examples, *(k.example for k in kept))],
            labeling,
            *users_code(method),
        ]
    )


def _training(name: str, train: Train) -> dict[str, Any]:
    """The name stands for its preset, so of the parts only the changed ones count."""
    method, preset = presets.method(name, train), presets.PRESETS[name]
    others = identity(train).keys() - {*_UNRELATED, *presets.PARTS}
    own = {key: getattr(train, key) for key in others}
    changed = [part for part in presets.PARTS if getattr(method, part) != getattr(preset, part)]
    return own | {part: getattr(method, part) for part in (*presets.SHARED, *changed)}
