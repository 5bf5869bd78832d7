"""What sets each method's filter, augmentation and schedule apart."""

import dataclasses
import math
import random

import jax
import numpy as np
import pytest

from semicot_jax import presets
from semicot_jax.answers import TASKS
from semicot_jax.config import load_settings
from semicot_jax.consensus.decision import decide
from semicot_jax.data.drills import drills
from semicot_jax.data.generated import generate
from semicot_jax.data.retrieval import retrieve
from semicot_jax.data.splits import normalized
from semicot_jax.errors import UserError
from semicot_jax.generation.generator import load_teacher
from semicot_jax.methods import Context, Filter, PseudoLabels, augmentations, filters, schedules
from semicot_jax.methods.method import Method
from semicot_jax.records import Chain, Question, Sampled
from semicot_jax.settings import Data, Gate, Train
from semicot_jax.student.dataset import Encoder
from semicot_jax.student.rounds import apply_filter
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
    return list(decide(pool, TASKS["choice"], Gate()))


def method_of(name, **changes):
    """A control cannot be `train.method`, and takes no changes."""
    train = Train(method=name, **changes) if name in presets.METHODS else Train()
    return Method.resolve(name, train)


def labels(name, *votes, context=None, logprobs=None, **changes):
    method, found = method_of(name, **changes), decisions(*votes, logprobs=logprobs)
    context = {"second_answer": lambda question: "A"} | (context or {})
    whole = Context(method.config, TASKS["choice"], 0, [WORKED], **context)
    return apply_filter(method, found, [decision.question for decision in found], whole, "here")


def kept(*arguments, **options):
    """By question, the answers of its first group."""
    groups = labels(*arguments, **options).groups
    return {g[0].question.id: "".join(k.question.answer for k in g) for g, *_ in groups}


SURE, ONE_OFF, SPLIT, TIED = "AAAAAAAA", "AAAAAAAB", "AAAAABBC", "AAAABBBB"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("semicot", {0: "A", 1: "A"}),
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
        ("tri_training", {0: "A", 1: "A", 2: "A"}),  # a class needs more than half of the votes
    ],
)
def test_what_each_filter_keeps(name, expected):
    assert kept(name, SURE, ONE_OFF, SPLIT, TIED) == expected


def test_without_its_temperature_swift_uses_nothing_and_says_what_to_change(capsys):
    assert kept("swift", SPLIT, confidence_temperature=1) == {}
    assert "0 of 1 unlabeled questions (0.0%). Lower train.threshold" in capsys.readouterr().err


def test_scpo_weighs_a_pair_by_its_vote_margin():
    chosen, rejected = labels("scpo", SPLIT).groups[0][0]
    assert (chosen.weight, chosen.value, rejected.weight, rejected.value) == (0.5, 1, 0.5, -1)


@pytest.mark.parametrize(("name", "rewards"), [("ttrl", [1, 0, 0]), ("empo", [5, 2, 1])])
def test_advantages_are_normalized_within_the_group(name, rewards):
    every = np.repeat(rewards, [5, 2, 1])
    groups = labels(name, SPLIT).groups[0]
    values = {k.question.answer: k.value for group in groups for k in group}
    assert [values[a] for a in "ABC"] == pytest.approx((rewards - every.mean()) / every.std())
    assert [k.weight for k in groups[0]] == [2 * 5 / 8, 2 * 3 / 8]


def test_flexmatch_asks_less_of_a_class_that_lags():
    votes = [SURE] * 4 + [ONE_OFF, "BBBBBBBB", "BBBBBAAC"]
    found = labels("flexmatch", *votes)
    assert found.statistics["thresholds"] == pytest.approx({"A": 0.95, "B": 0.95 * 0.25 / 1.75})
    assert list(kept("flexmatch", *votes)) == [0, 1, 2, 3, 5, 6]


def test_debiaspl_discounts_the_usual_class_by_a_running_prior():
    votes = [SURE] * 30 + ["AAAAAABB", "BBBBBBAA"]
    assert {n: a for n, a in kept("debiaspl", *votes).items() if n >= 30} == {31: "B"}
    now = labels("debiaspl", *votes).statistics["prior"]
    before = {"statistics": {"prior": {"A": 0.1, "B": 0.8, "C": 0.1}}}
    later = labels("debiaspl", *votes, context=before)
    assert later.statistics["prior"]["B"] == pytest.approx((0.8 + now["B"]) / 2)
    assert later.margins["B"] == pytest.approx(0.4 * math.log(3 * later.statistics["prior"]["B"]))


def test_ups_keeps_only_the_negative_where_the_winners_are_unevenly_sure():
    assert kept("ups", ONE_OFF, logprobs=[0, -1] * 4) == {0: "B"}


def test_in_ms2mps_each_task_learns_from_the_other():
    found = labels("ms2mps", ONE_OFF, context={"direct": decisions("B")})
    chain, bare = found.groups[0][0]
    assert (chain.question.answer, chain.answer_only) == ("B", False)
    assert (bare.question.chain, bare.answer_only) == ("The answer is (A).", True)
    assert [each.answer_only for each in found.labeled] == [True]


def test_the_random_control_has_the_gated_size_but_not_its_questions():
    assert len(found := kept("random", *[SURE] * 5, *[SPLIT] * 45)) == 5 < max(found)


def test_only_the_gold_control_is_shown_gold():
    assert kept("gold", "BBBA") == {0: "A"}
    assert kept("semicot", "BBBA", gate=f"{__name__}:cheat") == {}
    assert labels("lmsi", "BBBA", SURE).metrics["precision"] == 0.5


def cheat(found, context):
    return filters.gold.select(found, context)


DEMANDING = Filter(cheat, needs_gold=True)
NEGATIVE = Filter(cheat, gives="negatives")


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
    active = [*filter(method_of("swift", steps=steps).unlabeled_factor, range(steps))]
    assert active == list(range(steps // 3, 2 * steps // 3))


def test_retrieves_the_nearest_open_examples_but_no_question_of_the_job(tmp_path):
    own, others = generate(3, 1, "own"), drills(20, 1, 0)
    near = dataclasses.replace(own[0], text=own[0].text + " Think well.")
    lines = [
        {"question": q.text, "answer": q.answer, "chain": q.chain} for q in (*others, near, *own)
    ]
    data = Data(open=str(write(tmp_path / "open.jsonl", lines)))

    (found,) = retrieve(data, TASKS["number"], own, {*map(normalized, own)}, 1)
    assert found.text == near.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gate": f"{__name__}:DEMANDING"}, "would train the exported student on gold"),
        ({"gate": f"{__name__}:NEGATIVE"}, "needs train.loss unlikelihood."),
        ({"view": "nowhere:view"}, "No module named 'nowhere'"),
        ({"gate": "preference"}, "needs train.loss policy_gradient or preference or unlikelihood."),
        (
            {"loss": "policy_gradient"},
            "needs train.gate majority_reward or preference or share_reward.",
        ),
    ],
)
def test_parts_that_do_not_exist_or_fit_are_refused(changes, message):
    with pytest.raises(UserError, match=message):
        method_of("semicot", **changes)


@pytest.mark.parametrize(
    ("part", "names"), [("view", presets.AUGMENTATIONS), ("schedule", presets.SCHEDULES)]
)
def test_every_listed_part_exists(part, names):
    methods = [method_of("semicot", **{part: name}) for name in names]
    assert [(m.augment if part == "view" else m.schedule).__name__ for m in methods] == [*names]


def test_every_listed_filter_and_loss_is_part_of_a_method():
    assert {each.gate for each in presets.PRESETS.values()} == set(presets.FILTERS)
    assert {each.loss for each in presets.PRESETS.values()} == set(presets.LOSSES)


def test_a_control_keeps_its_own_parts():
    train = Train(method="cps", loss="sharpened", pseudo_share=0.5)
    gold = train.method_config("gold")
    assert gold == dataclasses.replace(presets.PRESETS["gold"], rounds=4, pseudo_share=0.5)


@pytest.mark.parametrize("name", [name for name in presets.PRESETS if name != "supervised"])
def test_unlabeled_questions_give_a_gradient(name, tiny_llama):
    method, settings = method_of(name), load_settings("custom", {"model.name": tiny_llama[0]})
    encoder = Encoder(load_teacher(settings, TASKS["choice"], None), method, [WORKED])
    mixture = encoder.mixture(labels(name, SURE, ONE_OFF), (), "")
    assert (mixture.margins is not None and np.count_nonzero(mixture.margins)) == 3 * (
        name == "debiaspl"
    )
    drawn = [each for each in mixture.batch(0, 2, 0.5, 1.0, (0,)) if each.unlabeled]
    batch, loss = jax.tree.map(lambda x: x[0], pack(drawn, [(1, 256)])[0][0]), method.loss
    student, other = (
        sketch.weights(seed, 384) | {OWN: loss.init and loss.init(jax.random.key(0), sketch.WIDTH)}
        for seed in (0, 1)
    )

    def value(trained, batch):
        extras = {"ema": other, "peer": other, "anchor": student}
        model = sketch.Sketch(), settings.train, method.config, {}, trained, extras
        return loss.value(Passes(*model, batch, jax.random.key(0)))

    assert 0 < abs(jax.jit(jax.grad(value))(student, batch)["table"]).sum() < np.inf


def judged(texts, gate=None, logprobs=(), task="text", cut=(), gold="car"):
    """Decides one question, with a judge to whom "auto" means "car"."""

    def judge(voted):
        ((sampled, votes),) = voted
        ids = dict(zip(votes.answers, votes.clusters, strict=True))
        same = {ids["auto"]: ids["car"]} if "auto" in ids else {}
        return [(sampled, votes._replace(clusters=[same.get(c, c) for c in votes.clusters]))]

    chains = [
        Chain(f"Way {'abcdefgh'[n]}. {text}", "length" if n in cut else "stop", logprobs[n : n + 1])
        for n, text in enumerate(texts)
    ]
    pool = [Sampled(Question(0, "Which?", answer=gold), tuple(chains))]
    return next(decide(pool, TASKS[task], gate or Gate(), judge))


def saying(answers):
    return [f"The answer is {answer}." for answer in answers.split()]


def groups_of(name, decision, direct=None, **changes):
    method = method_of(name, **changes)
    context = Context(method.config, decision.task, direct=direct and [direct])
    (groups,) = apply_filter(method, [decision], [decision.question], context, "").groups
    return groups


def ways(groups, place=0):
    return "".join(sorted({group[place].question.chain[4] for group in groups}))


OF_THE_WINNER = ["semicot", "lmsi", "ungated", "random", "gold", "cps", "fixmatch", "flexmatch"]
OF_THE_WINNER += ["scpo", "ttrl", "empo", "ups", "ms2mps"]


@pytest.mark.parametrize("name", OF_THE_WINNER)
def test_every_filter_and_control_votes_with_the_gates_clusters_and_weights(name):
    merged = judged(saying("bus bus bus car car auto auto"), Gate(max_entropy=1))
    assert ways(groups_of(name, merged, threshold=0.55)) == "defg"
    sure = (-3, -3, -3, 0, 0)
    weighted = judged(saying("bus bus bus car car"), Gate(max_entropy=1, signal="likelihood"), sure)
    assert ways(groups_of(name, weighted, threshold=0.9)) == "de"


@pytest.mark.parametrize("audit", ["after_vote", "before_vote"])
def test_a_chain_with_a_wrong_step_votes_for_the_ungated_control_but_is_not_gold(audit):
    texts = ["So 2 + 2 = 5. The answer is car.", *saying("bus bus bus car car auto")]
    decision = judged(texts, Gate(audit=audit))
    assert decision.sound[0] is False
    assert ways(groups_of("ungated", decision)) == "aefg"
    assert ways(groups_of("gold", decision)) == "efg"


@pytest.mark.parametrize(
    ("second", "threshold", "expected"),
    [("bus", 0.1, "abc"), ("auto", 0.1, "de"), ("van", 0.1, "f"), ("van", 0.2, ""), (None, 0, "")],
)
def test_tri_training_keeps_the_chains_of_the_second_answer(second, threshold, expected):
    decision = judged(saying("bus bus bus car auto van"))
    config = method_of("tri_training", threshold=threshold).config
    context = Context(config, decision.task, second_answer=lambda question: second)
    [groups] = filters.agreed.select([decision], context).groups
    assert ways(groups) == expected


def test_no_control_takes_two_units_for_one_answer():
    texts = [f"The answer is {each}." for each in ("5 N", "5 kN", "5000 N")]
    decision = judged(texts, task="number", gold="5 kN")
    assert ways(groups_of("gold", decision)) == ways(groups_of("ungated", decision)) == "bc"


def test_ms2mps_compares_the_direct_answer_as_the_task_does():
    def boxed(*answers):
        return judged([rf"\boxed{{{answer}}}" for answer in answers], task="math", gold="1")

    groups = groups_of("ms2mps", boxed("x+1", "2", "x+1"), direct=boxed("1+x"))
    assert ways(groups) == "ac"


@pytest.mark.parametrize("name", ["ttrl", "empo"])
def test_a_cut_chain_is_penalized_for_the_tokens_that_it_wrote_and_no_other(name, tiny_llama):
    decision = judged([*saying("car car car"), "First we"], cut=[3])
    groups = groups_of(name, decision)
    assert (ways(groups), ways(groups, 1)) == ("abc", "d")
    assert [k.value for k in groups[0]] == pytest.approx([3**-0.5, -(3**0.5)])
    settings = load_settings("custom", {"model.name": tiny_llama[0]})
    base = load_teacher(settings, TASKS["text"], None)
    mixture = Encoder(base, method_of(name), []).mixture(
        PseudoLabels([groups], pool_size=1), (), ""
    )
    [(batch, _)] = pack(mixture.batch(0, 2, 1, 1.0, (0,)), [(1, 256)])
    rewarded, penalized = (
        base.backend.model.tokenizer.decode(batch.targets[sign * batch.notes.values > 0], True)
        for sign in (1, -1)
    )
    assert (rewarded, penalized) == ("Way a. The answer is car.<|im_end|>", "Way d. First we")


def test_a_chain_that_was_cut_before_its_first_word_is_left_out():
    decision = judged(saying("car car car"))
    decision = dataclasses.replace(
        decision, chains=(*decision.chains[:2], Chain("", "length")), clusters=[0, 0, -1]
    )
    assert [len(group) for group in groups_of("ttrl", decision)] == [1, 1]
