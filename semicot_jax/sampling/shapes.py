"""The few array sizes that the sampler compiles for."""

FEWEST_ROWS = 8
FIRST_SLOTS = 64
PREFILL_TOKENS = 2048  # per replica at once: their scores against the prefix are held in float32


def bucket(size: int, smallest: int = 1) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, 24, ...: at most a third of it is padding."""
    size = max(size, smallest)
    power = 1 << (size - 1).bit_length()
    return power * 3 // 4 if power * 3 // 4 >= size else power


def questions_at_once(questions: int, length: int) -> int:
    """The most questions per prefill pass that divide the batch, and at least one."""
    most = max(1, PREFILL_TOKENS // length)
    return next(n for n in range(min(most, questions), 0, -1) if questions % n == 0)


def fewer_rows(rows: int) -> int:
    """The next size down for a batch whose chains are finishing; 0 after the last."""
    if rows <= FEWEST_ROWS:
        return 0
    # Small batches are bound by reading the weights, so halving them would gain little.
    if rows <= 128:
        return FEWEST_ROWS if rows <= 32 else 32
    return 1 << ((rows - 1).bit_length() - 1)


def more_slots(used: int, limit: int) -> int:
    """Cache slots for a batch that has written `used`. Short chains never pay for `limit`."""
    slots = max(FIRST_SLOTS, 1 << used.bit_length())
    return limit if slots * 3 // 2 > limit else slots
