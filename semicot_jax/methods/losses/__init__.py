"""The losses that `train.loss` can name. docs/methods.md says how they differ from their papers.

Each docstring gives the loss of one token of a pseudo-labeled chain. The tokens are summed with
their weights, and labeled chains get the cross entropy unless the docstring says otherwise.

In the formulas, y is the chain's token, and p is the student's next-token distribution in the
augmented view. A primed distribution is from the weak view and has no gradient: p' is the student's
own, e' is its EMA's, o' is its peer's, and a' is the anchor's.

The default, `cross_entropy`, is in `training/passes.py` with the types that every loss uses.
"""
