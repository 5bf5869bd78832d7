"""Tests the readers for multiple choice, yes or no, and free text."""

import pytest

from semicot_jax.answers import read_answer
from semicot_jax.records import Chain, Question

EGGS = ("15", "20 eggs", "$24.00", "1/2", "None of these")
PLACES = ("bank", "river bank", "a library", "Paris", "not at home")
TEN = tuple(f"{count} metres" for count in range(101, 111))
CLAIMS = ("I only", "II only", "I and II", "A and B", "Cannot be determined")


@pytest.mark.parametrize(
    ("choices", "text", "expected"),
    [
        (EGGS, "The answer is A.", "A"),
        (EGGS, "The answer is A because 15 fit.", "A"),
        (EGGS, "The answer is A since 15 fit.", "A"),
        (EGGS, "The answer is b", "B"),
        (EGGS, "The answer is **(B)** 20 eggs.", "B"),
        (EGGS, "The answer is (B) 24", "B"),
        (EGGS, "The correct option is [D].", "D"),
        (EGGS, "The answer is option C, 24.", "C"),
        (EGGS, r"$\boxed{\textbf{(C)}\ 24}$", "C"),
        (EGGS, r"\boxed{\text{E}}", "E"),
        (EGGS, "Answer: C. 24", "C"),
        (EGGS, "The answer is 24 (C).", "C"),
        (EGGS, "The answer is 24 dollars.", "C"),
        (EGGS, "The answer is 0.5.", "D"),
        (EGGS, "The answer is a total of 20.", "B"),
        (EGGS, "The answer is B, not C.", "B"),
        (EGGS, "The answer is not B but C.", "C"),
        (EGGS, "The answer is (C), and (A) is wrong.", "C"),
        (EGGS, "答案是C。", "C"),
        (EGGS, "The answer is A or B.", None),
        (EGGS, "The answer is either (A) 15 or (B) 20.", None),
        (EGGS, "The answer is B/C.", None),
        (EGGS, "Answer: A, C", None),
        (EGGS, "The answer is not B.", None),
        (EGGS, "The answer isn't B.", None),
        (EGGS, "The answer is 240.", None),
        (EGGS, "The answer is not listed.", None),
        (EGGS, "Answer: I think it is hard.", None),
        (EGGS, "So option C is correct. Option D is too small.", "C"),
        (EGGS, "It is not (A), so it must be (C).", "C"),
        (EGGS, "C is the correct answer.", "C"),
        (EGGS, "That makes 24, which corresponds to (C).", "C"),
        (EGGS, "Twice 12 is 24. So 24 were bought.", "C"),
        (EGGS, "B) 20 eggs\nThat many fit in the tray.", "B"),
        (EGGS, "B", "B"),
        (EGGS, "A tray is needed for this.", None),
        (EGGS, "Option A is too small.", None),
        (EGGS, "Option A, 15, is wrong.", None),
        (EGGS, "(A) 15\n(B) 20\n(C) 24", None),
        (EGGS, "A: 15\nB: 20\nC: 24", None),
        (EGGS, "We need f(a) first.", None),
        (PLACES, "The answer is A library.", "C"),
        (PLACES, "The answer is the river bank.", "B"),
        (PLACES, "The answer is that he went to the river bank.", "B"),
        (PLACES, "The answer is PARIS, of course.", "D"),
        (PLACES, "The answer is not at home.", "E"),
        (PLACES, "Books are quiet. So he is in the library.", "C"),
        (PLACES, "The answer is Paris or the library.", None),
        (PLACES, "The answer is banking.", None),
        (PLACES, "So it isn't Paris.", None),
        (TEN, "The answer is J.", "J"),
        (TEN, "The answer is I.", "I"),
        (TEN, "The answer is (I) 109 metres.", "I"),
        (TEN, "Answer: I believe it is G.", "G"),
        (TEN, "Answer: I am lost.", None),
        (CLAIMS, "The answer is I and II.", "C"),
        (CLAIMS, "The answer is (D) A and B.", "D"),
        (CLAIMS, "The answer is cannot be determined.", "E"),
        (("Москва", "Киев"), "Ответ: Киев.", "B"),
        ((), "The answer is (F).", "F"),
        (PLACES, "The answer is 2.", "B"),
        (PLACES, "The answer is 2) river bank.", "B"),
        (PLACES, "The answer is 2) Paris.", None),
        (PLACES, "The answer is option 3, since it is quiet.", "C"),
        (PLACES, "The answer is option 2 or option 3.", None),
        (PLACES, "The answer is 6.", None),
        (PLACES, "정답: ④ Paris", "D"),
        (PLACES, "정답은 2번과 3번입니다.", None),
        (EGGS, "The answer is 2.", None),
        (EGGS, "정답은 2번입니다.", "B"),
        (("3", "1", "2"), "The answer is 2.", "C"),
        (("π", "2π", "√3"), "The answer is 3.", None),
        (PLACES, "It is quiet there, so it is not **B**.", None),
        (PLACES, "We rule out these:\n(A) bank\n(B) river bank", None),
        (PLACES, "So (B) is wet. The answer is B and C.", None),
        (PLACES, "So option (B) is wet. The answer is something else.", None),
        (("1:2", "2:3", "1:2"), "The answer is (C) 1:2.", "A"),
        (("(a+b)/c", "a+b/c"), "The answer is a+b/c.", "B"),
    ],
)
def test_choice(choices, text, expected):
    assert read_answer(Chain(text), Question(0, "Which?", choices), "choice") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The answer is yes, there is no doubt.", "yes"),
        ("The answer is no because hens are slow.", "no"),
        ("The answer is a resounding YES!", "yes"),
        ('The answer is "false".', "no"),
        (r"\boxed{\text{True}}", "yes"),
        ("The answer is no doubt yes.", "yes"),
        ("So the answer (yes or no) is no.", "no"),
        ("Yes, it can. No train is that slow.", "yes"),
        ("Hens are slow. So, no, it cannot.", "no"),
        ("Hens are slow. Therefore the statement is false.", "no"),
        ("答案：是", "yes"),
        ("The answer is yes or no.", None),
        ("The answer is yes and no, depending on the train.", None),
        ("The answer is not yes.", None),
        ("The answer is no longer known.", None),
        ("The answer is maybe.", None),
        ("No hen has ever raced one.", None),
        ("Yesterday a hen ran north.", None),
    ],
)
def test_yes_no(text, expected):
    assert read_answer(Chain(text), Question(0, "Can it?"), "yes_no") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The answer is **New  York**. It is large.", "new york"),
        ("The answer is St. Louis.", "st. louis"),
        ("The answer is John F. Kennedy.", "john f. kennedy"),
        ("The answer is Paris because it is the capital.", "paris"),
        ("The answer is “Tren”, as shown.", "tren"),
        ("The answer is not guilty.", "not guilty"),
        ("The answer is 007.", "007"),
        ("The answer is None.", "none"),
        ("The answer is O'Neil.", "o'neil"),
        ("The answer is C++.", "c++"),
        (r"\boxed{\text{Oslo}}", "oslo"),
        ("Ответ: Москва.", "москва"),
        ("答案是北京。", "北京"),
        ('Joining them gives us "lial".', "lial"),
        ("Paris.", "paris"),
        ("Answer: New York City\nIt is large.", "new york city"),
        ("The answer is Paris, the capital of France.", "paris"),
        ("The answer is Paris (France).", "paris"),
        ("The answer is ] ) }", "] ) }"),
        ("The answer is Paris or Rome.", None),
        ('The last letter of "Bo" comes next in the list.', None),
        ('The answer is "ab" or "ba".', None),
        ("The answer is either Paris or Rome.", None),
        ("The answer is unknown.", None),
        ("I don't know.", None),
        ("The answer is ...", None),
    ],
)
def test_text(text, expected):
    assert read_answer(Chain(text), Question(0, "Name it."), "text") == expected
