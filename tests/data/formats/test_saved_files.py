"""Files as pandas, spreadsheets and compressors save them, and folders of such files."""

import bz2
import dataclasses
import gzip
import json

import pandas as pd
import pyarrow as pa
import pytest

from semicot_jax.answers import TASKS
from semicot_jax.data import imported
from semicot_jax.data.formats.chains_file import read_chains
from semicot_jax.data.formats.sources import read_questions
from semicot_jax.data.load import load_splits
from semicot_jax.data.retrieval import retrieve
from semicot_jax.errors import UserError
from semicot_jax.records import Chain, Question
from semicot_jax.settings import Data, Gate, Settings

TEXTS = ["Zoë's 1+1?", 'What is\n"2+1"?']
CHAINS = [["It's 2.", 'So "2".\n\\boxed{2}'], ["3", "The answer is 3."]]
FRAME = pd.DataFrame(
    {
        "question": TEXTS,
        "answer": [2, 3],
        "chains": CHAINS,
        "finish_reasons": [["stop", None], ["stop", "length"]],
        "logprobs": [[[-0.5], []], [[-1.0], [-2.5]]],
    }
)
EXPECTED = [
    (TEXTS[0], "2", (Chain(CHAINS[0][0], "stop", (-0.5,)), Chain(CHAINS[0][1]))),
    (TEXTS[1], "3", (Chain("3", "stop", (-1.0,)), Chain(CHAINS[1][1], "length", (-2.5,)))),
]
EXPORTS = {
    "default.csv": pd.DataFrame.to_csv,
    "default.csv.gz": pd.DataFrame.to_csv,
    "tabs.tsv": lambda frame, path: frame.to_csv(path, sep="\t"),
    "default.json": pd.DataFrame.to_json,
    "default.json.gz": pd.DataFrame.to_json,
    **{
        f"{orient}.json": lambda frame, path, orient=orient: frame.to_json(path, orient=orient)
        for orient in ("index", "split", "records", "table")
    },
    "indented.json": lambda frame, path: frame.to_json(path, indent=2),
    "lists.json": lambda frame, path: path.write_text(json.dumps(frame.to_dict("list"))),
    "lines.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "default.parquet": pd.DataFrame.to_parquet,
    "named.parquet.gzip": lambda frame, path: frame.to_parquet(path, compression="gzip"),
    "default.xlsx": pd.DataFrame.to_excel,
}


def lines(source, **options):
    found = read_chains(str(source), **options)
    return [(each.question.text, each.question.answer, each.chains) for each in found]


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def jsonl(*texts):
    return "".join(json.dumps({"question": text, "chains": ["1"]}) + "\n" for text in texts)


@pytest.mark.parametrize("name", EXPORTS)
def test_exports_of_pandas(tmp_path, name):
    EXPORTS[name](FRAME, tmp_path / name)
    assert lines(tmp_path / name) == EXPECTED


@pytest.mark.parametrize("name", ["default.json", "index.json", "split.json", "lists.json"])
def test_exports_under_other_column_names(tmp_path, name):
    EXPORTS[name](FRAME.rename(columns={"question": "problem", "chains": "runs"}), tmp_path / name)
    assert lines(tmp_path / name, columns={"question": "problem", "chains": "runs"}) == EXPECTED


@pytest.mark.parametrize("ids", [["x", "y"], [10, 20]])
@pytest.mark.parametrize(
    "name", ["default.csv", "default.json", "index.json", "split.json", "default.parquet"]
)
def test_an_index_of_ids_is_kept(tmp_path, name, ids):
    index = pd.RangeIndex(10, 30, 10, name="id") if ids[0] == 10 else pd.Index(ids, name="id")
    EXPORTS[name](FRAME.set_axis(index), tmp_path / name)
    assert [str(q.id) for q in read_questions(str(tmp_path / name))] == [*map(str, ids)]


@pytest.mark.parametrize("column", ["chains", "responses", "mine"])
def test_lists_that_went_through_parquet_are_printed_without_commas(tmp_path, column):
    pd.DataFrame({"question": TEXTS, column: CHAINS}).to_parquet(tmp_path / "a.parquet")
    pd.read_parquet(tmp_path / "a.parquet").to_csv(tmp_path / "a.csv")
    found = lines(tmp_path / "a.csv", columns={"chains": "mine"} if column == "mine" else {})
    assert [[chain.text for chain in chains] for *_, chains in found] == CHAINS


def test_a_list_cell_is_never_run(tmp_path):
    path = save(tmp_path / "a.csv", f"question,chains\nQ,\"[open('{tmp_path}/x', 'w'), 'a']\"\n")
    with pytest.raises(UserError, match=r"line 2: .*list"):
        lines(path)
    assert not (tmp_path / "x").exists()


def test_a_question_inside_a_dict_cell_or_a_single_object(tmp_path):
    row = {"doc": {"question": "Q", "answer": "5"}}
    pd.DataFrame([row]).to_csv(tmp_path / "a.csv")
    for path in (str(tmp_path / "a.csv"), save(tmp_path / "a.json", json.dumps(row))):
        [found] = read_questions(path, {"question": "doc.question", "answer": "doc.answer"})
        assert (found.text, found.answer) == ("Q", "5")


COMPRESS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}
TEXT_FORMATS = {
    "jsonl": jsonl("P", "Q"),
    "json": json.dumps([{"question": "P"}, {"question": "Q"}], indent=1),
    "csv": "question,answer\nP,1\nQ,2\n",
    "tsv": "question\tanswer\nP\t1\nQ\t2\n",
}


@pytest.mark.parametrize("codec", COMPRESS)
@pytest.mark.parametrize("suffix", TEXT_FORMATS)
def test_compressed_text_in_several_parts(tmp_path, codec, suffix):
    content = TEXT_FORMATS[suffix].encode()
    packed = COMPRESS[codec](content[:20]) + COMPRESS[codec](content[20:])
    path = save(tmp_path / f"q.{suffix}.{codec}", packed)
    assert [question.text for question in read_questions(path)] == ["P", "Q"]


@pytest.mark.parametrize("codec", COMPRESS)
def test_compressed_files_that_are_cut_or_plain_are_refused(tmp_path, codec):
    content = jsonl(*map(str, range(5000))).encode()
    for broken in (COMPRESS[codec](content)[:-12], content):
        with pytest.raises(UserError, match=rf"q.jsonl.{codec}: cannot be read"):
            read_questions(save(tmp_path / f"q.jsonl.{codec}", broken))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_the_encoding_reaches_every_text_file(tmp_path, encoding):
    def saved(name, text):
        return save(tmp_path / name, gzip.compress(text.encode(encoding)))

    asked = {n: saved(f"{n}.csv.gz", f"id,question,answer,chain\r\n1,{n}é€?,5,é") for n in "lutoq"}
    chains = saved("c.jsonl.gz", '{"id": 1, "chains": ["né"]}')
    data = Data(
        labeled=asked["l"],
        unlabeled=asked["u"],
        test=asked["t"],
        open=asked["o"],
        questions=asked["q"],
        chains=chains,
        calibration=chains,
        encoding=encoding,
    )
    task = TASKS["number"]
    splits = load_splits(dataclasses.replace(data, chains=""), task, seed=0)
    [pool] = imported.pool_chains(data, task)
    settings = Settings(data=data, gate=Gate(target_precision=0.9))
    [calibration] = imported.calibration_chains(settings, task).values()
    found = [*splits.labeled, *splits.unlabeled, *splits.test, pool.question, calibration.question]
    found += retrieve(data, task, [pool.question], (), 1)
    assert [question.text for question in found] == [f"{n}é€?" for n in "lutqqo"]
    assert pool.chains == calibration.chains == (Chain("né"),)


def test_undecodable_text_names_its_line_and_the_setting(tmp_path):
    path = save(tmp_path / "q.csv", ("question\n" + "plain\n" * 5000 + "café\n").encode("cp1252"))
    with pytest.raises(UserError, match=r"line 5002: not UTF-8 text.*data\.encoding"):
        read_questions(path)
    with pytest.raises(UserError, match=r"not UTF-16 text.*data\.encoding"):
        read_questions(path, encoding="utf-16")
    for name in ("windows", "rot13", ""):
        with pytest.raises(UserError, match=f"data.encoding is '{name}', which is not"):
            read_questions(path, encoding=name)


def test_a_folder_is_read_in_every_format(tmp_path, caplog):
    save(tmp_path / "part0.jsonl", jsonl("0"))
    save(tmp_path / "part1.jsonl.gz", gzip.compress(jsonl("1").encode()))
    save(tmp_path / "part2.json", jsonl("2", "3"))
    save(tmp_path / "part3.JSONL", jsonl("4"))
    save(tmp_path / "part4.ndjson", jsonl("5"))
    save(tmp_path / "part5.json", jsonl("6"))
    pd.DataFrame({"question": ["7"], "chains": [["1"]]}).to_parquet(tmp_path / "part6.parquet")
    for name in ("README.md", "LICENSE", "_SUCCESS", ".gitattributes", "~$part7.xlsx"):
        save(tmp_path / name, "Not data.")
    for source in (tmp_path, tmp_path / "*"):
        assert [text for text, *_ in lines(source)] == list("01234567")
        assert [question.text for question in read_questions(str(source))] == list("01234567")
    assert not caplog.text


def test_other_files_are_named_once(tmp_path, caplog):
    save(tmp_path / "a.jsonl", jsonl("P"))
    save(tmp_path / "more/b.jsonl", jsonl("Q"))
    save(tmp_path / "run.log", "Started.")
    save(tmp_path / "args.json", '{"temperature": 0.7}')
    assert len(lines(tmp_path)) == len(lines(tmp_path)) == 1
    assert caplog.text.count("left out ['args.json', 'more', 'run.log']") == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.jsonl.xz", "", "this format cannot be read"),
        ("b.json", '[{"id": 1, "responses": ["1"]}]', "no column 'question'"),
        ("b.xls", "", "this format cannot be read"),
        ("b.parquet", "", "not a readable Parquet file"),
        ("b.json", '{"question": "cut', "not valid JSON"),
        ("b.csv", "prompt,response\nQ,4\n", "no column 'question'"),
        ("a.jsonl.gz", gzip.compress(jsonl("P").encode(), mtime=0), "may be a copy of a.jsonl"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_data_file_that_cannot_be_used_stops_the_folder(tmp_path, name, content, message):
    save(tmp_path / "a.jsonl", jsonl("P"))
    save(tmp_path / name, content)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        lines(tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("summary.csv", "model,accuracy\nqwen,0.5\n"),
        ("metrics.json", '[{"step": 1, "accuracy": 0.5}]'),
        ("args.json", '{"prompt": "cot", "output": "runs/a"}'),
        ("run.log.gz", ""),
    ],
)
def test_a_runs_reports_and_settings_are_left_out(tmp_path, caplog, name, content):
    save(tmp_path / "a.jsonl", jsonl("P"))
    save(tmp_path / name, content)
    assert [text for text, *_ in lines(tmp_path)] == ["P"]
    assert f"left out ['{name}']" in caplog.text


def test_a_glob_names_the_subfolders_that_it_does_not_open(tmp_path, caplog):
    save(tmp_path / "license.jsonl", jsonl("P"))
    save(tmp_path / "more/b.jsonl", jsonl("Q"))
    assert len(lines(tmp_path / "**")) == 2
    assert not caplog.text
    assert len(lines(tmp_path / "*")) == 1
    assert "left out ['more']" in caplog.text


def test_a_shard_without_its_header_stops_the_folder(tmp_path):
    save(tmp_path / "a.csv", "question,response\nP,1\n")
    save(tmp_path / "b.csv", "Q,2\n")
    with pytest.raises(UserError, match=r"b.csv, line 1: no column 'question'"):
        lines(tmp_path)


def test_a_workdirs_chains_are_read_without_its_other_stores(tmp_path, caplog):
    for folder in (tmp_path, tmp_path / "test-0123"):
        save(folder / "recipe.json", '{"prompt": "Q: {}", "seed": 0}')
        save(folder / "ab12.jsonl", jsonl(folder.name))
    assert [text for text, *_ in lines(tmp_path)] == [tmp_path.name]
    assert not caplog.text
    for name in ("recipe.json", "ab12.jsonl"):
        (tmp_path / name).unlink()
    with pytest.raises(UserError, match="found no data files"):
        lines(tmp_path)


def test_shards_of_a_dataset_have_ids_that_other_shards_do_not_change(tmp_path):
    def shard(name, *texts):
        pd.DataFrame({"question": texts}).to_parquet(tmp_path / "data" / name)

    save(tmp_path / "README.md", "# A dataset")
    (tmp_path / "data").mkdir()
    shard("train-0.parquet", "P", "Q")
    shard("train-2.parquet", "S")
    before = read_questions(str(tmp_path))
    assert before[2] == Question("data/train-2.parquet:1", "S")
    shard("train-1.parquet", "R")
    after = read_questions(str(tmp_path))
    assert len({question.id for question in after}) == 4
    assert [after[0], after[1], after[3]] == before
    shard("test-0.parquet", "T")
    with pytest.raises(UserError, match=r"several splits.*data/test-\*\.parquet"):
        read_questions(str(tmp_path))
    assert [q.text for q in read_questions(f"{tmp_path}/data/train-*.parquet")] == list("PQRS")
