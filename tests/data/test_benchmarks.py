import json

import datasets
import pytest

from semicot_jax.data.benchmarks import read_benchmark
from semicot_jax.errors import UserError
from semicot_jax.records import Question

AQUA = {"question": "Q", "options": ["A)1", "B)4"], "rationale": "2+2=4\nAns B", "correct": "B"}
GSM8K = {"question": "Q", "answer": "2+2=<<2+2=4>>4\n#### 4"}
MAWPS = json.dumps([{"sQuestion": " Q ", "lSolutions": [4.0]}])
CHOICES = [{"label": "A", "text": "1"}, {"label": "B", "text": "4"}]
COMMONSENSE = json.dumps({"answerKey": "B", "question": {"stem": "Q", "choices": CHOICES}})


@pytest.mark.parametrize(
    ("name", "files", "content", "expected"),
    [
        ("gsm8k", "train.jsonl test.jsonl", json.dumps(GSM8K), ("Q", (), "4", "2+2=4")),
        ("aqua", "dev.json test.json", json.dumps(AQUA), ("Q", ("1", "4"), "B", "2+2=4")),
        (
            "aqua",
            "train.json dev.json test.json",
            json.dumps(AQUA),
            ("Q", ("1", "4"), "B", "2+2=4"),
        ),
        (
            "svamp",
            "SVAMP.json",
            '[{"Body": "P.", "Question": "Q", "Answer": 4}]',
            ("P. Q", (), "4"),
        ),
        ("multiarith", "MultiArith.json", MAWPS, ("Q", (), "4.0")),
        ("addsub", "AddSub.json", MAWPS, ("Q", (), "4.0")),
        ("singleeq", "questions.json", MAWPS, ("Q", (), "4.0")),
        ("commonsenseqa", "dev_rand_split.jsonl", COMMONSENSE, ("Q", ("1", "4"), "B")),
        (
            "commonsenseqa",
            "train_rand_split.jsonl dev_rand_split.jsonl",
            COMMONSENSE,
            ("Q", ("1", "4"), "B"),
        ),
        (
            "strategyqa",
            "task.json",
            '{"keywords": ["k"], "examples": [{"input": "Q", "target": "No. It is 0.5."}]}',
            ("Q", (), "No", "It is 0.5."),
        ),
    ],
)
def test_published_forms(tmp_path, name, files, content, expected):
    for file in files.split():
        (tmp_path / file).write_text(content)
    pool, test = read_benchmark(name, str(tmp_path))
    questions = pool + (test or [])
    assert questions == [Question(question.id, *expected) for question in questions]
    assert len({question.id for question in questions}) == len(files.split())
    assert test[0].origin.count(files.split()[-1]) if " " in files else test is None


@pytest.mark.parametrize(
    ("rationale", "chain"),
    [
        ("x = 4 m. Answer B", "x = 4 m."),
        ("x = 4\nHence, the correct answer will be (B)", "x = 4"),
        ("x = 4\nCORRECT OPTION:OPTION B", "x = 4"),
        ("x = 4\nAnswer: B) 4 rolls", "x = 4"),
        ("x = 4. Thus, B is the correct answer\nB", "x = 4."),
        ("The fastest is train B", "The fastest is train B"),
        ("The answer is a multiple of 4", "The answer is a multiple of 4"),
        ("Try option B: 2 + 2 = 4", "Try option B: 2 + 2 = 4"),
        ("Answer: B", None),
    ],
)
def test_aqua_rationales_lose_only_their_closing_letter(tmp_path, rationale, chain):
    for file in ("dev.json", "test.json"):
        (tmp_path / file).write_text(json.dumps(AQUA | {"rationale": rationale}))
    assert read_benchmark("aqua", str(tmp_path))[0][0].chain == chain


@pytest.mark.parametrize(
    ("name", "dataset", "row", "splits"),
    [
        ("gsm8k", ("openai/gsm8k", "main"), GSM8K, ["train", "test"]),
        ("aqua", ("deepmind/aqua_rat", "raw"), AQUA, ["train", "validation", "test"]),
        (
            "commonsenseqa",
            ("tau/commonsense_qa", None),
            {"answerKey": "B", "choices": {"label": ["A", "B"], "text": ["1", "4"]}},
            ["train", "validation"],
        ),
    ],
)
def test_an_empty_path_loads_from_a_stand_in_for_the_hub(monkeypatch, name, dataset, row, splits):
    def load_dataset(*args, split):
        assert args == dataset
        return datasets.Dataset.from_list([row | {"question": split}])

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    pool, test = read_benchmark(name, "")
    assert ([q.text for q in pool], [q.text for q in test]) == (splits[:-1], splits[-1:])
    assert (test[0].choices, test[0].answer) in [((), "4"), (("1", "4"), "B")]


def test_errors_say_which_file_to_get(tmp_path):
    with pytest.raises(UserError, match=r"needs SVAMP\.json.*https://.*data\.path"):
        read_benchmark("svamp", "")
    (tmp_path / "test.jsonl").write_text('{"prompt": "Q"}')
    with pytest.raises(UserError, match=r"needs train\.jsonl, not found in"):
        read_benchmark("gsm8k", str(tmp_path))
    (tmp_path / "train.jsonl").write_text(json.dumps(GSM8K))
    with pytest.raises(UserError, match=r"test\.jsonl, line 1: not in the published form"):
        read_benchmark("gsm8k", str(tmp_path))
    with pytest.raises(UserError, match="Use one of gsm8k, svamp"):
        read_benchmark("gsm", "")


@pytest.mark.parametrize(
    ("name", "pool_size", "test_size"),
    [
        ("gsm8k", 7473, 1319),
        ("aqua", 254, 254),
        ("svamp", 1000, 0),
        ("multiarith", 600, 0),
        ("addsub", 395, 0),
        ("singleeq", 508, 0),
        ("commonsenseqa", 1221, 0),
        ("strategyqa", 2290, 0),
    ],
)
def test_the_published_files(shared, name, pool_size, test_size):
    pool, test = read_benchmark(name, str(shared / "data/benchmarks" / name))
    assert (len(pool), len(test or ())) == (pool_size, test_size)
    questions = pool + (test or [])
    assert len({question.id for question in questions}) == len(questions)
    assert all(question.answer and len(question.answer) < 25 for question in questions)
    assert not any("<<" in (q.chain or "") or "####" in (q.chain or "") for q in questions)
