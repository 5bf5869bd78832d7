"""`LabelSet`, which finds the labels of a closed set in text, however they are spelled."""

import bisect
import difflib
import functools
import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

from semicot_jax.answers.parsing.markup import plain
from semicot_jax.answers.parsing.prose import UNUSABLE

MAX_LABEL_LENGTH = 200

_SPACING = re.compile(r"[\s_\u200b\u2060\ufeff]+")
_BETWEEN_DIGITS = re.compile(r"(?<=\d) (?=\d)")
_WHOLE_FLOAT = re.compile(r"\A(-?\d+)\.0\Z")  # how pandas saves 1 in a column with a gap
_ESCAPE = re.compile(r"\\(?=[_&#])")
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese
# A piece is a number, a word or a sign. A hyphen inside a word counts as a space.
_PIECE = re.compile(
    rf"""(?:[^\S\n]|_|(?<=[^\W\d])-(?=\w)|(?<=\w)-(?=[^\W\d])){{0,8}}+
         (?: (?:(?<![\w+])\+)?(?P<whole>\d++)(?:\.0++(?!\.?\d))?+(?!\.\d)
           | (?P<other>\d++(?:\.\d++)*+|[^\W\d_{_UNSPACED}]++|\S) )""",
    re.VERBOSE,
)
_WRAPPED = re.compile(r"""(\*\*|[*`"'])(.+)\1|[“‘«「(\[](.+)[”’»」)\]]|(.+)[.。]""")
_DECORATION = re.compile(r"\x1b\[[\d;]*m|</?(?:b|i|u|p|em|strong|code|span|br)\s?/?>")
_EMPHASIZED = re.compile(r"""(\*\*|[`"'])(\w.*)\1""")
_MAX_WRAPPERS = 4


class Mention(NamedTuple):
    """A label and its position in a text. It is `UNUSABLE` if the text fits several labels."""

    label: str
    start: int
    end: int


def label_key(label: str) -> str:
    """Returns what all spellings of a label share: it has no case, spaces or underscores.

    A space between two digits stays, so that "1 2" is not 12.
    """
    words = _SPACING.sub(" ", unicodedata.normalize("NFKC", label).casefold()).strip()
    key = " ".join(part.replace(" ", "") for part in _BETWEEN_DIGITS.split(words))
    return _WHOLE_FLOAT.sub(r"\1", key)


def undecorated(cell: str) -> str:
    """Returns a cell of a file without the markup and color codes of text that was pasted in."""
    text = " ".join(html.unescape(_DECORATION.sub("", cell)).split())
    return emphasized[2] if (emphasized := _EMPHASIZED.fullmatch(text)) else text


def folded(text: str) -> str:
    """Returns a text as `LabelSet` searches it: in lower case and without markup."""
    return unicodedata.normalize("NFKC", plain(_ESCAPE.sub("", text))).casefold()


class LabelSet:
    """A closed set of labels. The time of a search does not grow with their number."""

    def __init__(self, labels: tuple[str, ...]) -> None:
        self.labels = labels
        self._exact = {label_key(label): label for label in labels}
        self._loose: dict[str, str] = {}
        for label in labels:
            text = folded(label)
            for spelling in {text, text.rstrip(".?!")} - {""}:
                for key, _ in [*_growing_keys(spelling, 0)][-1:]:
                    self._loose[key] = label if self._loose.get(key, label) == label else UNUSABLE
        self._keys = sorted(self._loose)

    def __reduce__(self) -> tuple[Callable[..., "LabelSet"], tuple[tuple[str, ...]]]:
        return label_set, (self.labels,)  # a worker process builds the index only once

    def named(self, value: str) -> str | None:
        """Returns the label that a value is, apart from quotes, markup and a final period."""
        if len(value := value.strip()) > 2 * MAX_LABEL_LENGTH:
            return None
        for _ in range(_MAX_WRAPPERS):
            if label := self._exact.get(label_key(value)):
                return label
            if not (wrapped := _WRAPPED.fullmatch(value.strip())):
                break
            value = wrapped[wrapped.lastindex or 0]
        found = self.at(text := folded(value), 0)
        return (found.label or None) if found and found.end == len(text) else None

    def at(self, text: str, start: int) -> Mention | None:
        """Returns the longest label that begins at a position of a `folded` text."""
        found = None
        for key, end in _growing_keys(text, start):
            place = bisect.bisect_left(self._keys, key)
            if place == len(self._keys) or not self._keys[place].startswith(key):
                break
            if key in self._loose:
                found = Mention(self._loose[key], start, end)
        return found

    def mentions(self, text: str) -> Iterator[Mention]:
        """Yields the labels in a `folded` text. One that is a part of a longer one is left out."""
        end = 0
        for piece in _PIECE.finditer(text):
            start = piece.end() - len(piece[0].lstrip())
            if start >= end and (found := self.at(text, start)):
                end = found.end
                yield found

    def nearest(self, value: str) -> str | None:
        """Returns the label that a value may be a misspelling of."""
        close = difflib.get_close_matches(
            label_key(value[:MAX_LABEL_LENGTH]), self._exact, n=1, cutoff=0.5
        )
        return self._exact[close[0]] if close else None


@functools.lru_cache(maxsize=4)
def label_set(labels: tuple[str, ...]) -> LabelSet:
    """Returns the `LabelSet` of some labels, which is built once."""
    return LabelSet(labels)


def _growing_keys(text: str, start: int) -> Iterator[tuple[str, int]]:
    """Yields the key of each longer run of pieces from `start` on, and where the run ends."""
    key = ""
    while piece := _PIECE.match(text, start):
        part, start = piece["whole"] or piece["other"], piece.end()
        key += f" {part}" if key[-1:].isdigit() and part[0].isdigit() else part
        yield key, start
