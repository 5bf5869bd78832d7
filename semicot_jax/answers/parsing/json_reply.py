"""Unpacks a reply that is written as JSON, such as `{"reasoning": "...", "answer": "48"}`."""

import json
import re
from collections.abc import Iterator
from typing import Any

_MAX_OBJECTS = 8  # so that the time stays linear in the reply's length

_OBJECT_START = re.compile(r"""\{\s{0,40}(?:(["'])[^"'\n]{1,60}\1|answer|reasoning)\s?:""")
# An object is presented as the reply if it opens the reply, a line after a colon, or a JSON fence.
_PRESENTED = re.compile(r"(?:\A\s*(?:```)?|```json|:\s*\n(?:```)?)\s*\Z", re.IGNORECASE)
_ANSWER_FIELD = re.compile(
    r"""[{,\n]\s{0,20}["']?(?:final[ _]?)?answer["']?\s?:\s{0,4}
        (?:"([^"\n]{0,500})"|'([^'\n]{0,500})'|([^"',}\n]{1,500})(?=[,}\n]))""",
    re.VERBOSE | re.IGNORECASE,
)
# Models put LaTeX into JSON without doubling its backslashes, so `\frac` is not a form feed.
_ESCAPE = re.compile(
    r"""(\\[\\"/]|\\u[0-9a-fA-F]{4}|\\[rt](?![a-z])|\\n(?!(?:eq?|ot(?:in)?|u|abla|mid)\b))|\\"""
)
_BACKSLASH = "\ue000"  # a private character, which stands for such a backslash while decoding
_NOT_LETTERS = re.compile(r"[\W_]")
_ANSWER_KEYS = (
    *("finalanswer", "answer", "correctanswer", "answerchoice", "answerletter", "finalresult"),
    *("答案", "choice", "option", "verdict", "label", "prediction", "result"),
)
PROSE_KEY = re.compile(r"reason|rational|expla|thought|think|step|work|analy|solution|justif")
_OTHER_KEY = re.compile(r"confiden|question|unit")


def _unambiguous(number: str) -> str:
    """JSON has a decimal point in every language, so 3.125 must not be taken for 3125."""
    return f"{number}0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", number) else number


_DECODER = json.JSONDecoder(
    strict=False, parse_float=_unambiguous, parse_int=str, parse_constant=str
)


def unpack_json(reply: str) -> str:
    """Replaces a JSON object with its reasoning, followed by its answer in `<answer>` tags.

    If the object is presented as the reply but is cut off or malformed, only its answer field is
    kept. An object that the reply merely quotes stays as it is, unless it has such a field.
    """
    position = 0
    for _ in range(_MAX_OBJECTS if "{" in reply else 0):
        if not (start := _OBJECT_START.search(reply, position)):
            break
        before, rest, position = reply[: start.start()], reply[start.start() :], start.end()
        is_presented = bool(_PRESENTED.search(before, max(0, len(before) - 40)))
        try:
            fields, end = _decode(rest)
            unpacked = _as_text(fields, is_presented)
        except (ValueError, RecursionError):
            if is_presented and (found := _ANSWER_FIELD.findall(rest)):
                answer = "".join(found[-1]).replace("\\\\", "\\")
                return f"{before}\n<answer>{answer}</answer>"
            if is_presented and PROSE_KEY.search(start[0].lower()):
                return before  # an unfinished draft
            continue
        if unpacked is not None:
            before += unpacked.replace(_BACKSLASH, "\\")
            reply, position = before + rest[end:].lstrip(" ").removeprefix("\n```"), len(before)
    return reply


def is_json(reply: str) -> bool:
    """Returns whether a reply is one JSON object, with or without a code fence around it."""
    text = reply.strip().removeprefix("```json").strip("`").strip()
    decoded = leading_value(text) if text.startswith("{") else None
    return decoded is not None and decoded[1] == len(text)


def leading_value(text: str) -> tuple[str, int] | None:
    """Returns the JSON value with which a text begins, as text, and the position after it.

    A list or an object stays as it is written, and `null` is empty.
    """
    try:
        value, end = _decode(text)
    except (ValueError, RecursionError):
        return None
    written = text[:end] if isinstance(value, list | dict) else "".join(_texts(value))
    return written.replace(_BACKSLASH, "\\"), end


def _decode(text: str) -> tuple[Any, int]:
    return _DECODER.raw_decode(_ESCAPE.sub(lambda escape: escape[1] or _BACKSLASH, text))


def _as_text(fields: dict[str, Any], is_presented: bool) -> str | None:
    named = {_NOT_LETTERS.sub("", key.lower()): value for key, value in fields.items()}
    keys = [key for key in _ANSWER_KEYS if key in named and (is_presented or "answer" in key)]
    others = [key for key in named if not (PROSE_KEY.search(key) or _OTHER_KEY.search(key))]
    if not keys and is_presented and len(others) == 1:
        keys = others
    if not (keys or is_presented):
        return None
    answer = named.pop(keys[0]) if keys else None
    prose = [value for key, value in named.items() if PROSE_KEY.search(key)]
    texts = "".join(f"\n{text}" for text in _texts(prose))
    if isinstance(answer, dict):
        return texts + (_as_text(answer, is_presented=True) or "")
    if not keys:
        return texts
    unit, items = named.get("unit") or named.get("units"), [*_texts(answer)]
    written = ", ".join(items) + (f" {unit}" if items and isinstance(unit, str) else "")
    return f"{texts}\n<answer>{written}</answer>"


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            is_tuple = isinstance(each, list) and isinstance(value, list)
            yield from [f"({', '.join(_texts(each))})"] if is_tuple else _texts(each)
    elif value is not None:
        yield json.dumps(value) if isinstance(value, bool) else value
