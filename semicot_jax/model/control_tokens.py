"""Keeps the name of a control token, such as `<|im_start|>`, as text where somebody typed it.

Typed text is escaped before it goes into a chat template. Afterwards, the names that are still in
the text are the template's own, and only those become control tokens.
"""

import dataclasses
import functools
import re
import uuid
from collections.abc import Collection
from typing import Any

import tokenizers

# No input holds this number, and no token id depends on it. Digits pass a template's filters.
_MARK = str(uuid.uuid4().int)
_TAG = re.compile(r"[<\[◁].+[>\]▷]")
_BARRED = re.compile(r"<[|｜].+[|｜]>")
_THINKING = re.compile(r"think|thought|reason", re.IGNORECASE)


@dataclasses.dataclass(frozen=True, eq=False)
class ControlTokens:
    """The added tokens that give a text its structure, and that no typed text may produce.

    Attributes:
        inner: The transformers tokenizer.
        ids: The id of each control token, by its name.
        thinking: The names of those that enclose a model's reasoning, such as `<think>`.
    """

    inner: Any
    ids: dict[str, int]
    thinking: frozenset[str]

    @classmethod
    def find(cls, inner: Any, stops: Collection[int]) -> "ControlTokens":
        """Returns the control tokens of a tokenizer whose texts and turns end with `stops`.

        Not all are marked as special: DeepSeek's `<｜User｜>` and Qwen's `<tool_call>` are not.
        Other added tokens are ordinary text, such as Gemma's `<table>` and its line breaks.
        """
        added = {
            token.content: (i, token.special) for i, token in inner.added_tokens_decoder.items()
        }
        tags, template = [*filter(_TAG.fullmatch, added)], str(inner.chat_template)
        thinking = frozenset(filter(_THINKING.search, tags))
        unmarked = thinking | {tag for tag in tags if tag in template or _BARRED.fullmatch(tag)}
        ids = {n: i for n, (i, special) in added.items() if special or i in stops or n in unmarked}
        return cls(inner, ids, thinking)

    def escape(self, text: str, *, is_chain: bool) -> str:
        """Hides the names of control tokens in a typed text. A chain keeps its thinking tags."""
        kept = self.thinking if is_chain else ()
        return self._names.sub(
            lambda name: name[0] if name[0] in kept else f"{_MARK}{self.ids[name[0]]}{_MARK}", text
        )

    def encode(self, text: str, *, add_special_tokens: bool = False) -> list[int]:
        """Returns the tokens of a text, in which the names that `escape` hid are ordinary text."""
        if _MARK not in text:
            return self.inner.encode(text, add_special_tokens=add_special_tokens, verbose=False)
        parts = text.split(_MARK)
        parts[0::2] = [self._names.sub(lambda name: _MARK + name[0], part) for part in parts[0::2]]
        parts[1::2] = [self.inner.convert_ids_to_tokens(int(i)) for i in parts[1::2]]
        renamed, own_ids = self._renamed
        found = renamed.encode("".join(parts), add_special_tokens=add_special_tokens)
        return [
            token
            for i, is_start_or_end in zip(found.ids, found.special_tokens_mask, strict=True)
            for token in ([i] if is_start_or_end else own_ids.get(i, [i]))
        ]

    @functools.cached_property
    def _names(self) -> re.Pattern[str]:
        longest_first = sorted(self.ids, key=len, reverse=True)
        return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    @functools.cached_property
    def _renamed(self) -> tuple[tokenizers.Tokenizer, dict[int, list[int]]]:
        """A tokenizer whose control tokens' names begin with the mark, and the model's ids for its.

        It encodes a whole prompt at once. Encoding the pieces between the names one by one would
        lose merges, and a SentencePiece tokenizer would put a space before each piece.
        """
        source = self.inner.backend_tokenizer
        renamed = tokenizers.Tokenizer(source.model)
        for step in ("normalizer", "pre_tokenizer", "post_processor"):
            setattr(renamed, step, getattr(source, step))
        added = source.get_added_tokens_decoder()
        for i in self.ids.values():
            old = added[i]
            added[i] = tokenizers.AddedToken(
                _MARK + old.content, lstrip=old.lstrip, rstrip=old.rstrip, normalized=False
            )
        renamed.add_tokens(list(added.values()))
        # A vocabulary may build a control token from its name too, so that is spelled by letters.
        spelled = {
            i: [piece.id for letter in name for piece in source.model.tokenize(letter)]
            for name, i in self.ids.items()
            if source.model.token_to_id(name) == i != self.inner.unk_token_id
        }
        own_ids = {token.content: i for i, token in added.items()}
        moved = {i: [own_ids[t.content]] for i, t in renamed.get_added_tokens_decoder().items()}
        return renamed, spelled | moved
