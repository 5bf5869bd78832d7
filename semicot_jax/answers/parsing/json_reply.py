"""Unpacks a reply that is written as JSON, such as `{"reasoning": "...", "answer": "48"}`."""

import json
import re
from collections.abc import Iterator
from typing import Any

_FENCE = 12  # the most characters that a Markdown fence puts around an object
_MAX_OBJECTS = 8  # so that the time stays linear in the reply's length

_OBJECT_START = re.compile(r"""\{\s{0,40}(["'])[^"'\n]{1,60}\1\s?:""")
_ANSWER_FIELD = re.compile(
    r"""(?<!\\)["'](?:final[ _]?)?answer["']\s?:\s{0,4}
        (?:"([^"\n]{0,500})"|'([^'\n]{0,500})'|([^"',}\n]{1,500})(?=[,}\n]))""",
    re.VERBOSE | re.IGNORECASE,
)
# Models put LaTeX into JSON without doubling its backslashes, so `\frac` is not a form feed.
_ESCAPE = re.compile(
    r"""(\\[\\"/]|\\u[0-9a-fA-F]{4}|\\[rt](?![a-z])|\\n(?!(?:eq?|ot(?:in)?|u|abla|mid)\b))|\\"""
)
_BACKSLASH = "\ue000"  # a private character, which stands for such a backslash while decoding
_DECODER = json.JSONDecoder(strict=False, parse_float=str, parse_int=str, parse_constant=str)
_NOT_LETTERS = re.compile(r"[\W_]")
_ANSWER_KEYS = (
    *("finalanswer", "answer", "correctanswer", "answerchoice", "answerletter", "finalresult"),
    *("答案", "choice", "option", "verdict", "label", "prediction", "result"),
)
_OTHER_KEY = re.compile(
    r"reason|rational|expla|thought|think|step|work|analy|solution|justif|confiden|question|unit"
)


def unpack_json(reply: str) -> str:
    """Replaces each JSON object with its texts, followed by its answer in `<answer>` tags.

    An object that is cut off or malformed gives only its answer field. If it has none and opens the
    reply, it is an unfinished draft, and is left out.
    """
    position = 0
    for _ in range(_MAX_OBJECTS if "{" in reply else 0):
        if not (start := _OBJECT_START.search(reply, position)):
            break
        before = reply[: start.start()]
        rest = _ESCAPE.sub(lambda escape: escape[1] or _BACKSLASH, reply[start.start() :])
        try:
            fields, length = _DECODER.raw_decode(rest)
            after = reply[start.start() + length :].lstrip().removeprefix("```")
            unpacked = _as_text(fields, is_whole_reply=len(before) + len(after.strip()) < _FENCE)
        except (ValueError, RecursionError):
            if found := _ANSWER_FIELD.findall(reply, start.start()):
                answer = "".join(found[-1]).replace("\\\\", "\\")
                return f"{before}\n<answer>{answer}</answer>"
            return "" if len(before) < _FENCE or before.rstrip().endswith("```json") else reply
        unpacked = unpacked.replace(_BACKSLASH, "\\")
        reply, position = before + unpacked + after, len(before) + len(unpacked)
    return reply


def _as_text(fields: dict[str, Any], is_whole_reply: bool) -> str:
    named = {_NOT_LETTERS.sub("", key.lower()): value for key, value in fields.items()}
    # Only "answer" and its like mark the answer in an object that the reply merely quotes.
    keys = [key for key in _ANSWER_KEYS if key in named and (is_whole_reply or "answer" in key)]
    others = [key for key in named if not _OTHER_KEY.search(key)]
    if not keys and is_whole_reply and len(others) == 1:
        keys = others
    answer = named.pop(keys[0]) if keys else None
    texts = "".join(f"\n{text}" for text in _texts(list(named.values())))
    if isinstance(answer, dict):
        return texts + _as_text(answer, is_whole_reply=True)
    if not keys:
        return texts
    unit = named.get("unit") or named.get("units")
    items = [*_texts(answer)]
    written = f"[{', '.join(items)}]" if len(items) > 1 else "".join(items)
    if written and isinstance(unit, str):
        written += f" {unit}"
    return f"{texts}\n<answer>{written}</answer>"


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif value is not None:
        yield json.dumps(value) if isinstance(value, bool) else value
