"""Pretrains a tiny model on arithmetic drills, as the base of `self_training`."""

from ml_collections import ConfigDict

from semicot_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.workflow = "toy_model"
    config.data.update(difficulty=2, num_labeled=80_000, num_test=512)
    config.sampling.update(max_new_tokens=32, follow_up=False)
    config.train.update(method="supervised", steps=2500, lora_rank=0, learning_rate=3e-3)
    config.train.update(weight_decay=0.1, remat=False, microbatch_tokens=512, checkpoint_every=250)
    return config
