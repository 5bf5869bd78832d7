"""Finds the prompts that are too long for their model."""

import dataclasses
from collections.abc import Hashable, Iterator

from semicot_jax.errors import UserError
from semicot_jax.planning.preview.work import Draw


class Fit:
    """Collects sentences on the prompts that do not fit their model, or may not."""

    def __init__(self) -> None:
        self._seen: set[Hashable] = set()
        self._failing: dict[str, str] = {}  # by what the prompts are for
        self._doubt = ""

    def __iter__(self) -> Iterator[str]:
        yield from [*self._failing.values()][:1]
        if others := [*self._failing][1:]:
            yield f"Some prompts for these passes do not fit either: {', '.join(others)}."
        if self._doubt:
            yield self._doubt

    def check(self, draw: Draw) -> None:
        """Checks the prompts of a draw. Of a sweep's trials, the first that fails is described."""
        ask, lengths = draw.ask, draw.ask.lengths
        if (seen := (lengths, draw.limit)) in self._seen:
            return
        self._seen.add(seen)
        positions = lengths.prompter.arch.max_positions
        size, question = lengths.checked[0]
        try:
            if size + draw.limit > positions:
                dataclasses.replace(lengths.prompter, room=draw.limit).encode(question)
        except UserError as error:
            count = sum(each + draw.limit > positions for each, _ in lengths.checked)
            among = "the checked" if lengths.is_sample else "its"
            self._failing.setdefault(
                ask.name,
                f"The job would stop at {ask.name!r}, where {count:,} of {among} "
                f"{len(lengths.checked):,} prompts cannot be used. {error}",
            )
            return
        unwritten = ask.unwritten + ask.unwritten_each
        if size + (unwritten + 1) * draw.limit > positions:
            self._doubt = self._doubt or (
                f"The prompts for {ask.name!r} show {unwritten} chains that are yet to be written. "
                f"They fit the model's {positions:,} positions only if those chains have at most "
                f"{(positions - size - draw.limit) // unwritten:,.0f} tokens on average."
            )
