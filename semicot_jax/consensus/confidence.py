"""How sure the model was of a chain, from its tokens' log-probabilities."""

from collections.abc import Sequence

import numpy as np

_FLOOR = 1e-6  # of a vote's weight against the largest


def confidence(logprobs: Sequence[float], window: int | None = None) -> float:
    """The geometric mean of the tokens' probabilities, over the least sure `window` or over all."""
    values = np.clip(np.nan_to_num(logprobs, nan=-np.inf), -1e4, 0)
    if not values.size:
        return 0.0
    size = min(window or values.size, values.size)
    sums = np.cumsum([0, *values])
    return float(np.exp((sums[size:] - sums[:-size]).min() / size))


def vote_weights(chains: Sequence[Sequence[float]], window: int | None = None) -> list[float]:
    """One question's confidences, as shares of the largest."""
    sure = [confidence(logprobs, window) for logprobs in chains]
    most = max(sure, default=0) or 1
    return [max(each / most, _FLOOR) for each in sure]
