"""Applies the config's `task` section to a task's prompts and to its reader."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence

from semicot_jax.answers import prompts
from semicot_jax.answers.formats.format import PLACEHOLDER, AnswerFormat, split_thought
from semicot_jax.answers.formats.formatted import SHOWN_PLACEHOLDER, formatted
from semicot_jax.answers.formats.parse import parse_format
from semicot_jax.answers.parsing.dates import named_orders
from semicot_jax.answers.parsing.json_reply import is_json, unpack_json
from semicot_jax.answers.task import Task
from semicot_jax.records import Chain, Prompt, Question
from semicot_jax.settings import TaskFields

_TYPED_LINE_BREAK = re.compile(
    r"(?<!\\)\\n(?!(?:e[gq]?|ot(?:in)?|u|i|abla|mid|ewline|[lg]eq|exists)(?![a-z]))"  # not LaTeX
)
_DATE_FORM = "Write a date as YYYY-MM-DD."


def worded(task: Task, fields: TaskFields) -> Task:
    """Returns the task with the system prompt, instruction, labels and format of `fields`.

    Raises:
        UserError: The answer format cannot be used.
    """
    system, instruction, template = map(
        _as_meant, (fields.system, fields.instruction, fields.answer_format)
    )
    answer_format = parse_format(template) if template else None
    own_words = f"{system} {instruction} {template}".lower()
    task = _with_date_order(task, own_words)
    rules = (
        _list_of_labels(fields.labels),
        _DATE_FORM if task.name == "date" and "yy" not in own_words else "",
        _format_rule(answer_format) if answer_format else "",
    )
    wording = system, "\n".join(filter(None, rules)), instruction
    if not any(wording):
        return task
    if answer_format:
        task = formatted(task, answer_format)
    else:
        ending = functools.partial(_end_unless_json, task.end_with_answer)
        task = dataclasses.replace(task, end_with_answer=ending)
    prompt = _WordedPrompt(task.prompt, *wording, answer_format)
    return dataclasses.replace(task, prompt=prompt, depends_on=(*task.depends_on, *wording))


def _as_meant(text: str) -> str:
    r"""Turns a typed `\n` into a line break, unless the text has real ones."""
    return (
        text.replace("\r\n", "\n") if "\n" in text else _TYPED_LINE_BREAK.sub("\n", text)
    ).strip()


def _list_of_labels(labels: Sequence[str]) -> str:
    if not labels:
        return ""
    separator = "\n" if any("," in label for label in labels) else ", "
    return f"The answer is one of these labels:\n{separator.join(labels)}"


def _format_rule(answer_format: AnswerFormat) -> str:
    shown = answer_format.template.replace(PLACEHOLDER, SHOWN_PLACEHOLDER)
    if answer_format.template == PLACEHOLDER:
        return "End your reply with your answer alone on the last line."
    if answer_format.holds_reasoning:
        return f'Reply in this format, with your reasoning in place of "...":\n{shown}'
    return f"End your reply with your answer in this format:\n{shown}"


def _with_date_order(task: Task, wording: str) -> Task:
    """Returns a `date` task that reads 03/04/2026 in the order that its prompts ask for, if any."""
    orders = named_orders(wording)
    if task.name != "date" or len(orders) != 1:
        return task
    order = f"\n{orders.pop()}/YYYY"
    return dataclasses.replace(
        task,
        read_answer=functools.partial(_read_in_order, task.read_answer, order),
        read_gold=functools.partial(_read_gold_in_order, task.read_gold, order),
    )


def _read_in_order(
    read: Callable[[Chain, Question], str | None], order: str, chain: Chain, question: Question
) -> str | None:
    return read(chain, dataclasses.replace(question, text=question.text + order))


def _read_gold_in_order(
    read: Callable[[Question], str | None], order: str, question: Question
) -> str | None:
    return read(dataclasses.replace(question, text=question.text + order))


def _end_unless_json(end_with_answer: Callable[[str, str], str], chain: str, answer: str) -> str:
    """Leaves a JSON reply that has an answer as it is, since a sentence after it would spoil it."""
    reply = split_thought(chain)[1]
    is_complete = is_json(reply) and "<answer>" in unpack_json(reply)
    return chain if is_complete else end_with_answer(chain, answer)


@dataclasses.dataclass(frozen=True)
class _WordedPrompt:
    """A task's `prompt` with the wording added.

    Attributes:
        inner: The task's own `prompt`.
        system: The system prompt.
        rules: The labels and the format. They open the first question's turn, so they are in the
            prefix that all prompts share, and leave a template's own system prompt in place.
        instruction: The text that follows each question.
        answer_format: The format, which replaces "The answer is" where a model is told to reason.
    """

    inner: Callable[..., Prompt]
    system: str
    rules: str
    instruction: str
    answer_format: AnswerFormat | None

    def __call__(
        self,
        question: Question,
        demonstrations: Sequence[Question] = (),
        *,
        chat: bool,
        instruct: bool,
    ) -> Prompt:
        instruct = instruct and not question.text.endswith(prompts.ANSWER_ONLY)
        asked, shown = self._instructed(question), [*map(self._instructed, demonstrations)]
        if instruct and self.answer_format:
            if chat:
                rule = _format_rule(self.answer_format)
                asked = prompts.extended(asked, f"Think step by step. {rule}")
            # In plain text, "Let's think step by step" begins the reply.
            instruct = not (chat or self.answer_format.holds_reasoning)
        prompt = self.inner(asked, shown, chat=chat, instruct=instruct)
        if isinstance(prompt, str):
            return _paragraphs(self.system, self.rules, prompt)
        turns = [dict(turn) for turn in prompt]
        if self.system and turns[0]["role"] != "system":
            turns.insert(0, {"role": "system", "content": ""})
        for role, text in (("system", self.system), ("user", self.rules)):
            for turn in [turn for turn in turns if turn["role"] == role][:1]:
                turn["content"] = _paragraphs(text, turn["content"])
        return turns

    def _instructed(self, question: Question) -> Question:
        """Adds the instruction. A request for the answer alone stays last, and so overrides it."""
        if not self.instruction:
            return question
        text = question.text.removesuffix(f"\n{prompts.ANSWER_ONLY}")
        instructed = prompts.extended(dataclasses.replace(question, text=text), self.instruction)
        return instructed if text == question.text else prompts.answer_only(instructed)


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
