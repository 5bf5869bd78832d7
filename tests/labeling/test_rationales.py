"""The chains that a scripted teacher writes for labeled questions, unaided or given the answer."""

import dataclasses
import re

import pytest

from semicot_jax.answers import Task
from semicot_jax.answers.resolve import named, resolve
from semicot_jax.config import load_settings
from semicot_jax.generation.generator import Generator
from semicot_jax.generation.local import LocalBackend
from semicot_jax.labeling.rationales import to_show, worked_examples
from semicot_jax.labeling.written import Source, answer_alone, source_of, to_learn
from semicot_jax.records import Chain, Question, Sampled
from semicot_jax.runtime.omissions import collecting

NUMBER: dict[str, str] = {}
LABEL = {
    "data.answer_type": "label",
    "task.labels": "billing,bug_report,account_access",
    "task.answer_format": "LABEL: {answer}",
}
JSON = LABEL | {"task.answer_format": '{"reason": "...", "label": "{answer}"}'}
EGGS = Question(1, "Jo sells 9 eggs at $2 each. What does she earn?", answer="18")
LOCKED = Question(1, "My password hint is gone.", answer="account_access")
PLANET = Question(1, "Which is a planet?", ("Moon", "Mars", "Sun"), answer="B")


def scripted(reply, fields, task=None):
    """`reply` gets the plain prompt, and returns chains or their texts, the likeliest first."""

    class PlainText(LocalBackend):
        chat = False

    def chain(each, place):
        each = Chain(each, "stop") if isinstance(each, str) else each
        return dataclasses.replace(each, logprobs=(-place,))

    class Scripted(Generator):
        def generate(self, name, questions, **_):
            for question in questions:
                found = reply(self.prompt(question.without_gold()))
                yield Sampled(question, tuple(map(chain, found, range(len(found))))[::-1])

    settings = load_settings("custom", fields)
    with named(task or settings.data.answer_type) as name:
        return Scripted(settings, resolve(name, settings.task), PlainText(settings, ""))


def hint_in(prompt):
    found = re.search(r"correct answer is (\S+)\.", prompt.rpartition("Q: ")[2])
    return found and found[1]


def given_the_answer(question, fields, *chains):
    teacher = scripted(lambda prompt: chains if hint_in(prompt) else ["I cannot say."], fields)
    (example,) = worked_examples(teacher, [question])
    assert (example.text, example.choices) == (question.text, question.choices)
    return example


@pytest.mark.parametrize(
    ("question", "fields", "chain"),
    [
        (EGGS, NUMBER, "9 * 2 = 18. The answer is 18."),
        (EGGS, NUMBER, "She has 9 eggs. 9 * 2 = 18, so she earns $18.\nThe answer is 18."),
        (EGGS, NUMBER, "<think>She gets 9 * 2 = 18 dollars.</think>The answer is 18."),
        (LOCKED, LABEL, "The user cannot log in.\nLABEL: account_access"),
        (LOCKED, LABEL, "A password hint helps with logging in.\nLABEL: account_access"),
        (LOCKED, LABEL, "It is about logging in, so it is account access.\nLABEL: account_access"),
        (LOCKED, JSON, '{"reason": "The user cannot log in.", "label": "account_access"}'),
        (LOCKED, {"data.answer_type": "text"}, "It needs a login. The answer is account_access."),
        (PLANET, {"data.answer_type": "choice"}, "Only Mars orbits the Sun. The answer is (B)."),
    ],
)
def test_a_chain_that_stands_without_the_hint_is_used(question, fields, chain):
    example = given_the_answer(question, fields, chain)
    assert (example.chain, source_of(example)) == (chain, Source.RATIONALIZED)


@pytest.mark.parametrize(
    ("question", "fields", "chain"),
    [
        (EGGS, NUMBER, "Since you told me, 9 * 2 = 18. The answer is 18."),
        (EGGS, NUMBER, "9 * 2 = 18, which matches the given answer. The answer is 18."),
        (EGGS, NUMBER, "As the hint says, 9 * 2 = 18. The answer is 18."),
        (EGGS, NUMBER, "We know that the answer is 18, and 9 * 2 = 18. The answer is 18."),
        (EGGS, NUMBER, "9 + 2 = 11. The answer is 18."),
        (EGGS, NUMBER, "9 + 2 = 11, so the answer is 18."),
        (EGGS, NUMBER, "9 + 2 = 11. So she earns $18. The answer is 18. I hope that helps!"),
        (EGGS, NUMBER, "9 + 2 = 18. The answer is 18."),
        (EGGS, NUMBER, "Let us think about the eggs. The answer is 18."),
        (EGGS, NUMBER, Chain("9 * 2 = 18. The answer is 18. To check", "length")),
        (EGGS, NUMBER, "By the hints, 9 * 2 = 18. The answer is 18."),
        (EGGS, NUMBER, "The correct answer is 18. Indeed 9 * 2 = 18. The answer is 18."),
        (LOCKED, LABEL, "LABEL: account_access"),
        (LOCKED, LABEL, "The ticket is about billing.\nLABEL: account_access"),
        (LOCKED, LABEL, "It is broken.\nLABEL: bug_report\nLABEL: account_access"),
        (LOCKED, LABEL, "The user cannot log in.\nLABEL: billing"),
        (LOCKED, JSON, '{"reason": "This is a bug report.", "label": "account_access"}'),
        (PLANET, {"data.answer_type": "choice"}, "So it must be (A) Moon. The answer is (B)."),
    ],
)
def test_any_other_leaves_the_answer_alone(question, fields, chain):
    example = given_the_answer(question, fields, chain)
    assert source_of(example) == Source.ANSWER_ALONE
    assert example.chain in (
        "The answer is 18.",
        "The answer is (B).",
        "LABEL: account_access",
        '{"reason": "", "label": "account_access"}',
    )


def test_a_less_likely_chain_or_a_reply_without_its_thought_replaces_one_that_leaks():
    good, leak = "9 * 2 = 18. The answer is 18.", "The hint says so."
    assert given_the_answer(EGGS, NUMBER, f"{leak} {good}", good).chain == good
    assert given_the_answer(EGGS, NUMBER, f"<think>{leak}</think>\n{good}").chain == good


@pytest.mark.parametrize(
    ("question", "fields", "text", "reply", "expected"),
    [
        (LOCKED, LABEL, "No login.", " account_access", "No login.\nLABEL: account_access"),
        (
            LOCKED,
            JSON,
            "No login.",
            'account_access"',
            '{"reason": "No login.", "label": "account_access"}',
        ),
        (
            EGGS,
            NUMBER,
            "The first answer is 9. Doubled, it is more",
            " 18",
            "The first answer is 9. Doubled, it is more\nThe answer is 18.",
        ),
    ],
)
def test_a_chain_that_was_followed_up_ends_in_the_format(question, fields, text, reply, expected):
    def followed_up(_):
        return [Chain(text + teacher.task.cue + reply, "stop", followed_up=True)]

    teacher = scripted(followed_up, fields)
    assert [example.chain for example in worked_examples(teacher, [question])] == [expected]


WRONG_STEP, SOUND = "9 + 2 = 18. The answer is 18.", "9 * 2 = 18. The answer is 18."


@pytest.mark.parametrize(
    ("fields", "chosen"),
    [
        ({}, SOUND),
        ({"gate.audit": "off"}, SOUND),
        ({"demonstrations.rationalize": False}, WRONG_STEP),
    ],
)
def test_only_a_stored_workdir_takes_a_chain_with_a_wrong_step(fields, chosen):
    teacher = scripted(lambda _: [WRONG_STEP, SOUND], fields)
    assert worked_examples(teacher, [EGGS])[0].chain == chosen


@pytest.mark.parametrize("rationalize", [True, False])
def test_every_row_is_accounted_for(rationalize, capsys):
    def reply(prompt):
        asked = prompt.rpartition("Q: ")[2]
        solves = "easy" in asked or ("hard" in asked and hint_in(prompt))
        return [SOUND if solves else "The answer is 7."]

    kinds = ["own", "easy", "easy", "hard", "hard", "hard", "hopeless"]
    labeled = [
        Question(n, f"The {kind} one?", answer="18", chain=SOUND if kind == "own" else None)
        for n, kind in enumerate(kinds)
    ]
    teacher = scripted(reply, {"demonstrations.rationalize": rationalize})
    with collecting() as left_out:
        examples = worked_examples(teacher, labeled)
    shown = to_show(teacher.settings, teacher.task, labeled, examples)
    counts = re.findall(r"\d+", capsys.readouterr().err.splitlines()[0])
    assert counts == list("71231" if rationalize else "71200")
    assert (len(examples), len(shown)) == ((7, 6) if rationalize else (3, 3))
    (sentence,) = left_out
    assert ("1 of the 7" if rationalize else "4 of the 7") in sentence


def test_the_writer_sees_every_class_although_only_one_has_chains():
    def reply(prompt):
        """It knows a class only from an example or a hint."""
        label = prompt.rpartition("Q: About ")[2].split()[0]
        is_known = f"LABEL: {label}" in prompt or hint_in(prompt)
        answer = label if is_known else "billing"
        return [f"The subject is {answer}.\nLABEL: {answer}"]

    labels = ["billing"] * 10 + ["bug_report", "account_access"] * 3
    labeled = [
        Question(n, f"About {label} ?", answer=label, chain="It is money." if n < 10 else None)
        for n, label in enumerate(labels)
    ]
    sources = [*map(source_of, worked_examples(scripted(reply, LABEL), labeled))]
    assert sources[10:] == [Source.RATIONALIZED] * 2 + [Source.TEACHER] * 4


@pytest.mark.parametrize("rationalize", [True, False])
def test_a_users_verifier_vetoes_and_an_error_of_their_reader_costs_one_chain(rationalize):
    def read_answer(text):
        return str(int(text.split()[-1].rstrip(".")))

    task = Task(read_answer=read_answer, verify=lambda text: "guess" not in text)
    chains = ["I guess that the answer is 18.", "It is eighteen.", SOUND]
    teacher = scripted(lambda _: chains, {"demonstrations.rationalize": rationalize}, task)
    with collecting() as left_out:
        assert worked_examples(teacher, [EGGS])[0].chain == SOUND
    assert re.search("Left out 1 of .* read_answer, question 1: ValueError", left_out[0])


def test_only_a_label_is_learned_alone_under_the_usual_prompt():
    number, label = (scripted(None, fields).task for fields in (NUMBER, LABEL))
    assert to_learn(answer_alone(EGGS, number), number).answer_only
    assert not to_learn(dataclasses.replace(EGGS, chain="The answer is 18."), number).answer_only
    assert not to_learn(answer_alone(LOCKED, label), label).answer_only


def test_reasoning_that_belongs_to_another_label_is_not_used():
    """The chains are modelled on those of SmolLM2-360M, which copies what it has seen."""
    shown = Question(0, "I paid twice.", answer="billing", chain="It is about money.")
    copied, good = "It is about money.\nLABEL: account_access", "No login.\nLABEL: account_access"

    def reply(prompt):
        if hint_in(prompt):
            return ["Something is wrong.\nLABEL: account_access", copied, good]
        return ["Something is wrong.\nLABEL: bug_report", copied]

    _, example = worked_examples(scripted(reply, LABEL), [shown, LOCKED])
    assert (example.chain, source_of(example)) == (good, Source.RATIONALIZED)


@pytest.mark.parametrize("finish_reason", ["stop", "length"])
def test_the_length_limit_is_named_if_it_cost_the_reasoning(finish_reason):
    with collecting() as left_out:
        worked_examples(scripted(lambda _: [Chain("I cannot", finish_reason)], NUMBER), [EGGS])
    assert ("sampling.max_new_tokens" in left_out[0]) == (finish_reason == "length")
