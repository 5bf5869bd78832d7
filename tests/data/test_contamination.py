from semicot_jax.data.contamination import near_copies
from semicot_jax.records import Question

WORDS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905


def test_a_near_copy_shares_thirteen_words_whatever_its_numbers():
    twelve = " ".join(WORDS)
    seen = [f"First {twelve} 1,500 cats.", "What is 2 + 3?"]
    test = [f"Then {twelve.upper()}, 7 dogs", f"Then {twelve} dogs", "what is 5+1", "What is 2?"]
    found = near_copies(*([Question(0, text) for text in texts] for texts in (test, seen)))
    assert found == [True, False, True, False]
