"""The answer type `label`, on replies whose right reading is written beside them."""

import pytest

from semicot_jax.answers.built_in import built_in_task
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
        # These have no single label as their answer.
        ("The answer is not billing.", None),
        ("Not billing.", None),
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
    ],
    SIGNED: [("LABEL: -1", "-1.0"), ("LABEL: −1", "-1.0"), ("LABEL: +1", "1.0"), ("0", "0.0")],
    LETTERS: [
        ("The answer is A.", "A"),
        ("The answer is (b).", "B"),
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
