"""The whole job on your files: `data.labeled`, `data.unlabeled` and `data.test`."""

from ml_collections import ConfigDict

from semicot_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.source = "files"
    return config
