"""The schedules that `train.schedule` can name.

A schedule takes the share of training that is done, from 0 to 1, and returns the factor on the
unlabeled loss. A round in which it is 0 throughout samples nothing, and uses labeled chains alone.
"""


def constant(done: float) -> float:
    """Uses the full weight throughout."""
    return 1.0


def ramp(done: float) -> float:
    """Raises the weight linearly over the first 40% of the steps."""
    return min(1.0, done / 0.4)


def labeled_first(done: float) -> float:
    """Trains on labeled chains alone in the first third."""
    return float(done >= 1 / 3)


def labeled_last(done: float) -> float:
    """Trains on labeled chains alone in the last third."""
    return float(done < 2 / 3)


def stages(done: float) -> float:
    """SWIFT (Liu et al. 2025): uses pseudo-labels in the middle third only."""
    return labeled_first(done) * labeled_last(done)
