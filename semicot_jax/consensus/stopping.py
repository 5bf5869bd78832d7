"""When a question needs no more chains. `answer_ids` are those of the chains drawn so far.

Plain Python: the host asks after every chain, while the devices are busy decoding.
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
    """What the gate can still find once the undrawn chains are in."""

    lowest: float  # entropy, if all join the leader
    highest: float  # if all differ
    can_win: bool
    has_won: bool  # the lead exceeds them

    def passes(self, max_entropy: float) -> bool | None:
        """The gate's decision on all K chains, or None while it depends on the undrawn."""
        if not self.can_win or self.lowest > max_entropy + ROUNDING:
            return False
        return True if self.has_won and self.highest <= max_entropy + ROUNDING else None


def _votes(answer_ids: Sequence[int]) -> list[int]:
    """Cluster sizes from the largest down: at least two, if only zeros."""
    counts = collections.Counter(answer for answer in answer_ids if answer >= 0)
    return [*sorted(counts.values(), reverse=True), 0, 0]


def entropy_bounds(answer_ids: Sequence[int], undrawn: int) -> EntropyBounds:
    (first, *rest), total = _votes(answer_ids), len(answer_ids) + undrawn

    def entropy(leader: int) -> float:
        # Chains outside these clusters stand alone, and add nothing to the sum.
        agreement = sum(size * math.log(size) for size in (leader, *rest) if size)
        return 1 - agreement / (total * math.log(total)) if total > 1 else 1.0

    return EntropyBounds(
        lowest=entropy(first + undrawn),
        highest=entropy(first),
        can_win=first + undrawn > max(1, rest[0]),
        has_won=first > max(1, rest[0] + undrawn),
    )


def adaptive_consistency(answer_ids: Sequence[int]) -> bool:
    """Whether P(leader likelier than runner-up) ≥ 0.95 under a Beta(v₁ + 1, v₂ + 1) posterior."""
    first, second, *_ = _votes(answer_ids)
    trials = first + second + 1
    return 1 - sum(math.comb(trials, n) for n in range(second + 1)) / 2**trials >= _CONFIDENCE


def unanimous_window(answer_ids: Sequence[int]) -> bool:
    """ESC: whether the chains have just completed a window of five with one answer."""
    return len(answer_ids) % _WINDOW == 0 and _votes(answer_ids[-_WINDOW:])[0] == _WINDOW
