"""Rules for when a question needs no more chains.

`answer_ids` are the cluster ids of the chains sampled so far. The rules are plain Python, because
the host applies them after every chain while the devices are busy decoding.
"""

import collections
import dataclasses
import math
from collections.abc import Sequence

from semicot_jax.consensus.gate import ROUNDING

_CONFIDENCE = 0.95
_WINDOW = 5


@dataclasses.dataclass(frozen=True)
class EntropyBounds:
    """The results that the gate can still reach once a question's remaining chains are sampled.

    Attributes:
        lowest: The entropy if all remaining chains give the majority answer.
        highest: The entropy if each remaining chain gives a new answer.
        can_win: Whether some answer can still end with the most votes, and with more than one.
        has_won: Whether the majority answer will do so, whatever the remaining chains say.
    """

    lowest: float
    highest: float
    can_win: bool
    has_won: bool

    def passes(self, max_entropy: float) -> bool | None:
        """Returns whether the gate accepts all K chains, or None if the rest could change that."""
        if not self.can_win or self.lowest > max_entropy + ROUNDING:
            return False
        return True if self.has_won and self.highest <= max_entropy + ROUNDING else None


def _votes(answer_ids: Sequence[int]) -> list[int]:
    """Returns the cluster sizes, the largest first, and two zeros so that there are always two."""
    counts = collections.Counter(answer for answer in answer_ids if answer >= 0)
    return [*sorted(counts.values(), reverse=True), 0, 0]


def entropy_bounds(answer_ids: Sequence[int], undrawn: int) -> EntropyBounds:
    """Returns the bounds for a question that has `undrawn` chains still to sample."""
    (first, *rest), total = _votes(answer_ids), len(answer_ids) + undrawn

    def entropy(majority: int) -> float:
        # Each chain outside these clusters is a cluster of one, and adds nothing to the sum.
        agreement = sum(size * math.log(size) for size in (majority, *rest) if size)
        return 1 - agreement / (total * math.log(total)) if total > 1 else 1.0

    return EntropyBounds(
        lowest=entropy(first + undrawn),
        highest=entropy(first),
        can_win=first + undrawn > max(1, rest[0]),
        has_won=first > max(1, rest[0] + undrawn),
    )


def adaptive_consistency(answer_ids: Sequence[int]) -> bool:
    """Returns whether Adaptive-Consistency (Aggarwal et al. 2023) stops sampling.

    It stops once the majority answer is likelier than the runner-up with a probability of 0.95,
    under the posterior Beta(v₁ + 1, v₂ + 1), where v₁ and v₂ are their votes.
    """
    first, second, *_ = _votes(answer_ids)
    trials = first + second + 1
    return 1 - sum(math.comb(trials, n) for n in range(second + 1)) / 2**trials >= _CONFIDENCE


def unanimous_window(answer_ids: Sequence[int]) -> bool:
    """Returns whether ESC (Li et al. 2024) stops sampling.

    It takes the chains in windows of five, and stops after a window whose chains all agree.
    """
    return len(answer_ids) % _WINDOW == 0 and _votes(answer_ids[-_WINDOW:])[0] == _WINDOW
