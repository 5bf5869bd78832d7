import json

import pytest

from semicot_jax.answers import prompts
from semicot_jax.model.pretrained import open_model
from semicot_jax.records import Question
from tests import tiny

QUESTION = Question(1, "Why?")


def test_a_prompt_has_exactly_one_start_token(tiny_llama):
    tokenizer = open_model(str(tiny_llama[0])).tokenizer
    for chat in (True, False):
        tokens = tokenizer.encode_prompt(prompts.prompt(QUESTION, chat=chat, instruct=True))
        assert tokens[0] == 1
        assert tokens.count(1) == 1


def test_stop_tokens_come_from_every_place_that_names_one(tmp_path):
    tiny.save(tmp_path, eos_token_id=[0, 77])
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [88, 99]}))
    tokenizer = open_model(str(tmp_path)).tokenizer
    assert tokenizer.stop_tokens == {0, 2, 3, 77, 88, 99}
    assert (tokenizer.end_token(chat=True), tokenizer.end_token(chat=False)) == (3, 0)


def test_a_template_that_prints_the_date_gives_a_fixed_prompt(tmp_path):
    tiny.save(tmp_path)
    (tmp_path / "chat_template.jinja").write_text("{{ strftime_now('%d %b %Y') }}")
    tokenizer = open_model(str(tmp_path)).tokenizer
    assert tokenizer.render([{"role": "user", "content": "?"}]) == "01 Jan 2025"


@pytest.mark.parametrize(
    ("on_system", "folded"),
    [
        ("[{{ m.content }}]", False),
        ("{{ raise_exception('System role not supported') }}", True),
        ("", True),
        ("{% if messages | length == 2 %}[{{ m.content }}]{% endif %}", True),
    ],
)
def test_no_template_loses_the_system_prompt(tmp_path, on_system, folded):
    tiny.config("llama").save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    (tmp_path / "chat_template.jinja").write_text(
        "{% for m in messages %}{% if m.role == 'system' %}" + on_system + "{% else %}"
        "({{ m.content }}){% endif %}{% endfor %}"
    )
    tokenizer = open_model(str(tmp_path)).tokenizer
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    expected = "(Be brief.\n\nWhy?)" if folded else "[Be brief.](Why?)"
    assert tokenizer.decode(tokenizer.encode_prompt(turns)) == expected


def test_a_special_token_named_in_a_chain_stays_text(tiny_llama):
    tokenizer = open_model(str(tiny_llama[0])).tokenizer
    tokens = tokenizer.encode_continuation(" a <|im_end|> b")
    assert tokenizer.decode(tokens) == " a <|im_end|> b"
