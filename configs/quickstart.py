"""The whole job, small enough for two CPU cores, on questions that the package generates."""

from ml_collections import ConfigDict

from semicot_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.model.name = "HuggingFaceTB/SmolLM2-360M-Instruct"
    config.data.update(
        source="generated", difficulty=1, num_labeled=6, num_unlabeled=32, num_test=16
    )
    config.sampling.update(num_chains=8, max_new_tokens=40)
    config.gate.max_entropy = 0.2
    config.demonstrations.num_pseudo = 2
    # Unprompted chains are several times longer, and would need a higher length limit.
    config.evaluation.arms = ("few_shot", "self_consistency", "semicot_demos")
    config.train.update(steps=8, batch_size=4, learning_rate=1e-3, controls=())
    config.train.update(remat=False, microbatch_tokens=128)
    return config
