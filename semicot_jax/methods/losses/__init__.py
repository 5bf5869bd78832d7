"""The losses that `train.loss` can name. docs/methods.md has their formulas.

The default, `cross_entropy`, is in `training/passes.py` with the types that every loss uses.
"""
