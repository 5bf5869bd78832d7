r"""Answer formats that are not JSON, such as `LABEL: {answer}` and `\boxed{{answer}}`."""

import dataclasses
import functools
import itertools
import re

from semicot_jax.answers.formats.format import (
    MAX_VALUE_LENGTH,
    PLACEHOLDER,
    Occurrence,
    refusal,
    split_thought,
)
from semicot_jax.answers.parsing.prose import SENTENCE_END

# The ways in which people mark the place of the reasoning.
_REASONING = re.compile(
    r"""<(?P<tag>\w+)>\s*(?P<element>[^<>]*?)\s*</(?P=tag)>
      | (?<!\w)(?:\.{3}|…) | (?<![\w}])\{\w+\} | (?<=:\ )(?:<[^<>\n]+>|\[[^\[\]\n]+\])(?=\ *\n)""",
    re.VERBOSE,
)
_LAST_LINE = re.compile(r"(?s:.*(?:\n|</\w+>))?[ \t]*(?=\S)")
_TOKEN = re.compile(r"```|[^\W_]+|[^\s*_`]")  # spaces and Markdown's emphasis are no tokens
_GAP = r"[ \t*_`]{0,8}"
_LEAD_IN = re.compile(r"(?:[*_`]{1,3}(?=\s|\Z))?\s*(?:(?:\$\$|\\\[) ?\n\s*)?")
_EMPHASIZED = re.compile(r"(\*{1,3}|`)([^*`]+)\1[.!]?")
_OPENS_WORKING = re.compile(r"let(?:['’]s| us| me)\b|step \d|1[.)] \D|.*:\**\Z", re.IGNORECASE)
# These three are matched against the words that come before a marker in its sentence.
_CONCLUDES = re.compile(r"\b(?:so|therefore|thus|hence)\W*(?:the |my )?\Z", re.IGNORECASE)
_DISOWNS = re.compile(
    r"\b(?:if|unless|whether|otherwise|example)\b|(?:\bnot|n['’]t)\b[^,;]*\Z", re.IGNORECASE
)
_PRESENTS = re.compile(
    r"""(?: [,:;] | \b(?:is|final|correct(?:ed)?|revised|updated|overall|predicted)
          | (?:\A|[,:;])\W*(?:the|my) )[\s*_`]*\Z""",
    re.VERBOSE | re.IGNORECASE,
)
_BRACKETS = {"}": "{", ")": "(", "]": "["}
_MAX_CLOSERS = 200  # so that the time stays linear in the reply's length
_WORD = re.compile(r"[^\W\d_]{2,}")
_DIGIT = re.compile(r"\d")


@functools.cache
def _pattern(text: str) -> re.Pattern[str] | None:
    """Returns a pattern for a text in any case, spacing and emphasis. A blank text has none."""
    tokens = _TOKEN.findall(text)
    if not tokens:
        return None
    body = _GAP.join("[:：]" if token == ":" else re.escape(token) for token in tokens)
    # Only ASCII letters join a word, since Chinese and Japanese have no spaces between theirs.
    start = "(?<![a-z0-9])" * tokens[0].isalnum()
    return re.compile(start + body + "(?![a-z])" * tokens[-1].isalnum(), re.IGNORECASE)


def _has(chain: str, text: str) -> bool:
    return bool((pattern := _pattern(text)) and pattern.search(chain))


@dataclasses.dataclass(frozen=True)
class TextFormat:
    r"""The parts of a format such as `<think>...</think>\n<answer>{answer}</answer>`.

    Attributes:
        opening: The text before the reasoning, `<think>`. It is None without a place for that.
        middle: The text between the reasoning and the marker, `</think>\n`.
        marker: The last line before the value, `<answer>`, by which the value is found.
        after: The text after the value, `</answer>`.
    """

    opening: str | None
    middle: str
    marker: str
    after: str

    @classmethod
    def parse(cls, template: str) -> "TextFormat":
        """Returns the format, or raises a `UserError` if no answer could be found by it."""
        before, after = template.split(PLACEHOLDER)
        places = [*_REASONING.finditer(before)]
        if len(places) > 1 or _REASONING.search(after):
            raise refusal(
                template,
                "but a worked example can fill only {answer} and one place for its reasoning, "
                "which must come first. Remove the other places, or use a JSON format.",
            )
        opening = None
        if places:
            start, end = places[0].span("element" if places[0]["tag"] else 0)
            opening, before = before[:start], before[end:]
        line = _LAST_LINE.match(before)
        if not line or not _pattern(before[line.end() :].strip(" \n\"'")):
            raise refusal(
                template,
                "which has no text before {answer} by which to find the answer. Put some there, "
                "as in 'Answer: {answer}', or make {answer} the whole format.",
            )
        return cls(opening, line[0], before[line.end() :], after)

    @property
    def template(self) -> str:
        reasoning = "" if self.opening is None else f"{self.opening}..."
        return f"{reasoning}{self.middle}{self.marker}{PLACEHOLDER}{self.after}"

    @property
    def holds_reasoning(self) -> bool:
        return self.opening is not None

    @property
    def cue(self) -> str:
        # A final space would be a token of its own, which a model has not seen before a word.
        return "\n" + (self.middle * (not self.holds_reasoning) + self.marker).rstrip(" ")

    def find(self, reply: str) -> list[Occurrence]:
        """Returns the occurrences that present an answer, as "Backup team: sales" does not.

        One after other words of its sentence counts only if it is spelled as the format is, and
        the reply gives no other value.
        """
        marker, presented, others = _pattern(self.marker), [], []
        assert marker, "parse refuses such a format"
        match = marker.search(reply)
        while match:
            found = self._occurrence(reply, match, marker.search(reply, match.end()))
            lead = SENTENCE_END.split(_line_before(reply, match))[-1]
            is_enclosed = self._closer and not self.marker[0].isalnum()
            if self._is_heading(reply, found):
                pass
            elif is_enclosed or not _WORD.search(lead) or _CONCLUDES.search(lead):
                presented.append(found)
            elif _DISOWNS.search(lead):
                pass
            elif _PRESENTS.search(lead):
                presented.append(found)
            elif _TOKEN.findall(match[0]) == _TOKEN.findall(self.marker):
                others.append(found)
            match = marker.search(reply, found.end)
        return presented or (others if len({each.value for each in others}) == 1 else [])

    def is_whole(self, chain: str, found: Occurrence) -> bool:
        earlier = [part for part in (self.opening or "", self.middle) if _pattern(part)]
        is_begun = not earlier or any(_has(chain[: found.start], part) for part in earlier)
        return is_begun and (not self._closer or _has(chain[found.span[1] :], self._closing))

    def reasoning(self, chain: str, found: Occurrence | None) -> str:
        if not found:
            return chain
        before = chain[: found.start].rstrip("*_`#$ \t")
        if not self.holds_reasoning:
            before = before.removesuffix(self.middle)
        return f"{before.rstrip()}\n{chain[found.end :].lstrip('.*_`$').strip()}".strip()

    def written(self, value: str) -> str:
        return value

    def render(self, reasoning: str, value: str) -> str:
        ending = f"{self.marker}{value}{self.after}"
        if self.opening is None:
            return f"{reasoning}\n{self.middle}{ending}".lstrip()
        if _has(reasoning, self.middle):
            return f"{reasoning}\n{ending}"
        thought, rest = split_thought(reasoning)
        opening = "" if _has(rest, self.opening) else self.opening
        return f"{thought}{opening}{rest}{self.middle}{ending}".lstrip()

    @property
    def _closing(self) -> str:
        return self.after.strip().partition("\n")[0]

    @property
    def _closer(self) -> re.Pattern[str] | None:
        """The pattern of the text that closes the value. Without one, the line's end does."""
        return _pattern(self._closing) if self._closing.strip(".!。") else None

    def _occurrence(
        self, reply: str, marker: re.Match[str], following: re.Match[str] | None
    ) -> Occurrence:
        lead_in = _LEAD_IN.match(reply, marker.end())
        start = lead_in.end() if lead_in else marker.end()
        line = _line_before(reply, marker)
        at = functools.partial(Occurrence, marker.start(), in_sentence=bool(_WORD.search(line)))
        # The closing text may look like a marker, as the two ends of a code fence do.
        limit = min(following.end() if following else len(reply), start + MAX_VALUE_LENGTH)
        if closer := self._closer_in(reply, start, limit):
            value = reply[start : closer.start()].rstrip()
            return at(closer.end(), (start, start + len(value)), _bare(value), True)
        if following and following.start() < limit:
            limit = max(start, following.start())
        value = reply[start:limit].partition("\n")[0]
        complete = start + len(value) < len(reply) and not self._closer
        value = value.rstrip()
        end = start + len(value)
        if value.count("**") % 2:  # the whole line is bold
            value = value.rstrip(".").removesuffix("**")
        if value.count(".") == 1:
            value = value.removesuffix(".")
        return at(end, (start, start + len(value)), _bare(value), complete)

    def _closer_in(self, reply: str, start: int, limit: int) -> re.Match[str] | None:
        """Returns the first closing text that closes no bracket of the value itself."""
        if not self._closer:
            return None
        closing = self._closing[0]
        for closer in itertools.islice(self._closer.finditer(reply, start, limit), _MAX_CLOSERS):
            value = reply[start : closer.start()]
            if closing not in _BRACKETS or value.count(_BRACKETS[closing]) <= value.count(closing):
                return closer
        return None

    def _is_heading(self, reply: str, found: Occurrence) -> bool:
        """Returns whether the marker heads more working, as `#### Step 1` and `Answer:` may."""
        rest = reply[found.end : found.end + 300]
        if self._closer or not rest.strip():
            return False
        words = len(_WORD.findall(found.value))
        is_calculation = words > 2 and _DIGIT.search(found.value) and _DIGIT.search(rest)
        is_title = words and not self.marker.strip("# ")
        return bool(is_calculation or is_title or _OPENS_WORKING.match(found.value))


def _line_before(reply: str, marker: re.Match[str]) -> str:
    return reply[max(0, marker.start() - 120) : marker.start()].rpartition("\n")[2]


def _bare(value: str) -> str:
    emphasized = _EMPHASIZED.fullmatch(value)
    return emphasized[2].strip() if emphasized else value
