"""How a round's examples are prompted, and which tokens get a class's margin."""

import dataclasses

import pytest

from semicot_jax.answers import TASKS, prompts
from semicot_jax.config import load_settings
from semicot_jax.generation.generator import load_teacher
from semicot_jax.labeling.written import answer_alone
from semicot_jax.methods import PseudoLabels
from semicot_jax.methods.method import Method
from semicot_jax.records import Question, TrainingExample
from semicot_jax.settings import Train
from semicot_jax.student.dataset import Encoder, token_margins


def test_only_a_stand_in_is_asked_for_the_answer_alone_and_no_view_shows_it(tiny_llama):
    settings, task = load_settings("custom", {"model.name": tiny_llama[0]}), TASKS["number"]
    base = load_teacher(settings, task, None)
    own = Question(0, "Own?", answer="3", chain="The answer is 3.")
    alone = answer_alone(Question(1, "Missed?", answer="3"), task)
    pseudo = PseudoLabels([[(TrainingExample(dataclasses.replace(own, text="Pool?")),)]] * 8)
    method = Method.resolve("semicot", Train(view="demonstrated"))
    mixture = Encoder(base, method, [own, alone]).mixture(pseudo, (), "")

    def asked(questions):
        pieces, examples = base.backend.model.tokenizer.pieces, (q[0][0] for q in questions)
        return ["".join(pieces[t] for t in e.tokens[: e.prompt_length]) for e in examples]

    assert own.chain == alone.chain
    assert [prompts.ANSWER_ONLY in text for text in asked(mixture.labeled)] == [False, True]
    assert ["Own?" in text for text in asked(mixture.pseudo)] == [True] * 8


def test_the_margins_along_each_name_add_up_to_its_class_margin():
    names = {(1, 2, 3): "card_lost", (1, 2, 4, 5): "card_stolen", (6, 2, 7): "log_in"}
    by_class = {"card_lost": 1.0, "card_stolen": -0.5, "log_in": 0.3}
    margins = token_margins(names, by_class, 9)
    assert {name: margins[[*tokens]].sum() for tokens, name in names.items()} == pytest.approx(
        by_class
    )
    assert margins.nonzero()[0].tolist() == [1, 3, 4, 6]
