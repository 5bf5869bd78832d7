"""Does a student gain from its own gated chains? The protocol of the study in docs/results.md.

All four students start from the `toy_model` run's export and the same labels, and train equally
long. The settings were chosen on seed 100. The result is that of seeds 1, 2 and 3, whose problems
are fresh: semicot minus supervised on their pooled test questions, with a paired 95% interval.
"""

from ml_collections import ConfigDict

from semicot_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.model.name = "runs/toy_model/export"
    config.data.update(source="generated", difficulty=2, num_labeled=192, num_validation=64)
    config.data.update(num_unlabeled=1280, num_test=512)
    config.demonstrations.num_labeled = 0  # the toy model has never seen a demonstration
    config.evaluation.arms = ("zero_shot",)
    config.sampling.update(temperature=1.0, max_new_tokens=28, follow_up=False, batch_size=256)
    config.gate.update(audit="before_vote", max_entropy=0.9)
    config.train.update(controls=("supervised", "ungated", "gold"), first_labeler="nobody")
    config.train.update(steps=780, rounds=3, checkpoint_every=65, batch_size=16)
    config.train.update(lora_rank=0, learning_rate=7e-4, dropout=0.1)
    config.train.update(pseudo_share=0.6, unlabeled_weight=1.0, remat=False, microbatch_tokens=256)
    return config
