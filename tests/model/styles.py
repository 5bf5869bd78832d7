"""Small tokenizers that are built like those of published models, with templates like theirs."""

import functools
import json

import tokenizers
import transformers
from tokenizers import AddedToken, decoders, models, normalizers, pre_tokenizers, trainers

from semicot_jax.answers import prompts
from semicot_jax.data import generated

_WORDS = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
_LLAMA3 = (
    "{{ bos_token }}{% for m in messages %}<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n"
    "{{ m.content | trim }}<|eot_id|>{% endfor %}"
    "{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>\n\n{% endif %}"
)
_QWEN = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{{ m.content.split('</think>')[-1] if m.role == 'assistant' else m.content }}"
    "{% if m.tool_calls %}<tool_call>{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n\n</think>\n\n{% endif %}"
)
_DEEPSEEK = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %}<｜User｜>{{ m.content }}"
    "{% else %}<｜Assistant｜>{{ m.content + eos_token }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<｜Assistant｜>{% endif %}"
)
_MISTRAL = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %}[INST] {{ m.content }}[/INST]"
    "{% else %} {{ m.content + eos_token }}{% endif %}{% endfor %}"
)
_GEMMA = (
    "{{ bos_token }}{% for m in messages %}<start_of_turn>{{ m.role }}\n{{ m.content | trim }}"
    "<end_of_turn>\n{% endfor %}{% if add_generation_prompt %}<start_of_turn>model\n{% endif %}"
)
_INST = ("<s>", "</s>", "[INST]", "[/INST]", "[THINK]", "[/THINK]")
_THINK = ("<think>", "</think>")
# The special tokens (start and end first), the control tokens not marked so, and the template.
STYLES = {
    "llama3": (
        ("<|begin_of_text|>", "<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"),
        (),
        _LLAMA3,
    ),
    "qwen": (
        ("<|endoftext|>", "<|im_end|>", "<|im_start|>"),
        ("<tool_call>", "<|file_sep|>", *_THINK),
        _QWEN,
    ),
    "deepseek": (
        ("<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"),
        ("<｜User｜>", "<｜Assistant｜>", *_THINK),
        _DEEPSEEK,
    ),
    "mistral": (_INST, (), _MISTRAL),
    "legacy_mistral": (_INST, (), _MISTRAL),
    "unigram": (_INST, (), _MISTRAL),
    "gemma": (("<bos>", "<eos>", "<start_of_turn>", "<end_of_turn>"), (), _GEMMA),
}
ORDINARY = ("<table>", "\n\n")  # Gemma's added tokens that stand for their own text


def _texts():
    problems = generated.generate(40, 1, "tokenizer")
    return [prompts.prompt(q, [q], chat=False, instruct=False) for q in problems]


def _byte_level():
    inner = tokenizers.Tokenizer(models.BPE())
    inner.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(tokenizers.Regex(_WORDS), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    inner.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=340, initial_alphabet=alphabet, show_progress=False)
    inner.train_from_iterator(_texts(), trainer)
    return inner


def _sentencepiece(style, special):
    """The special tokens are in the vocabulary, and a character that is not falls back to bytes."""
    learner = tokenizers.Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Metaspace()
    first = ["<unk>", *special, *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=370, special_tokens=first, show_progress=False)
    learner.train_from_iterator(_texts(), trainer)
    vocab, merges = (json.loads(learner.to_str())["model"][key] for key in ("vocab", "merges"))
    inner = tokenizers.Tokenizer(
        models.Unigram([(piece, -1.0) for piece in vocab], 0, byte_fallback=True)
        if style == "unigram"
        else models.BPE(vocab, [*map(tuple, merges)], unk_token="<unk>", byte_fallback=True)
    )
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    inner.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1)] * (style != "gemma"))
    spaces = normalizers.Replace(" ", "▁")
    if style == "gemma":
        inner.normalizer = spaces
    elif style == "legacy_mistral":
        inner.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), spaces])
    else:
        inner.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    return inner


@functools.cache
def tokenizer(style):
    special, unmarked, template = STYLES[style]
    in_bytes = style in ("llama3", "qwen", "deepseek")
    inner = _byte_level() if in_bytes else _sentencepiece(style, special)
    inner.add_special_tokens(list(special))
    others = ORDINARY if style == "gemma" else unmarked
    inner.add_tokens([AddedToken(name, normalized=False) for name in others])
    start, end = special[:2]
    if style != "qwen":
        inner.post_processor = tokenizers.processors.TemplateProcessing(
            single=[start, "$A"], special_tokens=[(start, inner.token_to_id(start))]
        )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, bos_token=start, eos_token=end, chat_template=template
    )
