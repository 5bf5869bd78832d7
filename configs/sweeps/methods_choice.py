"""Compares DebiasPL, which needs shared classes, with FixMatch on multiple-choice problems."""

from ml_collections import ConfigDict

from semicot_jax.base_configs import toy_sweep_config


def get_config() -> ConfigDict:
    config = toy_sweep_config({"train.method": ("fixmatch", "debiaspl")})
    config.model.name, config.data.answer_type = "runs/toy_teacher_choice/export", "choice"
    return config
