"""Trains the toy model for three rounds on its own gated chains, beside three controls.

All four students start from the `toy_model` run's export and the same labels, and train equally
long. The settings were chosen on seed 100, so use other seeds to compare them. For the same
question on a real model, see `studies/self_training`.
"""

from ml_collections import ConfigDict

from semicot_jax.base_configs import toy_config


def get_config() -> ConfigDict:
    config = toy_config()
    config.data.update(num_labeled=192, num_validation=64, num_unlabeled=1280, num_test=512)
    config.gate.update(audit="before_vote", max_entropy=0.9)
    config.train.update(controls=("supervised", "ungated", "gold"), first_labeler="nobody")
    config.train.update(steps=780, rounds=3, checkpoint_every=65)
    config.train.update(pseudo_share=0.6, unlabeled_weight=1.0)
    return config
