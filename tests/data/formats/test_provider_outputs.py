import itertools

import pytest

import semicot_jax
from semicot_jax.data.formats.chains_file import read_chains
from semicot_jax.data.formats.joining import MAX_CHAINS
from semicot_jax.errors import UserError
from semicot_jax.records import Chain, Question, Sampled
from tests.data.formats.test_chains_file import write
from tests.outputs import results, rows
from tests.selecting import select

CHAINS = (Chain("So 4.", "stop", (-0.5, -1.0)), Chain("So", "length", (-2.0,)))
TURNS = [
    {"role": role, "content": text}
    for role, text in [("user", "P"), ("assistant", "1"), ("user", "Q")]
]


def replies(make):
    return [{"index": 0, "finish_reason": chain.finish_reason, **make(chain)} for chain in CHAINS]


CHAT = replies(
    lambda chain: {
        "message": {"role": "assistant", "content": chain.text},
        "logprobs": {"content": [{"token": "x", "logprob": each} for each in chain.logprobs]},
    }
)
PLAIN = replies(lambda c: {"text": c.text, "logprobs": {"token_logprobs": [None, *c.logprobs]}})
VLLM = replies(
    lambda chain: {
        "text": chain.text,
        "token_ids": [7] * len(chain.logprobs),
        "logprobs": [{"3": {"logprob": -0.1}, "7": {"logprob": each}} for each in chain.logprobs],
    }
)


def batch(name, choices=CHAT):
    response = {"status_code": 200, "body": {"id": "chatcmpl-1", "choices": choices}}
    return {"id": "batch_req_1", "custom_id": name, "response": response, "error": None}


@pytest.mark.parametrize(
    "line",
    [
        {"id": "a", "question": "Q", "choices": CHAT},
        {"id": "a", "prompt": "Q", "choices": PLAIN},
        {"id": "a", "messages": TURNS, "response": {"choices": CHAT}},
        {"request_id": "a", "prompt": "Q", "outputs": VLLM, "finished": True},
        batch("a") | {"body": {"messages": [{"role": "user", "content": [{"text": "Q"}]}]}},
    ],
)
def test_lines_with_several_replies(tmp_path, line):
    assert [*read_chains(write(tmp_path / "c.jsonl", line, line))] == [
        Sampled(Question("a", "Q"), CHAINS)
    ] * 2


def test_a_questions_own_choices_are_no_replies(tmp_path):
    choices = [{"label": "A", "text": "red"}, {"label": "B", "text": "blue"}]
    (line,) = read_chains(
        write(tmp_path / "c.jsonl", {"question": "Q", "choices": choices, "responses": ["A"]})
    )
    assert (line.question.choices, line.chains) == (("red", "blue"), (Chain("A"),))


def test_a_batch_job_joins_its_requests_and_keeps_a_failed_one(tmp_path):
    failed = {"id": "batch_req_2", "custom_id": "b", "response": None, "error": {"code": "expired"}}
    path = write(tmp_path / "out.jsonl", failed, batch("a"))
    requests = [
        {"custom_id": name, "body": {"messages": TURNS[:end]}}
        for name, end in ("a3", "b1")
        for end in [int(end)]
    ]
    found = list(read_chains(path, questions=write(tmp_path / "in.jsonl", *requests)))
    assert found == [Sampled(Question("b", "P"), ()), Sampled(Question("a", "Q"), CHAINS)]
    with pytest.raises(UserError, match=r"out\.jsonl, line 1: .* no question with the id 'b'"):
        list(read_chains(path, questions=write(tmp_path / "in.jsonl", requests[0])))


def test_a_failed_request_does_not_end_the_streaming(tmp_path):
    path = write(tmp_path / "c.jsonl", {"custom_id": "a", "error": {"code": 1}}, *map(batch, "bcd"))
    with open(path, "a") as file:
        file.write("a line that is not reached")
    found = itertools.islice(read_chains(path), 3)
    assert [len(sampled.chains) for sampled in found] == [0, 2, 2]


def test_select_gates_a_batch_job_with_or_without_its_questions(tmp_path, capsys):
    thinking = {"message": {"reasoning_content": "2 + 2 = 4", "content": "The answer is 4."}}
    lines = [batch(name, [thinking] * 2) for name in "ab"]
    assert select(tmp_path, lines) == 0
    assert "data.questions=FILE" in capsys.readouterr().err
    assert [(r["id"], r["answer"], "messages" in r) for r in rows(tmp_path / "selected.jsonl")] == [
        (name, "4", False) for name in "ab"
    ]
    (tmp_path / "asked.csv").write_text(
        "ID;Question;Answer\nb;Two and three?;5\na;Two and two?;4\n"
    )
    assert select(tmp_path, lines, f"data.questions={tmp_path / 'asked.csv'}") == 0
    assert results(tmp_path)["gate"]["precision"] == 0.5
    assert "2 + 2 = 4" in rows(tmp_path / "selected.jsonl")[0]["messages"][1]["content"]


@pytest.mark.parametrize(
    ("column", "columns"),
    [
        ("chain", {}),
        ("Response", {}),
        ("completion", {}),
        ("mine", {"chains": "mine"}),
        ("mine", {"chain": "mine"}),
    ],
)
def test_one_chain_per_line_joins_by_question(tmp_path, column, columns):
    (tmp_path / "c.csv").write_text(
        f'id,question,{column},answer\n1,P,"a\n#### 3",\n2,Q,b,5\n3,P,,4\n'
    )
    assert list(read_chains(str(tmp_path / "c.csv"), columns)) == [
        Sampled(Question("1", "P", answer="4"), (Chain("a\n#### 3"), Chain(""))),
        Sampled(Question("2", "Q", answer="5"), (Chain("b"),)),
    ]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([{"chain": "a", "answer": n} for n in (1, 2)], "line 2: the answer is '2', but '1' in"),
        ([{"responses": "['a', ..., 'b']"}], "a list written as text"),
        ([{"output": "a", "text": "b"}], "either 'output' or 'text'"),
        ([{"chain": "a"}] * (MAX_CHAINS + 1), "above the limit"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, lines, message):
    with pytest.raises(UserError, match=message):
        list(
            read_chains(write(tmp_path / "c.jsonl", *({"question": "Q"} | line for line in lines)))
        )


@pytest.mark.parametrize(
    ("line", "columns", "expected"),
    [
        ({"custom_id": "a", "response": "x", "error": None}, {}, [("x", None)]),
        ({"response": {"error": "timeout"}}, {}, []),
        ({"chains": ["x", {"error": "timeout"}]}, {}, [("x", None), ("", None)]),
        ({"mine": None}, {"chains": "mine"}, [("", None)]),
        ({"response": '["x", "y"]'}, {}, [("x", None), ("y", None)]),
        ({"responses": ["x"], "finish_reason": ["length"]}, {}, [("x", "length")]),
        ({"text": "x", "meta_info": {"finish_reason": {"type": "length"}}}, {}, [("x", "length")]),
        ({"outputs": PLAIN}, {"chains": "outputs.text"}, [("So 4.", "stop"), ("So", "length")]),
        (
            {
                "response": {
                    "body": {"status": "incomplete", "output": [{"content": [{"text": "x"}]}]}
                }
            },
            {},
            [("x", "length")],
        ),
    ],
)
def test_further_shapes_keep_their_chains_and_ends(tmp_path, line, columns, expected):
    (found,) = read_chains(write(tmp_path / "c.jsonl", {"question": "Q"} | line), columns)
    assert [(chain.text, chain.finish_reason) for chain in found.chains] == expected


def test_repeating_ids_keep_equal_texts_apart(tmp_path):
    lines = [{"id": name, "question": "Which?", "output": "x"} for name in "abab"]
    found = read_chains(write(tmp_path / "c.jsonl", *lines))
    assert [(each.question.id, len(each.chains)) for each in found] == [("a", 2), ("b", 2)]


def test_a_question_under_another_name_is_not_taken_for_none(tmp_path):
    with pytest.raises(UserError, match=r"no column 'question' among .'id', 'problem', 'output'"):
        list(read_chains(write(tmp_path / "c.jsonl", {"id": 1, "problem": "Q", "output": "x"})))


def test_a_chain_that_ollama_cut_off_has_no_vote():
    lines = [
        {"question": "How many?", "response": "The answer is 12", "done_reason": reason}
        for reason in ("stop", "length")
    ]
    assert semicot_jax.gate(lines).decisions[0].answers == ["12", None]
