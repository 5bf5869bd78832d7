"""Splits a chain into its reasoning and its reply, and removes the model's control tokens."""

import functools
import re
from typing import NamedTuple

from semicot_jax.answers.parsing.json_reply import unpack_json

# Some models mark their reasoning with control tokens. Each of these becomes a <think> tag.
_OPENS_THOUGHT = re.compile(
    r"""(?:<\|end\|>)?(?:<\|start\|>assistant)?
          <\|channel\|>(?:analysis|commentary)[^<]{0,80}<\|message\|>
      | <\|(?:begin_of_thought|START_THINKING|inner_prefix)\|> | <\|channel>thought | <seed:think>
      | \[THINK\] | ◁think▷ | <unused94>(?:thought)?""",
    re.VERBOSE,
)
_CLOSES_THOUGHT = re.compile(
    r"""(?:<\|end\|>)?(?:<\|start\|>assistant)?
          <\|channel\|>final\ ?(?:<\|constrain\|>)?\w{0,20}<\|message\|>
      | <\|(?:end_of_thought|END_THINKING|inner_suffix)\|> | <channel\|> | </seed:think>
      | \[/THINK\] | ◁/think▷ | \[BEGIN\ FINAL\ RESPONSE\] | <unused95> | assistantfinal""",
    re.VERBOSE,
)
# Others open with a fixed phrase. The first is gpt-oss's channel without its tokens.
_OPENING_PHRASE = re.compile(
    r"(?:assistant)?analysis(?=[^\sa-z:])|Thinking\.\.\.\n|Here is my thought process:"
    r"|## Thinking\n(?=(?s:.*)## Final Response)"
)
_CLOSING_PHRASE = re.compile(r"\.\.\.done thinking\.|Here is my response:|## Final Response")
_END_OF_TURN = re.compile(
    r"""<(?: [|｜](?:im_end|end|return|call|eo[tm]_id|end[_▁]?of[_▁]?(?:text|sentence|turn)
                   |END_OF_TURN_TOKEN|[Uu]ser)[|｜]
           | end_of_turn | turn\| | /s | (?:seed:)?eos )> | \[\|endofturn\|\]
      | <(?:\|im_start\||\|start\||\|start_header_id\||start_of_turn)>user""",
    re.VERBOSE,
)
_CONTROL_TOKEN = re.compile(
    r"""<(?:\|im_start\||\|start\||\|start_header_id\||start_of_turn)>(?:assistant|model|system)?
      | <[|｜][\w▁]{3,40}[|｜]> | <(?:pad|bos|unk|s)> | \[END\ FINAL\ RESPONSE\]""",
    re.VERBOSE,
)
_ANY_MARK = re.compile(r"<[|｜/a-zA-Z]|◁|\[(?:[/TBE][A-Z]{2}|\|)")
_THINK_TAG = re.compile(
    r"<(/?)(?:think|thinking|thoughts?|thought_process|reason|reasoning|analysis|reflection"
    r"|scratchpad)>",
    re.IGNORECASE,
)


class Parts(NamedTuple):
    """A chain, split into what the model thought and what it replied.

    Attributes:
        text: The model's turn without control tokens. Reasoning that they marked is in `<think>`.
        reasoning: What `text` has inside thinking tags.
        visible: `text` with spaces in place of the reasoning, so that positions are the same.
        is_open: Whether text that is appended would be a part of the reply. It would not be after
            the end of the turn, or inside thinking tags.
    """

    text: str
    reasoning: str
    visible: str
    is_open: bool = True

    @property
    def reply(self) -> str:
        """What the model wrote outside thinking tags, with any JSON object unpacked as text."""
        return unpack_json(self.visible.lstrip())


@functools.lru_cache(maxsize=4)  # the reader and the audit ask for the same chain in turn
def split_chain(text: str) -> Parts:
    """Splits a chain into its reasoning and its reply.

    Example:
        >>> split_chain("<think>Perhaps 16.</think>It is 48.<|im_end|>").reply
        'It is 48.'
    """
    if opening := _OPENING_PHRASE.match(text):
        text = "<think>" + _CLOSING_PHRASE.sub("</think>", text[opening.end() :], count=1)
    if not _ANY_MARK.search(text) and "assistantfinal" not in text:
        return Parts(text, "", text)
    text, has_ended = _own_turn(text)
    reasoning: list[str] = []
    visible: list[str] = []
    start, opened = 0, None
    for tag in _THINK_TAG.finditer(text):
        name = tag[0].strip("</>").lower()
        if opened and not (tag[1] and name == opened):
            continue  # a tag inside a thought is a part of that thought
        if opened:
            reasoning.append(text[start : tag.start()])
            visible.append(" " * (tag.start() - start))
        elif tag[1]:  # some chat templates open the thought in the prompt
            reasoning, visible = [text[: tag.start()]], [" " * tag.start()]
        else:
            visible.append(text[start : tag.start()])
        visible.append("\n".rjust(len(tag[0])) if tag[1] else " " * len(tag[0]))
        start, opened = tag.end(), None if tag[1] else name
    if opened:
        reasoning.append(text[start:])
    visible.append(" " * (len(text) - start) if opened else text[start:])
    return Parts(text, "\n".join(reasoning).strip(), "".join(visible), not (opened or has_ended))


def _own_turn(text: str) -> tuple[str, bool]:
    """Returns the model's turn without control tokens, and whether one of them ended it."""
    marked, closings = _CLOSES_THOUGHT.subn("</think>", _OPENS_THOUGHT.sub("<think>", text))
    if closings:
        marked = marked.lstrip().removeprefix("</think>")  # a reply with no thought before it
    own, *later = _END_OF_TURN.split(marked, maxsplit=1)
    own = own.replace("<|begin_of_box|>", "<answer>").replace("<|end_of_box|>", "</answer>")
    # A space keeps what surrounds a token from joining into another token.
    own, removed = _CONTROL_TOKEN.subn(" ", own)
    return own.strip() if removed or later else own, bool(later)
