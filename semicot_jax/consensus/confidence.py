"""Measures the model's confidence in a chain by the log-probabilities of its tokens."""

from collections.abc import Sequence

import numpy as np

_FLOOR = 1e-6  # the least weight of a vote, relative to the largest


def confidence(logprobs: Sequence[float], window: int | None = None) -> float:
    """Returns the geometric mean of the tokens' probabilities, or 0 if there are no tokens.

    With a `window`, the mean is over the least likely run of that many tokens.
    """
    values = np.clip(np.nan_to_num(logprobs, nan=-np.inf), -1e4, 0)
    if not values.size:
        return 0.0
    size = min(window or values.size, values.size)
    sums = np.cumsum([0, *values])
    return float(np.exp((sums[size:] - sums[:-size]).min() / size))


def vote_weights(chains: Sequence[Sequence[float]], window: int | None = None) -> list[float]:
    """Returns the confidence of each of a question's chains, divided by the largest."""
    confidences = [confidence(logprobs, window) for logprobs in chains]
    most = max(confidences, default=0) or 1
    return [max(each / most, _FLOOR) for each in confidences]
