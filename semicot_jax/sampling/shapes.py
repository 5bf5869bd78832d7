"""The sizes of a batch's arrays. Each new set of them costs a compilation, so they are few."""

import dataclasses
import math

from semicot_jax.runtime.platforms import Platform

_FIRST_CHAIN_TOKENS = 96  # per row in pages; the mean live chain is seldom longer


@dataclasses.dataclass(frozen=True)
class Shape:
    """Of one replica."""

    rows: int  # chains decoded at once
    lanes: int  # of those, chains of one question
    prefix: int  # tokens
    prefill: int  # tokens prefilled at once
    question_pages: int
    chain_pages: int


@dataclasses.dataclass(frozen=True)
class Demand:
    """The work of one replica, in tokens where it is no count."""

    questions: int
    num_chains: int
    stops_early: bool
    prefix: int
    usual_question: int
    longest_question: int
    longest_chain: int  # with its follow-up


def ceil_div(size: int, unit: int) -> int:
    return -(-size // unit)


def power_of_two(size: int) -> int:
    return 1 << max(0, size - 1).bit_length()


def bucket(size: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, 24, ...: at most a third of it is padding."""
    power = power_of_two(size)
    return power * 3 // 4 if power * 3 // 4 >= max(1, size) else power


def _rounded(size: int, unit: int) -> int:
    """Up by at most an eighth, or to `unit`."""
    unit = max(unit, power_of_two(size) // 16)
    return unit * ceil_div(max(1, size), unit)


def first_shape(demand: Demand, most_rows: int, platform: Platform) -> Shape:
    page, chains = platform.page, demand.num_chains
    rows = min(most_rows, bucket(demand.questions * chains))
    if demand.stops_early:  # chains that run side by side may be in vain
        lanes = max(2, chains // 8, ceil_div(platform.fewest_rows, demand.questions))
        rows = min(rows, bucket(demand.questions * lanes))
    else:  # a question with fewer lanes wastes less while it waits for its slowest chain
        lanes = max(8, chains // 2, ceil_div(rows, demand.questions))
    lanes = min(lanes, chains, rows)
    # It keeps its pages all that time, so more questions are held than fill the rows.
    lingering = 1.5 if demand.stops_early else 1 + (lanes - 1) / chains
    usual, most = demand.usual_question / page, ceil_div(demand.longest_question, page)
    everything = min(demand.questions * most, math.ceil(demand.questions * usual) + most)
    prefill = min(platform.prefill_tokens // page, power_of_two(everything + demand.prefix // page))
    prefill = max(prefill, power_of_two(math.ceil(usual)))
    held = max(most, math.ceil(lingering * rows / lanes * usual) + prefill)
    # Chains that all begin together end in their newest page, which needs no room among the others.
    together = demand.questions * chains <= rows and not demand.stops_early
    stored = max(1, min(_FIRST_CHAIN_TOKENS, demand.longest_chain - page * together))
    return Shape(
        rows=rows,
        lanes=lanes,
        prefix=_rounded(demand.prefix, page),
        prefill=prefill * page,
        question_pages=_rounded(min(held, everything), 4),
        chain_pages=rows * ceil_div(stored, page),
    )


def pages_per_chain(longest_chain: int, page: int) -> int:
    """At most: a chain may begin late in a page, and wait in another for its follow-up."""
    return ceil_div(longest_chain, page) + 1


def fewer_rows(rows: int, wanted: int, steps: int, platform: Platform) -> int:
    """The size for a batch that is running out of chains, with at most `steps` to go."""
    while steps > platform.compile_steps and rows // 4 >= max(wanted, platform.fewest_rows):
        rows //= 4
    return rows
