"""What sets each method's gate, view and schedule apart."""

import dataclasses
import math
import random

import jax
import numpy as np
import pytest

from semicot_jax import presets
from semicot_jax.config import load_settings
from semicot_jax.consensus.decision import decide
from semicot_jax.data.drills import drills
from semicot_jax.data.generated import generate
from semicot_jax.data.retrieval import retrieve
from semicot_jax.data.splits import normalized
from semicot_jax.errors import UserError
from semicot_jax.methods import augmentations, schedules
from semicot_jax.methods.method import factor, parts
from semicot_jax.methods.pseudo_labels import Context
from semicot_jax.model.pretrained import open_model
from semicot_jax.records import Chain, Question, Sampled
from semicot_jax.settings import Data, Gate, Train
from semicot_jax.student.dataset import Mixer
from semicot_jax.student.rounds import through_gate
from semicot_jax.training.batches import pack
from semicot_jax.training.passes import OWN, Passes
from tests.selecting import write
from tests.training import sketch

CHOICES = ("red", "green", "blue")
WORKED = Question("w", "Worked?", CHOICES, "A", "So it is red. The answer is (A).")


def decisions(*votes, logprobs=None):
    def chain(number, letter):
        sure = (logprobs[number],) if logprobs else ()
        return Chain(f"Way {number}. The answer is ({letter}).", "stop", sure)

    pool = [
        Sampled(Question(n, f"Which {n}?", CHOICES, "A"), tuple(map(chain, range(99), letters)))
        for n, letters in enumerate(votes)
    ]
    return list(decide(pool, "choice", Gate()))


def labels(name, *votes, context=None, logprobs=None, **changes):
    method = dataclasses.replace(presets.PRESETS[name], **changes)
    found = decisions(*votes, logprobs=logprobs)
    whole = Context(method, "choice", 0, [WORKED], **(context or {}))
    return through_gate(name, found, [decision.question for decision in found], whole)


def kept(*arguments, **options):
    """By question, the answers of its first bundle."""
    lessons = labels(*arguments, **options).gated.lessons
    return {b[0].example.id: "".join(k.example.answer for k in b) for b, *_ in lessons}


SURE, ONE_OFF, SPLIT, TIED = "AAAAAAAA", "AAAAAAAB", "AAAAABBC", "AAAABBBB"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("semicot", {0: "A"}),
        ("lmsi", {0: "A", 1: "A", 2: "A", 3: "A"}),
        ("pseudo_label", {0: "A"}),
        ("fixmatch", {0: "A"}),
        ("uda", {0: "A", 1: "A"}),
        ("swift", {0: "A", 1: "A", 2: "A"}),  # sharpened, 5-2-1 is 25/30
        ("scpo", {1: "AB", 2: "AC"}),
        ("ttrl", {1: "AB", 2: "AB"}),
        ("empo", {1: "AB", 2: "AB"}),
        ("ups", {0: "A", 1: "AB", 2: "AC"}),
        ("graph_consistency", {0: "AA", 1: "AAB", 2: "AAB"}),
    ],
)
def test_what_each_gate_keeps(name, expected):
    assert kept(name, SURE, ONE_OFF, SPLIT, TIED) == expected


def test_without_its_temperature_swift_uses_nothing_and_says_what_to_change(capsys):
    assert kept("swift", SPLIT, confidence_temperature=1) == {}
    assert "0 of 1 unlabeled questions (0.0%). Lower train.threshold" in capsys.readouterr().err


def test_scpo_weighs_a_pair_by_its_vote_margin():
    chosen, rejected = labels("scpo", SPLIT).gated.lessons[0][0]
    assert (chosen.weight, chosen.value, rejected.weight, rejected.value) == (0.5, 1, 0.5, -1)


@pytest.mark.parametrize(("name", "rewards"), [("ttrl", [1, 0, 0]), ("empo", [5, 2, 1])])
def test_advantages_are_normalized_within_the_group(name, rewards):
    every = np.repeat(rewards, [5, 2, 1])
    lesson = labels(name, SPLIT).gated.lessons[0]
    values = {k.example.answer: k.value for bundle in lesson for k in bundle}
    assert [values[a] for a in "ABC"] == pytest.approx((rewards - every.mean()) / every.std())
    assert [k.weight for k in lesson[0]] == [2 * 5 / 8, 2 * 3 / 8]


def test_flexmatch_asks_less_of_a_class_that_lags():
    votes = [SURE] * 4 + [ONE_OFF, "BBBBBBBB", "BBBBBAAC"]
    found = labels("flexmatch", *votes).gated
    assert found.statistics["thresholds"] == pytest.approx({"A": 0.95, "B": 0.95 * 0.25 / 1.75})
    assert list(kept("flexmatch", *votes)) == [0, 1, 2, 3, 5, 6]


def test_debiaspl_discounts_the_usual_class_by_a_running_prior():
    votes = [SURE] * 30 + ["AAAAAABB", "BBBBBBAA"]
    assert {n: a for n, a in kept("debiaspl", *votes).items() if n >= 30} == {31: "B"}
    now = labels("debiaspl", *votes).gated.statistics["prior"]
    before = {"statistics": {"prior": {"A": 0.1, "B": 0.8, "C": 0.1}}}
    later = labels("debiaspl", *votes, context=before).gated
    assert later.statistics["prior"]["B"] == pytest.approx((0.8 + now["B"]) / 2)
    assert later.margins["B"] == pytest.approx(0.4 * math.log(3 * later.statistics["prior"]["B"]))


def test_ups_keeps_only_the_negative_where_the_winners_are_unevenly_sure():
    assert kept("ups", ONE_OFF, logprobs=[0, -1] * 4) == {0: "B"}


def test_in_ms2mps_each_task_learns_from_the_other():
    found = labels("ms2mps", ONE_OFF, context={"direct": decisions("B")}).gated
    chain, bare = found.lessons[0][0]
    assert (chain.example.answer, chain.direct) == ("B", False)
    assert (bare.example.chain, bare.direct) == ("The answer is (A).", True)
    assert [each.direct for each in found.labeled] == [True]


def test_the_random_control_has_the_gated_size_but_not_its_questions():
    assert len(found := kept("random", *[SURE] * 5, *[SPLIT] * 45)) == 5 < max(found)


def test_only_the_gold_control_is_shown_gold():
    assert kept("gold", "BBBA") == {0: "A"}
    assert kept("semicot", "BBBA", gate=f"{__name__}:cheat") == {}
    assert labels("lmsi", "BBBA", SURE).figures["precision"] == 0.5


def cheat(found, context):
    return parts(presets.PRESETS["gold"]).gate(found, context)


def test_a_strong_view_varies_the_prompt_and_keeps_the_question():
    question = Question(0, "Mr. Li has two hats. Which is red?", CHOICES)
    seen = [augmentations.strong(question, [WORKED], random.Random(seed)) for seed in range(40)]
    assert len({(asked.text, len(shown)) for asked, shown in seen}) > 6
    for asked, shown in seen:
        assert asked != question or shown == [WORKED]
        assert "Mr. Li has two hats." in asked.text
        assert asked.choices == CHOICES or "(A) red\n(B) green\n(C) blue" in asked.text


def test_schedules():
    done = (0.1, 0.4, 0.9)
    assert [*map(schedules.ramp, done)] == [0.25, 1, 1]
    assert [*map(schedules.stages, done)] == [0, 1, 0]


@pytest.mark.parametrize("steps", [3, 100, 200])
def test_swifts_stages_are_its_rounds(steps):
    train = Train(method="swift", steps=steps)
    active = [step for step in range(steps) if factor(presets.method("swift", train), train, step)]
    assert active == list(range(steps // 3, 2 * steps // 3))


def test_retrieves_the_nearest_open_examples_but_no_question_of_the_job(tmp_path):
    own, others = generate(3, 1, "own"), drills(20, 1, 0)
    near = dataclasses.replace(own[0], text=own[0].text + " Think well.")
    lines = [
        {"question": q.text, "answer": q.answer, "chain": q.chain} for q in (*others, near, *own)
    ]
    data = Data(open=str(write(tmp_path / "open.jsonl", lines)))

    assert [q.text for q in retrieve(data, own, {*map(normalized, own)}, 1)] == [near.text]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"loss": "crossentropy"}, "or cross_entropy or"),
        ({"view": "nowhere:view"}, "No module named 'nowhere'"),
        ({"gate": "preference"}, "needs train.loss"),
        ({"loss": "policy_gradient"}, "needs train.gate"),
    ],
)
def test_parts_that_do_not_exist_or_fit_are_refused(changes, message):
    with pytest.raises(UserError, match=message):
        parts(presets.method("semicot", Train(**changes)))


def test_a_control_keeps_its_own_parts():
    train = Train(method="cps", loss="sharpened", pseudo_share=0.5)
    gold = presets.method("gold", train)
    assert gold == dataclasses.replace(presets.PRESETS["gold"], rounds=4, pseudo_share=0.5)


@pytest.mark.parametrize("name", [name for name in presets.PRESETS if name != "supervised"])
def test_unlabeled_questions_give_a_gradient(name, tiny_llama):
    method, settings = (
        presets.PRESETS[name],
        load_settings("custom", {"data.answer_type": "choice"}),
    )
    mixer = Mixer(settings, open_model(str(tiny_llama[0])), method, [WORKED])
    mixture = mixer.mixture(labels(name, SURE, ONE_OFF), (), "")
    assert (mixture.margins is not None and np.count_nonzero(mixture.margins)) == 3 * (
        name == "debiaspl"
    )
    drawn = [each for each in mixture.batch(0, 2, 0.5, 1.0, (0,)) if each.unlabeled]
    batch, loss = jax.tree.map(lambda x: x[0], pack(drawn, 1, 256)[0]), parts(method).loss
    student, other = (
        sketch.weights(seed, 384) | {OWN: loss.init and loss.init(jax.random.key(0), sketch.WIDTH)}
        for seed in (0, 1)
    )

    def value(trained, batch):
        extras = {"ema": other, "peer": other, "anchor": student}
        model = sketch.Sketch(), settings.train, method, {}, trained, extras
        return loss.value(Passes(*model, batch, jax.random.key(0)))

    assert 0 < abs(jax.jit(jax.grad(value))(student, batch)["table"]).sum() < np.inf
