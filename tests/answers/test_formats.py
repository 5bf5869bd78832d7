"""`task.answer_format` as the reader's first rule, the follow-up's cue and an example's ending."""

import functools
import json
import pickle
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from semicot_jax.answers import Task
from semicot_jax.answers.guard import noting
from semicot_jax.answers.resolve import named, resolve
from semicot_jax.errors import UserError
from semicot_jax.records import Chain, Question
from semicot_jax.settings import TaskFields
from tests.answers.test_labels import REPLIES
from tests.outputs import rows
from tests.selecting import select

QUESTION = Question(1, "Which is it?")
LABELS = ("billing", "bug_report", "Misc. issues", 'say "hi"')
LINE, TAGS, BOX = "LABEL: {answer}", "<out>{answer}</out>", r"\boxed{{answer}}"
FIELD, OBJECT = '{"label": "{answer}"}', '{"reasoning": "...", "answer": {answer}}'
# Each format, with the worked example that it makes of the reasoning "Why." and the answer 5.
EXAMPLES = {
    LINE: "Why.\nLABEL: 5",
    TAGS: "Why.\n<out>5</out>",
    BOX: "Why.\n\\boxed{5}",
    FIELD: 'Why.\n{"label": "5"}',
    OBJECT: '{"reasoning": "Why.", "answer": 5}',
    "<answer>{answer}</answer>": "Why.\n<answer>5</answer>",
    "#### {answer}": "Why.\n#### 5",
    "[[{answer}]]": "Why.\n[[5]]",
    "结果：{answer}": "Why.\n结果：5",
    "Total (in $): {answer} dollars": "Why.\nTotal (in $): 5 dollars",
    "---\nResult:\n{answer}": "Why.\n---\nResult:\n5",
    "```\n{answer}\n```": "Why.\n```\n5\n```",
    r"REASON: <why>\nLABEL: {answer}": "REASON: Why.\nLABEL: 5",
    "<think>steps</think><out>{answer}</out>": "<think>Why.</think><out>5</out>",
    '```json\n{"a": {"b": {answer}}, "why": "..."}\n```': (
        '```json\n{"a": {"b": 5}, "why": "Why."}\n```'
    ),
    '{{"label": "{answer}"}}': 'Why.\n{"label": "5"}',  # written for str.format
    r"\boxed{{{answer}}}": "Why.\n\\boxed{5}",
    "LABEL: {{answer}}": "Why.\nLABEL: 5",  # written for Jinja
}


@functools.cache
def task(answer_format, answer_type="label"):
    labels = LABELS if answer_type == "label" else ()
    return resolve(answer_type, TaskFields(answer_format=answer_format, labels=labels))


@pytest.mark.parametrize(("answer_format", "example"), EXAMPLES.items())
def test_one_format_ends_examples_and_follow_ups_and_is_read_back(answer_format, example):
    number = pickle.loads(pickle.dumps(task(answer_format, "number")))
    for rationale in ("Why.", "Why. The answer is 5.", example, example.replace("5", "6")):
        assert number.end_with_answer(rationale, "5") == example
    assert number.read_answer(Chain(example, "stop"), QUESTION) == "5"
    assert not number.needs_follow_up(example, QUESTION)
    assert number.own_part(example, QUESTION) == example

    assert number.needs_follow_up("So 2 + 4 = 6.", QUESTION)
    followed_up = "Why." + number.cue + " " * example.count(" 5") + "5"
    assert number.read_answer(Chain(followed_up, "stop", followed_up=True), QUESTION) == "5"
    assert number.own_part(followed_up, QUESTION) == example
    assert number.read_answer(Chain(followed_up, "length"), QUESTION) is None


@pytest.mark.parametrize(
    ("answer_format", "answer_type", "text", "expected"),
    [
        (LINE, "label", "**label** : Bug Report", "bug_report"),
        (LINE, "label", "**LABEL: billing**", "billing"),
        (LINE, "label", "### Label:\n`billing`", "billing"),
        (LINE, "label", "LABEL: Misc. issues", "Misc. issues"),
        (LINE, "label", "LABEL: billing. It is about money.", "billing"),
        (LINE, "label", "LABEL: bug_report\nHmm.\nLABEL: billing", "billing"),
        (LINE, "label", "LABEL: billing\nQuestion: Next?\nLABEL: bug_report", "billing"),
        (LINE, "label", "LABEL: billing\nI chose this label: money is at stake.", "billing"),
        (LINE, "label", "LABEL: billing\nNo, wait. The answer is bug_report.", "bug_report"),
        (LINE, "label", "The answer is billing.\nLABEL: refund", None),
        (LINE, "label", "The answer is billing.", "billing"),
        (LINE, "label", "<think>LABEL: billing</think>No idea.", None),
        (LINE, "label", "LABEL: billing</think>LABEL: bug_report", "bug_report"),
        (LINE, "text", "LABEL: Paris\nThe answer is Rome.", "paris"),
        (LINE, "text", "LABEL: Paris. It is the capital.", "paris"),
        (LINE, "text", "LABEL: Paris\nSUBLABEL: city", "paris"),
        (LINE, "text", "LABEL: YOUR_ANSWER", None),
        (LINE, "text", "LABEL: {answer}", None),
        (LINE, "text", "LABEL: Paris\nLABEL: <answer>", "paris"),
        (LINE, "number", "LABEL: $1,200.50", "1200.5"),
        (LINE, "number", "3 + 1 = 4\nLABEL: 4 or 9", None),
        (LINE, "yes_no", "LABEL: No", "no"),
        ("<answer>{answer}</answer>", "text", "<answer>YOUR_ANSWER</answer>", None),
        (TAGS, "text", "<OUT>\nNew York\n</OUT> Bye.", "new york"),
        ("#### {answer}", "number", "#### Step 1\n3 + 4 = 7. The answer is 7.", "7"),
        ("Result: {answer}", "number", "Result: She has 3 red apples.\nThe answer is 7.", "7"),
        (BOX, "number", r"So $\boxed{\frac{1}{2}}$ it is.", "0.5"),
        (FIELD, "label", '```json\n{\n "LABEL": "say \\"hi\\""\n}\n```', 'say "hi"'),
        (BOX, "number", r"A guess is \boxed{36}. In fact it is \boxed{", None),
        ("Answer: {answer}", "number", "Answer: 3\nWe check our answer: 7 * 3 = 21 is odd.", "3"),
        (LINE, "label", "LABEL: billing\nIf it crashed, I would say LABEL: bug_report", "billing"),
        (LINE, "label", 'LABEL: billing\nIt says "print LABEL: bug_report".', "billing"),
        (LINE, "label", "LABEL: billing\nCorrected label: bug_report", "bug_report"),
        (LINE, "label", "Candidate label: billing\nThe answer is bug_report.", "bug_report"),
        (LINE, "label", "Card - LABEL: billing\nApp - LABEL: bug_report", None),
        (LINE, "label", "It is not LABEL: billing.", None),
        (LINE, "label", "LABEL: billing\nCategory: urgent", "billing"),
        ("Team: {answer}", "label", "Team: billing\nBackup team: bug_report", "billing"),
        ("RESULT: {answer}", "number", "Step 1 result: 4\nThen 4 * 3 = 12.", "12"),
        ("Answer: {answer}", "number", "Answer:\n1. Multiply.\n2. The answer is 12.", "12"),
        ("Answer: {answer}", "number", "Answer: To find it, we must multiply.\n3 * 4 = 12", "12"),
        (LINE, "number", "The answer is 12.\nLABEL: unknown", None),
        (LINE, "number", "LABEL:\n$$\n12\n$$", "12"),
        (LINE, "number", "Das sind 2,5 mal 500, und das ist die Summe.\nLABEL: 1.250", "1250"),
        (BOX, "math", r"The roots are $\boxed{2}$ and $\boxed{3}$.", "2, 3"),
        (TAGS, "text", "<out>Paris</out> or <out>Rome</out>", None),
        (TAGS, "text", "I use <out> tags.\n<out>Rome</out>", "rome"),
        (FIELD, "label", '{"label": "billing", "others": [{"label": "bug_report"}]}', "billing"),
        (FIELD, "label", '[{"label": "billing", "p": 0.9}, {"label": "bug_report"}]', None),
        (OBJECT, "number", '{"answer": 5, "reasoning": "At first, answer: 4"}', "5"),
        (OBJECT, "number", "Let us see, answer: 4 is a step. The answer is 12.", "12"),
        (LINE, "date", "That is April 3, 2026.\nLABEL: 03/04/2026", "2026-04-03"),
        (LINE, "date", "LABEL: 11 Sept. 2026", "2026-09-11"),
        ("{answer}", "text", "It lies on the Seine.\nParis", "paris"),
        (LINE, "date", "LABEL: May 4, 2021", "2021-05-04"),
        (FIELD, "label", "{'label': 'billing'}", "billing"),
        (FIELD, "label", '{"label": "billing", "answer": "bug_report"}', "billing"),
        (OBJECT, "number", '{"reasoning": "not {\\"answer\\": 4}", "answer": 5}', "5"),
        (OBJECT, "number", '{"reasoning": "2 + 3 = 5", "answer": null}', None),
        (OBJECT, "number", r'{"reasoning": "\(x\)", "answer": "\frac{1}{2}"}', "0.5"),
    ],
)
def test_the_last_value_in_the_reply_decides(answer_format, answer_type, text, expected):
    assert task(answer_format, answer_type).read_answer(Chain(text, "stop"), QUESTION) == expected


@pytest.mark.parametrize("answer_format", [LINE, FIELD, "{answer}"])
def test_a_format_changes_no_reading_of_the_label_reader(answer_format):
    for labels, replies in REPLIES.items():
        read = resolve("label", TaskFields(answer_format=answer_format, labels=labels)).read_answer
        assert [(text, read(Chain(text, "stop"), QUESTION)) for text, _ in replies] == replies


@pytest.mark.parametrize(
    ("answer_format", "text", "expected"),
    [
        (LINE, "LABEL: 12\nBecause she", "12"),
        (LINE, "LABEL: 12\nLABEL: 1", "12"),
        (LINE, "LABEL: 12\nLABEL: 3", None),
        (LINE, "Okay, I could say\nLABEL: 12\nWait, but", None),
        (TAGS, "<out>12</out> and so", "12"),
        (OBJECT, '{"answer": 12, "reasoning": "She', "12"),
    ],
)
def test_a_chain_that_was_cut_off_needs_a_complete_value(answer_format, text, expected):
    assert task(answer_format, "number").read_answer(Chain(text, "length"), QUESTION) == expected


@pytest.mark.parametrize(
    ("answer_format", "rationale", "expected"),
    [
        (LINE, "Money.\n**Label:** Billing.", None),
        (LINE, "It is about money, so LABEL: BILLING", None),
        (LINE, "", "LABEL: billing"),
        (LINE, "Money.\n**LABEL: bug_report**", "Money.\n**LABEL: billing**"),
        (LINE, "LABEL: billing\nIt is about money.", "It is about money.\nLABEL: billing"),
        (LINE, "The answer is clear since it is money.", "{}\nLABEL: billing"),
        (LINE, '{"reasoning": "Money.", "answer": "billing"}', "Money.\nLABEL: billing"),
        (LINE, "Money.\nCategory: Billing", "Money.\nLABEL: billing"),
        ("{answer}", "", "billing"),
        ("{answer}", "About money", "{}\nbilling"),
        ("{answer}", "Money.\nBilling", None),
        ("", "Money.\nLABEL: billing", None),
        ("", "billing", None),
        ("", "The answer is not obvious.", "{}\nThe answer is billing."),
        (FIELD, '{"label": "billing", "sure": true}', None),
        (
            OBJECT,
            "<think>Hm.</think>So.",
            '<think>Hm.</think>{"reasoning": "So.", "answer": "billing"}',
        ),
    ],
)
def test_an_example_states_its_answer_once(answer_format, rationale, expected):
    expected = (expected or "{}").replace("{}", rationale)
    assert task(answer_format).end_with_answer(rationale, "billing") == expected


@given(st.text("ab \"'\\{}\n:,é").map(str.strip), st.text("ab\"'\\{}:,é", min_size=1))
def test_json_stays_valid_whatever_is_in_it(reasoning, answer):
    example = task(OBJECT, "text").end_with_answer(f"So {reasoning} it is.", answer)
    assert json.loads(example) == {"reasoning": f"So {reasoning} it is.", "answer": answer}


@pytest.mark.parametrize(
    ("answer_format", "text", "kept"),
    [
        (TAGS, "Hm.\n<out>5</out> and I hope", "Hm.\n<out>5</out>"),
        (FIELD, 'Hm.\n{"label": "5", "why": "She', 'Hm.\n{"label": "5"}'),
        (OBJECT, r'{"reasoning": "\(x\)", "answer": 5}', r'{"reasoning": "\\(x\\)", "answer": 5}'),
        (LINE, "2 + 3 = 5. The answer is 5.", "2 + 3 = 5.\nLABEL: 5"),
        (LINE, "Hm.\nLABEL: YOUR_ANSWER: 5", "Hm.\nLABEL: 5"),
        (LINE, "Hm.\nLABEL: YOUR_ANSWER\nLABEL: 5", "Hm.\nLABEL: 5"),
        (FIELD, "2 + 3 = 5.\nAnswer: 5", '2 + 3 = 5.\n{"label": "5"}'),
        (OBJECT, "{'reasoning': 'So 5', 'answer': 5}", '{"reasoning": "So 5", "answer": 5}'),
        (OBJECT, '{"reasoning": "A "b"!", "answer": 5}', r'{"reasoning": "A \"b\"!", "answer": 5}'),
        ("{answer}", "2 + 3 = 5.\nTherefore, the answer is 5", "2 + 3 = 5.\n5"),
        (LINE, "LABEL: 5\nShe had 2 and 3.", None),
        (LINE, "So 2 + 3 = 5 and then 5 + 1 = 6", None),
    ],
)
def test_a_kept_chain_shows_the_whole_format(answer_format, text, kept):
    assert task(answer_format, "number").own_part(text, QUESTION) == (kept or text)


@pytest.mark.parametrize(
    ("answer_format", "problem"),
    [
        ("**{answer}** is the label", "no text before"),
        ("LABEL: {answer}\nREASON: ...", "must come first"),
        ('{"label": "{answer}", "confidence": <0 to 1>}', "not valid JSON"),
        ('{"a": "...", "b": "...", "label": "{answer}"}', "Remove 'a' or 'b'"),
        ("\boxed{{answer}}", "raw string"),
        ("Question: {answer}", "sampling stops"),
        ("<think>{answer}</think>", "read back"),
    ],
)
def test_a_format_that_cannot_work_is_refused(answer_format, problem):
    with pytest.raises(UserError, match=f"task.answer_format is .*{problem}"):
        task(answer_format)


@pytest.mark.parametrize(
    "reader",
    [
        lambda text: text.strip().upper(),
        lambda text: re.findall(r"CODE: (\S+)", text)[-1].upper(),
        lambda text: (found := re.search(r"answer is (\S+)\.", text)) and found[1].upper(),
        lambda text: text.split()[-1].upper() if "Checked" in text else None,
    ],
    ids=["a bare value", "the format", "its own ending", "the whole chain"],
)
@pytest.mark.parametrize("name", ["mine", "text"])
def test_a_users_reader_gets_what_it_can_read(reader, name):
    with named(Task(name, read_answer=lambda chain, question: reader(chain.text))) as answer_type:
        own = resolve(answer_type, TaskFields(answer_format="CODE: {answer}"))
    expected = own.read_gold(Question(1, "", answer="A-1"))
    with noting() as failures:
        assert own.read_answer(Chain("Checked.\nCODE: a-1", "stop"), QUESTION) == expected
    assert not failures


def test_select_reads_the_format(tmp_path):
    chains = ["The answer is Rome.\nCITY: Paris", "city: **Paris**", "The answer is Paris."]
    fields = "data.answer_type=text", "task.answer_format=CITY: {answer}"
    assert select(tmp_path, [{"question": "Capital?", "chains": chains}], *fields) == 0
    kept = rows(tmp_path / "selected.jsonl")
    assert {row["answer"] for row in kept} == {"paris"}
    assert {row["chain"] for row in kept} == {*chains[:2], "CITY: paris"}
    assert "CITY: YOUR_ANSWER" in kept[0]["messages"][0]["content"]
