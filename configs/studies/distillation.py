"""Measures what SmolLM2-360M gains from SmolLM2-1.7B's gated chains, on SVAMP in `data.path`.

This is distillation, since the teacher is the stronger model. The protocol: run the seeds 1, 2 and
3, which have the same test questions. No other split has a question of their templates. The result
is the mean test accuracy of `semicot` minus that of `supervised`, and minus that of
`student_few_shot`, each with a 95% t interval across the seeds. Every run is reported.

The threshold, the steps and the learning rate are the defaults. Nothing is tuned on SVAMP.

A follow-up trains the `ungated` control on all three seeds, and compares it in the same way. It was
added once the other results were known, to show how much of the gain is the gate's.
"""

from ml_collections import ConfigDict

from semicot_jax.base_configs import study_config


def get_config() -> ConfigDict:
    config = study_config("svamp")
    config.train.student = config.model.name
    config.model.name = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    config.data.split = "templates"
    config.evaluation.arms = ("few_shot", "student_few_shot")
    return config
