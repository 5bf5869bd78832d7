import pytest

from semicot_jax.answers import TASKS
from semicot_jax.api import gate
from semicot_jax.data.load import load_splits
from semicot_jax.errors import UserError
from semicot_jax.settings import Columns, Data

CHAINS = ["The answer is (B).", "It has fur. The answer is (B)."]
POOL = """question,A,B,C,D
Which of these is true?,Cats bark,Fish swim,Hens moo,Ants sing
Which of these is true?,Ice is hot,Snow is black,Rain is wet,Fog is solid
Which is a mammal?,cod,cat,ant,hen
"""


def pool(tmp_path, content, task="choice", **columns):
    (tmp_path / "pool.csv").write_text(content)
    data = Data(unlabeled=str(tmp_path / "pool.csv"), columns=Columns(**columns))
    return load_splits(data, TASKS[task], seed=0).unlabeled


@pytest.mark.parametrize(
    ("more", "name"),
    [
        ({"options": ["cod", "cat"]}, "options"),
        ({"Answer Choices": "A) cod B) cat"}, "Answer Choices"),
        ({"animals": ["cod", "cat"]}, "animals"),
        ({"animals": {"A": "cod", "B": "cat"}}, "animals"),
        ({"A": "cod", "B": "cat"}, "A,B"),
        ({"opa": "cod", "opb": "cat", "opc": "ant"}, "opa,opb,opc"),
        ({"ending0": "cod", "ending1": "cat"}, "ending0,ending1"),
        ({"Option 1": "cod", "Option 2": "cat"}, "Option 1,Option 2"),
    ],
)
def test_the_error_names_the_setting_that_reads_them(more, name):
    lines = [{"question": "Which is a mammal?", "answer": "B", "chains": CHAINS, **more}]
    with pytest.raises(UserError, match=rf"item 1: .*data\.columns\.choices={name},"):
        gate(lines, "choice")
    [decision] = gate(lines, "choice", columns={"choices": name}).decisions
    assert decision.question.choices[:2] == ("cod", "cat")


def test_choices_beside_a_nested_question():
    lines = [{"question": {"stem": "Which?", "choices": ["cod", "cat"]}, "chains": CHAINS}]
    with pytest.raises(UserError, match=r"columns\.choices=question\.choices"):
        gate(lines, "choice", columns={"question": "question.stem"})


def test_choices_in_the_file_that_supplies_the_questions():
    questions = [{"id": 1, "question": "Which?", "options": ["cod", "cat"]}]
    with pytest.raises(UserError, match=r"columns\.choices=options"):
        gate([{"id": 1, "chains": CHAINS}], "choice", questions=questions)


@pytest.mark.parametrize(
    "text",
    [
        "Which? (A) cod (B) cat",
        "Which?\nA. cod\nB. cat",
        "Which? a) cod, b) cat",
        "Which?\nA cod\nB cat",
        "Which? A - cod, B - cat",
        "Which?\n1. cod\n2. cat",
        "Which? Option A is cod and option B is cat.",
        "哪个？A．cod B．cat",
    ],
)
def test_options_in_the_text_need_no_column(tmp_path, text):
    lines = [{"question": text, "options": ["cod", "cat"], "chains": CHAINS}]
    assert gate(lines, "choice").decisions[0].majority == "B"
    assert pool(tmp_path, f'question\n"{text}"\n')[0].text == text


def test_columns_that_are_not_choices_are_ignored(tmp_path):
    line = {"question": "Q1", "responses": CHAINS, "subject": "zoology", "votes": ["A", "B"]}
    assert gate([line], "choice").decisions[0].majority == "B"
    assert pool(tmp_path, "question,a,b\nWhat is 2 + 3?,2,3\n", task="number")[0].choices == ()


def test_a_pool_keeps_its_options_or_stops(tmp_path):
    with pytest.raises(UserError, match=r"pool.csv, line 2: .*columns\.choices=A,B,C,D"):
        pool(tmp_path, POOL)
    with pytest.raises(UserError, match="line 2: the column 'D' seems to hold one more choice"):
        pool(tmp_path, POOL, choices="A,B,C")
    assert [len(q.choices) for q in pool(tmp_path, POOL, choices="A,B,C,D")] == [4, 4, 4]


@pytest.mark.parametrize(
    ("content", "line"),
    [("question,left,right\nWhich?,cod,cat\n", 2), ("question,choices\nP,A) x B) y\nQ,\n", 3)],
)
def test_a_job_never_prompts_for_a_choice_without_options(tmp_path, content, line):
    with pytest.raises(UserError, match=rf"line {line}: .*no choices.*data\.columns\.choices"):
        pool(tmp_path, content)


@pytest.mark.parametrize("picked", [["B", "B"], ["(B)", "(A)"], ["B", None], "['B', 'A']", "(B)"])
def test_the_letters_that_a_model_picked_are_not_choices(picked):
    line = {"question": "Q1", "chains": CHAINS, "predicted_answers": picked}
    assert gate([line], "choice").decisions[0].majority == "B"
