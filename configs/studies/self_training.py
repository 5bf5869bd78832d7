"""Measures whether SmolLM2-360M gains from its own gated chains, on MultiArith in `data.path`.

The protocol: run the seeds 1, 2 and 3. They have the same test questions, and each draws its 8
labeled and 320 unlabeled questions from the rest. The result is the mean test accuracy of `semicot`
minus that of `supervised`, and minus that of `few_shot`, each with a 95% t interval across the
seeds. Seed 1 also trains the `ungated` control. The same is then done with `data.split=templates`,
and with `data.source=singleeq`. Every run is reported, whatever its result.

The threshold, the steps and the learning rate are the defaults, which `studies/tuning` chose.

A follow-up repeats every run with `train.method=tri_training`, and compares it in the same way.
That method was added once `semicot` had failed to beat `supervised` on MultiArith's test questions.
Its rule was chosen on the validation questions of `studies/tuning`, and fixed before these runs.
"""

from ml_collections import ConfigDict

from semicot_jax.base_configs import study_config


def get_config() -> ConfigDict:
    return study_config("multiarith")
