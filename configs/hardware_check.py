"""The first run on new hardware: kernels, the mesh, a tiny job and speed. It downloads nothing."""

from ml_collections import ConfigDict

from semicot_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.workflow = "hardware_check"
    config.compilation_cache = ""  # sampling the chains a second time must compile anew
    config.data.update(source="generated", difficulty=6, num_labeled=8)
    config.data.update(num_unlabeled=256, num_test=0)
    config.sampling.num_chains = 16
    config.benchmark.update(shots=(8,), new_tokens=128)
    # The first kind of training that fits is timed, with as many of these tokens as fit.
    config.benchmark.update(training=("full", "lora"), training_length=1024)
    config.train.microbatch_tokens = 8192
    config.peers.update(names=("transformers",), seconds=180.0)
    return config
