"""Turns the text of `task.answer_format` into a format."""

import re

from semicot_jax.answers.formats.format import PLACEHOLDER, AnswerFormat, refusal
from semicot_jax.answers.formats.json_object import OBJECT_START, JsonFormat
from semicot_jax.answers.formats.last_line import LastLineFormat
from semicot_jax.answers.formats.text import TextFormat
from semicot_jax.answers.parsing.structure import split_chain
from semicot_jax.answers.prompts import new_question_marks

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f]")
_JINJA_PLACEHOLDER = re.compile(r"(?<![\w{])\{\{answer\}\}")  # not that of \boxed{{answer}}


def parse_format(template: str) -> AnswerFormat:
    """Returns the format that a text describes, or raises a `UserError` that says what is wrong."""
    if template.count(PLACEHOLDER) != 1:
        raise refusal(template, "but it must have {answer} in it once, as in 'LABEL: {answer}'.")
    if _CONTROL_CHARACTER.search(template):
        raise refusal(
            template,
            r"which has a control character. In Python, use a raw string: r'\boxed{{answer}}'.",
        )
    template = _with_single_braces(template)
    if template == PLACEHOLDER:
        return LastLineFormat()
    kind = JsonFormat if OBJECT_START.search(template.partition(PLACEHOLDER)[0]) else TextFormat
    parsed = kind.parse(template)
    example = parsed.render("Why.", "x")
    if mark := next((m for m in new_question_marks(chat=False) if m in f"\n{example}"), None):
        raise refusal(template, f"but sampling stops at {mark.strip()!r}. Use another word.")
    if [found.value for found in parsed.find(split_chain(example).visible)][-1:] != ["x"]:
        raise refusal(
            template,
            "from which the answer could not be read back. Put {answer} after a text that occurs "
            "once, outside thinking tags.",
        )
    return parsed


def _with_single_braces(template: str) -> str:
    """Undoes the doubled braces of a template that was written for `str.format` or for Jinja."""
    parts = _JINJA_PLACEHOLDER.sub(PLACEHOLDER, template).split(PLACEHOLDER)
    if not any(re.search("[{}]", re.sub(r"\{\{|\}\}|\{\w+\}", "", part)) for part in parts):
        parts = [part.replace("{{", "{").replace("}}", "}") for part in parts]
    return PLACEHOLDER.join(parts)
