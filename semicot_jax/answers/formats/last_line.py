"""The answer format `{answer}`, in which a reply's last line is its answer alone."""

import dataclasses
import re

from semicot_jax.answers.extract import FOLLOW_UP
from semicot_jax.answers.formats.format import PLACEHOLDER, Occurrence
from semicot_jax.answers.parsing.markers import find_statements

_VALUE = re.compile(r"(?:[^\s:=<]+ ){0,3}[^\s:=<]*[^\s:=<.!?]")


@dataclasses.dataclass(frozen=True)
class LastLineFormat:
    """A format without a marker. A line that is no answer is therefore taken for reasoning."""

    template: str = PLACEHOLDER
    holds_reasoning: bool = False
    cue: str = FOLLOW_UP

    def find(self, reply: str) -> list[Occurrence]:
        before, _, line = reply.rstrip().rpartition("\n")
        value, end = line.strip(), len(reply.rstrip())
        is_list = _VALUE.fullmatch(before.rpartition("\n")[2].strip())
        if is_list or not _VALUE.fullmatch(value) or any(find_statements(value)):
            return []
        start = end - len(value)
        return [Occurrence(start, end, (start, end), value, complete=False, in_sentence=True)]

    def is_whole(self, chain: str, found: Occurrence) -> bool:
        return True

    def reasoning(self, chain: str, found: Occurrence | None) -> str:
        return chain[: found.start] if found else chain

    def written(self, value: str) -> str:
        return value

    def render(self, reasoning: str, value: str) -> str:
        return f"{reasoning}\n{value}".lstrip()
