"""Semi-supervised chain-of-thought learning in JAX."""

__version__ = "0.2.0"
