"""Semi-supervised chain-of-thought learning in JAX."""

__version__ = "0.1.0"
