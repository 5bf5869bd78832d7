"""Fine-tunes the `toy_model` run's export on a few problems, as the method sweeps' teacher."""

from ml_collections import ConfigDict

from semicot_jax.base_configs import toy_config


def get_config() -> ConfigDict:
    config = toy_config()
    config.seed = 100  # no sweep uses it, so their problems are fresh
    config.gate.target_precision = None
    config.data.update(num_labeled=128, num_validation=64, num_unlabeled=1, num_test=256)
    config.train.update(method="supervised", steps=260, checkpoint_every=65)
    return config
