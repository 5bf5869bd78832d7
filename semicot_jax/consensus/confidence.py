"""Measures the model's confidence in a chain by the log-probabilities of its tokens."""

import math
from collections.abc import Sequence

import numpy as np

_FLOOR = 1e-6  # the least weight of a vote, relative to the largest
# OpenAI's API writes -9999 for a token that is not among the 20 likeliest. That is a marker and no
# measurement: all that it says is that the token's probability is at most 1/21.
_MARKER, _UNLIKELY = -9999.0, -math.log(21)


def confidence(logprobs: Sequence[float], window: int | None = None) -> float:
    """Returns the geometric mean of the tokens' probabilities, or 0 if there are no tokens.

    With a `window`, the mean is over the least likely run of that many tokens.
    """
    if not len(logprobs):
        return 0.0
    given = np.asarray(logprobs, float)
    values = np.minimum(np.fmax(np.where(given == _MARKER, _UNLIKELY, given), -1e4), 0)
    size = min(window or values.size, values.size)
    sums = np.concatenate([[0], np.cumsum(values)])
    return float(np.exp((sums[size:] - sums[:-size]).min() / size))


def vote_weights(chains: Sequence[Sequence[float]], window: int | None = None) -> list[float]:
    """Returns the confidence of each of a question's chains, divided by the largest.

    A chain without log-probabilities, such as an unfinished thought, counts as the least sure.
    """
    known = {i: confidence(logprobs, window) for i, logprobs in enumerate(chains) if logprobs}
    least = min(known.values(), default=0)
    confidences = [known.get(index, least) for index in range(len(chains))]
    most = max(confidences, default=0) or 1
    return [max(each / most, _FLOOR) for each in confidences]


def most_confident(weights: Sequence[float], clusters: Sequence[int], share: float) -> list[float]:
    """DeepConf (Fu et al. 2025): returns the weights, with 0 for votes outside the top `share`.

    Chains without a vote, whose cluster is -1, keep their weight. Two votes always stay, because
    one cannot show agreement.
    """
    chains = list(zip(weights, clusters, strict=True))
    votes = sorted(weight for weight, cluster in chains if cluster >= 0)
    least = min(np.quantile(votes, 1 - share), votes[-2]) if len(votes) > 2 else 0
    return [weight if cluster < 0 or weight >= least else 0.0 for weight, cluster in chains]
