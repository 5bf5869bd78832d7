"""The share of the steps that are done → a factor on the unlabeled loss.

A round in which it is 0 throughout draws no chains, and trains on labeled ones alone.
"""

__all__ = ["constant", "labeled_first", "labeled_last", "ramp", "stages"]


def constant(done: float) -> float:
    return 1.0


def ramp(done: float) -> float:
    return min(1.0, done / 0.4)


def labeled_first(done: float) -> float:
    return float(done >= 1 / 3)


def labeled_last(done: float) -> float:
    return float(done < 2 / 3)


def stages(done: float) -> float:
    return labeled_first(done) * labeled_last(done)
