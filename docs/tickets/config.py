"""Routes support tickets to four teams, with a model that is small enough for a laptop."""

from ml_collections import ConfigDict

from semicot_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.model.name = "HuggingFaceTB/SmolLM2-135M-Instruct"

    config.data.labeled = "docs/tickets/labeled.csv"
    config.data.unlabeled = "docs/tickets/pool.csv"
    config.data.test = "docs/tickets/test.csv"
    config.data.columns.update(question="ticket", answer="team", chain="reason")
    config.data.answer_type = "label"
    config.task.system = "You route support tickets to a team."
    config.task.answer_format = "TEAM: {answer}"

    config.sampling.update(num_chains=4, max_new_tokens=24)
    config.evaluation.arms = ("few_shot",)
    config.train.update(steps=12, batch_size=4, learning_rate=1e-3)
    config.train.update(remat=False, microbatch_tokens=128)
    return config
