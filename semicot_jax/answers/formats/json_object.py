"""Answer formats that are JSON, such as `{"reasoning": "...", "label": "{answer}"}`."""

import dataclasses
import functools
import json
import re

from semicot_jax.answers.formats.format import (
    MAX_VALUE_LENGTH,
    PLACEHOLDER,
    Occurrence,
    refusal,
    split_thought,
)
from semicot_jax.answers.parsing.json_reply import PROSE_KEY, leading_value

OBJECT_START = re.compile(r'\{\s*"')
_KEY = r'"(?P<key>[^"\\]+)"\s*:\s*'
_ANSWER_FIELD = re.compile(rf'{_KEY}(?P<value>(?P<quote>"?){re.escape(PLACEHOLDER)}(?P=quote))')
_TEXT_FIELD = re.compile(rf'{_KEY}(?P<value>"(?:[^"\\]|\\.)*")')
_OPEN_TEXT = re.compile(r'"(?:\.{3}|…|\{\w+\}|<.*>)"')
_REASONING = '"..."'
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?")
_LOOSE_VALUE = re.compile(
    r"""'(?P<single>[^'\n]*)'|"(?P<open>[^"\n]*)|(?P<bare>(?:[^,}\n]|(?<=\d),(?=\d))*)"""
)
_OBJECT_END = re.compile(r"\s*\}[\s}]*(?:```)?")
_NEXT_ITEM = re.compile(r"\}\s*,\s*\{")
_FIELD_END = re.compile(r"\s*(?:[,}]\s*(?:[\"'{}]|\Z)|\}|\Z)")
_MAX_FIELDS = 24  # so that the time stays linear in the reply's length


@functools.cache
def _field(key: str) -> re.Pattern[str]:
    return re.compile(rf"""[{{,]\s{{0,40}}["']?{re.escape(key)}["']?\s?:\s*""", re.IGNORECASE)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _object_end(text: str, start: int) -> int | None:
    """Returns the end of the valid JSON that begins at `start`, if there is any."""
    try:
        return json.JSONDecoder().raw_decode(text, start)[1]
    except (ValueError, RecursionError):
        return None


@dataclasses.dataclass(frozen=True)
class JsonFormat:
    """A format with a JSON object, in which `{answer}` is the value of a field.

    Attributes:
        template: The format's text.
        key: The name of the answer's field.
        is_quoted: Whether the answer is always a string. If not, a number is written as one.
        reasoning_key: The name of the field that holds the reasoning, if there is one.
    """

    template: str
    key: str
    is_quoted: bool
    reasoning_key: str | None

    @classmethod
    def parse(cls, template: str) -> "JsonFormat":
        """Returns the format, or raises a `UserError` unless examples in it would be valid JSON."""
        answer = _ANSWER_FIELD.search(template)
        filled = template.replace(PLACEHOLDER, "0")
        start = OBJECT_START.search(filled)
        if not (answer and start and _object_end(filled, start.start())):
            raise refusal(
                template,
                "which is not valid JSON with {answer} as the whole value of a field. Write it as "
                """in '{"reasoning": "...", "label": "{answer}"}'.""",
            )
        texts = [
            field
            for field in _TEXT_FIELD.finditer(template)
            if field.start() != answer.start()
            if _OPEN_TEXT.fullmatch(field["value"]) or PROSE_KEY.search(field["key"].lower())
        ]
        if len(texts) > 1:
            raise refusal(
                template,
                "but a worked example can fill only {answer} and one field for its reasoning. "
                f"Remove {texts[0]['key']!r} or {texts[1]['key']!r}.",
            )
        for text in texts:
            template = template[: text.start("value")] + _REASONING + template[text.end() :]
        return cls(
            template, answer["key"], bool(answer["quote"]), texts[0]["key"] if texts else None
        )

    @property
    def holds_reasoning(self) -> bool:
        return self.reasoning_key is not None

    @property
    def cue(self) -> str:
        return f'\n{{"{self.key}":' + ' "' * self.is_quoted

    def find(self, reply: str) -> list[Occurrence]:
        """Returns the answer's fields, without those of inner objects, and none for a list."""
        fields = [*_field(self.key).finditer(reply, reply.find("{"))] if "{" in reply else []
        quoted = [field for field in fields if '"' in field[0]]  # the others may be in a string
        found: list[Occurrence] = []
        for field in (quoted or fields)[-_MAX_FIELDS:]:
            each = self._occurrence(reply, field)
            if not (found and self._is_inside(reply, found[-1], each)):
                found.append(each)
        if len(found) > 1 and found[-2].value != found[-1].value:
            return [] if _NEXT_ITEM.search(reply, found[-2].span[1], found[-1].span[0]) else found
        return found

    def is_whole(self, chain: str, found: Occurrence) -> bool:
        start, end = self._valid_object(chain, found) or (0, 0)
        keys = (field["key"] for field in re.finditer(_KEY, self.template))
        return all(_field(key).search(chain, start, end) for key in keys)

    def reasoning(self, chain: str, found: Occurrence | None) -> str:
        thought, _ = split_thought(chain)
        field = self.reasoning_key and _field(self.reasoning_key).search(chain, len(thought))
        value = field and leading_value(chain[field.end() :])
        if field and found and field.end() < found.start:
            is_valid = value and _FIELD_END.match(chain, field.end() + value[1])
            if not is_valid:  # it has single quotes, or quotes in it that are not escaped
                return thought + chain[field.end() : found.start].strip().strip("\"'")
        if value:
            return thought + value[0]
        if not found:
            return chain
        opened = chain.rfind("{", 0, found.start + 1)
        start, _ = self._valid_object(chain, found) or (opened if opened >= 0 else found.start, 0)
        return re.sub(r"```(?:json)?\Z", "", chain[:start].rstrip()).rstrip()

    def written(self, value: str) -> str:
        return value if not self.is_quoted and _NUMBER.fullmatch(value) else _quoted(value)

    def render(self, reasoning: str, value: str) -> str:
        quote = '"' * self.is_quoted
        parts = self.template.split(f"{quote}{PLACEHOLDER}{quote}")
        if not self.holds_reasoning:
            return f"{reasoning}\n{self.written(value).join(parts)}".lstrip()
        thought, rest = split_thought(reasoning)
        filled = (part.replace(_REASONING, _quoted(rest)) for part in parts)
        return thought + self.written(value).join(filled)

    def _occurrence(self, reply: str, field: re.Match[str]) -> Occurrence:
        start = field.end()
        rest = reply[start : start + MAX_VALUE_LENGTH]
        if rest[:1] in '"[{' and (decoded := leading_value(rest)):
            (value, length), complete = decoded, True
        else:
            loose = _LOOSE_VALUE.match(rest)
            assert loose, "the last alternative matches any text"
            value, length = loose[loose.lastgroup or 0].strip(), len(loose[0].rstrip())
            complete = loose["open"] is None and loose.end() < len(rest)
            if value and (decoded := leading_value(value)) and decoded[1] == len(value):
                value = decoded[0]
        closed = _OBJECT_END.match(reply, start + length)
        end = closed.end() if closed else start + length
        return Occurrence(field.start(), end, (start, start + length), value, complete)

    def _is_inside(self, reply: str, outer: Occurrence, inner: Occurrence) -> bool:
        """Returns whether a field belongs to an object within that of an earlier field."""
        between = reply[outer.span[1] : inner.span[0]]
        is_deeper = between.count("{") > between.count("}")
        return is_deeper and (self._valid_object(reply, outer) or (0, 0))[1] > inner.start

    def _valid_object(self, chain: str, found: Occurrence) -> tuple[int, int] | None:
        """Returns the positions of the outermost valid object around an occurrence."""
        starts = [each.start() for each in OBJECT_START.finditer(chain, 0, found.span[0])]
        for start in starts[-_MAX_FIELDS:]:
            if (end := _object_end(chain, start)) and end >= found.span[1]:
                return start, end
        return None
