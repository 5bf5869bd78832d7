"""The answer type `label`, on replies whose right reading is written beside them."""

import pickle

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from semicot_jax.answers.built_in import built_in_task
from semicot_jax.answers.readers.label import labels_of
from semicot_jax.errors import UserError
from semicot_jax.records import Chain, Question

QUESTION = Question(id=1, text="Which class is this text in?")
TICKETS = ("billing", "bug_report", "feature_request", "account_access", "other")
NESTED = ("card", "card_arrival", "Card Arrival Delay", "reverted_card_payment?")
MOODS = ("positive", "very positive", "not positive", "negative")
NLI = ("entailment", "not_entailment")
TOXIC = ("toxic", "non-toxic")
LANGUAGES = ("C", "C++", "C#", "Objective-C", ".NET", "Go")
STARS = ("1", "2", "3", "4", "5")
SIGNED = ("-1.0", "0.0", "1.0")
LETTERS = ("A", "A*", "B", "I")
WORDS = ("yes", "no", "none", "other", "unknown", "correct")
SCRIPTS = ("正面", "负面", "非正面", "Жалоба", "शिकायत", "Straße")
SIGNS = ("Sci/Tech", "Sci", "Food, Drink", "Food", "Misc. items", "<=50K", ">50K", "$", "$$", "R&D")

REPLIES = {
    TICKETS: [
        ("LABEL: billing", "billing"),
        ("It is about money.\nLABEL: Bug Report\n", "bug_report"),
        ("**Category:** Billing", "billing"),
        ("**Category**: `FEATURE_REQUEST`.", "feature_request"),
        ("## Classification\nfeature-request", "feature_request"),
        ("Ticket category: BugReport", "bug_report"),
        ("The answer is billing.", "billing"),
        ('The answer is "account access", because the user is locked out.', "account_access"),
        ("The answer is: **bug\\_report**", "bug_report"),
        ("So $\\boxed{\\text{bug\\_report}}$", "bug_report"),
        ("<label>billing</label>", "billing"),
        ("<answer>\nbilling\n</answer>", "billing"),
        ("The best label for this ticket is most likely billing.", "billing"),
        ('{"reasoning": "Not a bug report.", "label": "billing"}', "billing"),
        ('```json\n{"category": "billing", "priority": "high"}\n```', "billing"),
        ('{"label": ["billing", "bug_report"]}', None),
        ('{"reasoning": "It is billing.", "label": null}', None),
        ("billing", "billing"),
        (" Bug report.\n", "bug_report"),
        ("Billing\n\nThe customer was charged twice, and has no other problem.", "billing"),
        ("Billing - the customer was charged twice. It is not a bug report.", "billing"),
        ("It might be a bug report, but money is at stake.\n\n**billing**", "billing"),
        ("This is a bug report.", "bug_report"),
        ("It mentions billing. Therefore, it is a bug report.", "bug_report"),
        ("I would classify this ticket as billing.", "billing"),
        ("The ticket falls under the billing category.", "billing"),
        ("LABEL: billing (the card was charged twice)", "billing"),
        ("LABEL: billing, not bug_report", "billing"),
        ("LABEL: billing\nThis category is for payments. It is no bug report.", "billing"),
        ("LABEL: billing\nThe shipping label is torn.", "billing"),
        ("LABEL: billing\nSecondary label: bug_report", "billing"),
        ("Category: billing\nSentiment: angry\nPriority: high", "billing"),
        ("The answer is billing. If it crashed, the answer would be bug_report.", "billing"),
        ("The answer is billing. The label is not bug_report.", "billing"),
        ("One cannot log in without it, so the answer is account_access.", "account_access"),
        ("The answer is not billing but bug_report.", "bug_report"),
        ("LABEL: billing\nWait, it crashes.\nLABEL: bug_report", "bug_report"),
        ("Answer: The app crashes at the start.\nSo it is a bug report.", "bug_report"),
        ("LABEL: billing\nQ: The app crashes.\nA: LABEL: bug_report", "billing"),
        ("<think>LABEL: other</think>LABEL: billing", "billing"),
        ("billing\nTherefore, the answer is", "billing"),
        ("LABEL: billing | confidence: 0.9", "billing"),
        ("Sentiment: billing 💳", "billing"),
        ("It should be classified as **billing**.\n\nThe customer paid twice.", "billing"),
        # These have no single label as their answer.
        ("The answer is not billing.", None),
        ("Not billing.", None),
        ("I don't think the answer is billing.", None),
        ("The answer is billing, but that is wrong.", None),
        ("The answer is billing; bug_report is also possible.", None),
        ("For example:\nLABEL: billing\nThis one crashes, so it is a bug report.", None),
        ("Billing: the ticket does not mention money.\nSo it must be a crash.", None),
        ("The answer is billing. No, the answer is not billing.", None),
        ("I would not classify this as billing.", None),
        ("This could be classified as billing.", None),
        ("LABEL: billing or bug_report", None),
        ("LABEL: billing, bug_report", None),
        ("LABEL: billing, shipping", None),
        ("LABEL: billing/bug_report", None),
        ("LABEL: billing and account_access", None),
        ("LABEL: billing (or maybe a bug report)", None),
        ("LABEL: billing, but it could also be bug_report", None),
        ("LABEL: billing?", None),
        ("LABEL: billing\nLABEL: bug_report", None),
        ("Category:\n- billing\n- bug_report", None),
        ("\\boxed{billing} or \\boxed{other}", None),
        ("billing, bug_report, feature_request, account_access, other", None),
        ("billing\nbug_report\nfeature_request", None),
        ("The labels are:\n1. billing\n2. bug_report\n3. other", None),
        ("Billing: no\nBug report: yes", None),
        ("Billing: no.", None),
        ("The customer writes about billing and is upset.", None),
        ("If it were about money, the label would be billing.", None),
        ("<think>The answer is billing.</think>I need more details.", None),
        ("<think>The answer is billing.", None),
        ("It looks like billing.\nLABEL: refund", None),
        ("LABEL: billing\nOn reflection, the answer is refund.", None),
        ("LABEL: billing\nActually, this looks more like a bug report to me.", None),
        ("LABEL: billing\nThat is wrong.", None),
        ("LABEL: billing_issue", None),
        ("LABEL: rebilling", None),
        ("LABEL: non-billing", None),
        ("LABEL: <label>", None),
        ("Other users see this too.", None),
        ("", None),
    ],
    NESTED: [
        ("LABEL: card", "card"),
        ("LABEL: card arrival", "card_arrival"),
        ("LABEL: card_arrival_delay because it is late", "Card Arrival Delay"),
        ("LABEL: reverted_card_payment", "reverted_card_payment?"),
        ("LABEL: reverted_card_payment?", "reverted_card_payment?"),
        ("LABEL: card payment", None),
        ("LABEL: card_arrivals", None),
        ("LABEL: lost card", None),
    ],
    MOODS: [
        ("Sentiment: Very Positive", "very positive"),
        ("The answer is not positive.", "not positive"),
        ("The review is positive.", "positive"),
        ("The overall sentiment of the review is negative.", "negative"),
        ("The answer is very negative.", None),
        ("The answer is not very positive.", None),
        ("The food is negative. The service is positive.", None),
        ("Sentiment: positive\nOn the whole, though:\nSentiment: mixed", None),
    ],
    NLI: [("The answer is not entailment.", "not_entailment"), ("Entailment", "entailment")],
    TOXIC: [
        ("LABEL: Non toxic", "non-toxic"),
        ("LABEL: nontoxic.", "non-toxic"),
        ("LABEL: toxic", "toxic"),
        ("LABEL: not toxic", None),
        ("LABEL: toxic-ish", None),
    ],
    LANGUAGES: [
        ("The answer is C.", "C"),
        ("The answer is c++.", "C++"),
        ("Language: **C#** (it uses LINQ)", "C#"),
        ("LABEL: objective c", "Objective-C"),
        ("The answer is .NET.", ".NET"),
        ("LABEL: C/C++", None),
        ("LABEL: C+", None),
        ("Go through the code first.", None),
    ],
    STARS: [
        ("Rating: 4", "4"),
        ("The answer is 4.0.", "4"),
        ("The answer is 4 stars.", "4"),
        ('{"label": 3}', "3"),
        ("5", "5"),
        ("The answer is 4.5.", None),
        ("The answer is 45.", None),
        ("The answer is -1.", None),
        ("The answer is 3-4.", None),
        ("The answer is 3 - 4.", None),
        ("The answer is 1,000.", None),
        ("1. The review praises the food.", None),
        ("Confidence score: 5", None),
        ("Food score: 5\nService score: 2\nThat is average.", None),
        ("Food score: 5\nService score: 1\nOverall score: 3", "3"),
    ],
    SIGNED: [("LABEL: -1", "-1.0"), ("LABEL: −1", "-1.0"), ("LABEL: +1", "1.0"), ("0", "0.0")],
    LETTERS: [
        ("The answer is A.", "A"),
        ("The answer is (b).", "B"),
        ("The answer is (B) because it is late.", "B"),
        ("The answer is (A) or (B).", None),
        ("The answer is a B.", "B"),
        ("Grade: **A***", "A*"),
        ("The answer is a matter of taste.", None),
        ("I think that it is good.", None),
    ],
    WORDS: [
        ("LABEL: None", "none"),
        ("LABEL: unknown", "unknown"),
        ("No, it does not.", "no"),
        ("LABEL: no\nLet me look again.\nLABEL: correct", "correct"),
        ("The answer is none of these.", None),
        ("The answer is no longer clear.", None),
        ("There is no sign of any other problem.", None),
    ],
    SCRIPTS: [
        ("答案是正面。", "正面"),
        ("类别：非正面", "非正面"),
        ("Ответ: ЖАЛОБА", "Жалоба"),
        ("LABEL: शिकायत", "शिकायत"),
        ("LABEL: STRASSE", "Straße"),
        ("答案是正面或负面。", None),
        ("LABEL: शिकायतें", None),
    ],
    SIGNS: [
        ("LABEL: sci / tech", "Sci/Tech"),
        ("The answer is food, drink.", "Food, Drink"),
        ("The answer is Misc. items.", "Misc. items"),
        ("LABEL: <=50k", "<=50K"),
        ("LABEL: >50K (a manager)", ">50K"),
        ("The answer is $$.", "$$"),
        ("\\boxed{R\\&D}", "R&D"),
        ("LABEL: Sci/Fi", None),
        ("LABEL: 50K", None),
    ],
}


def read(text, labels=TICKETS, finish_reason="stop"):
    return built_in_task("label", labels).read_answer(Chain(text, finish_reason), QUESTION)


@pytest.mark.parametrize("labels", REPLIES, ids=lambda labels: labels[0])
def test_replies(labels):
    assert [(text, read(text, labels)) for text, _ in REPLIES[labels]] == REPLIES[labels]


@pytest.mark.parametrize("labels", REPLIES, ids=lambda labels: labels[0])
def test_every_label_is_read_back_from_its_own_worked_example(labels):
    task = pickle.loads(pickle.dumps(built_in_task("label", labels)))
    assert task.classes(QUESTION) == task.depends_on == labels
    for label in labels:
        example = task.with_answer_line(Question(1, "Which?", answer=label.upper(), chain="Hm."))
        assert task.read_answer(Chain(example.chain), QUESTION) == label


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("LABEL: card", None),  # it may have gone on to card_arrival
        ("card", None),
        ("LABEL: card\nThe customer", "card"),
        ("LABEL: card_arrival\nLABEL: card_arrival\nLABEL: card", "card_arrival"),
        ("LABEL: card\nOn the other hand:\nLABEL: card_arr", None),
        ("Okay, so the label is card. Wait, let me", None),
    ],
)
def test_a_cut_chain_votes_only_with_a_complete_statement(text, expected):
    assert read(text, NESTED, "length") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The customer writes about billing and is upset.", True),
        ("LABEL: billing", False),
        ("LABEL: refund", False),  # asking again would only push it to some label
        ("I cannot determine that.", False),
    ],
)
def test_only_a_chain_without_an_answer_gets_a_follow_up(text, expected):
    assert built_in_task("label", TICKETS).needs_follow_up(text, QUESTION) is expected


def test_a_chain_ends_where_it_asks_the_next_question():
    text = "billing\nQ: The app crashes.\nA: bug_report"
    assert built_in_task("label", TICKETS).own_part(text, QUESTION) == read(text) == "billing"


def test_thousands_of_labels_and_a_flood():
    task = built_in_task("label", [f"intent_{number}" for number in range(5000)])
    for text, expected in [
        ("LABEL: Intent 499", "intent_499"),
        ("LABEL: intent_4999", "intent_4999"),
        ("LABEL: intent_49999", None),
        ("intent_1, " * 10**4, None),
        ("LABEL: intent_7\n" * 10**4, "intent_7"),
    ]:
        assert task.read_answer(Chain(text), QUESTION) == expected


NAMES = st.lists(st.sampled_from(["card", "lost", "very", "top", "up"]), min_size=1, max_size=3)


@seed(0)
@settings(max_examples=60, deadline=None)
@given(st.sets(NAMES.map("_".join), min_size=2, max_size=12), NAMES, st.sampled_from(" _-"))
def test_a_stated_name_votes_only_if_it_is_a_whole_label(labels, words, joint):
    expected = "_".join(words) if "_".join(words) in labels else None
    name, other = joint.join(words).title(), min(labels - {expected})
    for reply in ("LABEL: {0}", "It is not {1}. The answer is **{0}**, because of the card."):
        assert read(reply.format(name, other), sorted(labels)) == expected
    assert read(f"LABEL: {name} or {other}", sorted(labels)) is None


def test_a_gold_answer_outside_the_set_is_told_the_nearest_label():
    row = Question(1, "Which?", answer="biling", origin="a.csv, line 3")
    with pytest.raises(UserError, match=r"a\.csv, line 3: .*'biling'.*nearest is 'billing'"):
        built_in_task("label", TICKETS).read_gold(row)


@pytest.mark.parametrize(
    ("name", "labels", "message"),
    [
        ("label", (), "needs two labels"),
        ("label", ("spam",), "only 'spam'"),
        ("label", ("spam", " "), "one line"),
        ("label", ("bug_report", "Bug Report"), "both 'bug_report' and 'Bug Report'"),
        ("text", ("spam", "ham"), "answer_type=label"),
    ],
)
def test_labels_that_cannot_be_used_are_refused(name, labels, message):
    with pytest.raises(UserError, match=message) as error:
        built_in_task(name, labels)
    assert "task.labels" in str(error.value)


def rows(*answers):
    return [Question(n, "Which?", answer=a, origin=f"line {n}") for n, a in enumerate(answers)]


def test_the_spellings_of_a_file_are_one_class():
    found = rows("Bug Report", "bug_report", "bug_report", "bug-report.", None, "10", "2", "2.0")
    assert labels_of(found) == ("2", "10", "bug_report")
    task = built_in_task("label", labels_of(found))
    assert [*map(task.read_gold, found)] == [*["bug_report"] * 4, None, "10", "2", "2"]


def test_pasted_markup_makes_no_class():
    found = rows("**spam**", "<b>spam</b>&nbsp;", "\x1b[32mspam\x1b[0m", "R&amp;D", "**", "***")
    task = built_in_task("label", labels_of(found))
    assert [*map(task.read_gold, found)] == ["spam", "spam", "spam", "R&D", "**", "***"]


def test_one_example_of_each_class_is_enough():
    assert len(labels_of(rows(*(f"intent_{number}" for number in range(300))))) == 300


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        (("spam", "SPAM"), "every answer is 'spam'"),
        ((None,), "No question has an answer"),
        (("spam", "It is spam.\nLABEL: spam"), "line 1: .*free text"),
        ([f"The customer was charged {n} times in May." for n in range(4)], "free text"),
    ],
)
def test_answers_that_are_no_set_of_labels_are_refused(answers, message):
    with pytest.raises(UserError, match=rf"(?s){message}.*task\.labels"):
        labels_of(rows(*answers))
