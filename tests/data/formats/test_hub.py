import socket
from pathlib import Path

import datasets
import numpy as np
import pytest
import tensorflow_datasets as tfds

from semicot_jax.data.formats.sources import read_questions
from semicot_jax.errors import UserError
from semicot_jax.records import Question


@pytest.fixture(autouse=True)
def no_network(monkeypatch, tmp_path):
    """Stops every look-up and connection, and fails the test that tried one."""
    attempts = []

    def refuse(*args, **kwargs):
        attempts.append(args)
        raise OSError("tests are offline")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr("tensorflow_datasets.core.utils.gcs_utils._is_gcs_disabled", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    yield
    assert not attempts


@pytest.mark.parametrize(
    ("names", "choices", "expected"),
    [
        (["A", "B", "C"], ["x", "y", "z"], "B"),
        (["1", "2", "3"], ["2", "3", "1"], "B"),
        (["ending0", "ending1"], ["x", "y"], "B"),
        (["no", "yes"], ["yes", "no"], "yes"),
        (["2", "4"], ["4", "2"], "4"),
        (["no", "yes"], [], "yes"),
    ],
)
def test_class_labels(tmp_path, names, choices, expected):
    rows = {"question": ["P", "Q"], "choices": [choices] * 2, "label": [1, -1]}
    data = datasets.Dataset.from_dict(rows).cast_column("label", datasets.ClassLabel(names=names))
    data.save_to_disk(tmp_path / "saved")
    questions = read_questions(f"hf:{tmp_path}/saved", {"answer": "label"})
    assert [question.answer for question in questions] == [expected, None]


def test_a_dataset_folder_is_read_without_telling_the_hub(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
    for split in ("train", "test"):
        data = datasets.Dataset.from_dict({"question": [split], "answer": ["2+2\n#### 4"]})
        data.to_parquet(tmp_path / "d" / f"{split}.parquet")
    assert read_questions(f"hf:{tmp_path}/d") == [Question(1, "train", (), "4", "2+2")]
    assert read_questions(f"hf:{tmp_path}/d@test")[0].origin == f"hf:{tmp_path}/d@test, row 1"
    assert read_questions(f"hf:{tmp_path}/d@test")[0].text == "test"
    assert not datasets.config.HF_HUB_OFFLINE
    with pytest.raises(UserError, match=r"dev.*train"):
        read_questions(f"hf:{tmp_path}/d@dev")


def test_a_folder_of_tables_is_not_retyped(tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/train.csv").write_text("question,answer\nP,007\nQ,1.10\n")
    assert [q.answer for q in read_questions(f"hf:{tmp_path}/d")] == ["007", "1.10"]


def test_a_hub_name_is_passed_on_with_its_config_and_split(monkeypatch):
    def load_dataset(name, config, split):
        return datasets.Dataset.from_dict({"question": [f"{name} {config} {split}"]})

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    assert read_questions("hf:org/sums:hard@test[:5]")[0].text == "org/sums hard test[:5]"


@pytest.mark.parametrize("prefix", ["hf", "tfds"])
def test_a_missing_folder_is_not_looked_up_as_a_name(tmp_path, prefix):
    with pytest.raises(UserError, match="folder"):
        read_questions(f"{prefix}:{tmp_path}/absent")


class LittleQuiz(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    pkg_dir_path = Path(__file__).parent

    def _info(self):
        features = {
            "prompt": tfds.features.Text(),
            "choices": tfds.features.Sequence(tfds.features.Text()),
            "label": tfds.features.ClassLabel(names=["1", "2"]),
            "meta": {"score": np.float32, "id": np.int64},
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        return {split: self._generate_examples(split) for split in ("train", "test")}

    def _generate_examples(self, split):
        meta = {"score": 0.1, "id": 7}
        yield 0, {"prompt": f"{split} 二", "choices": ["x", "y"], "label": 1, "meta": meta}


def test_a_tfds_dataset_is_built_by_name_and_read_from_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tensorflow_datasets.core.constants.DATA_DIR", str(tmp_path))
    folder = tmp_path / "little_quiz/1.0.0"
    columns = {"question": "prompt", "answer": "label", "id": "meta.id", "chain": "meta.score"}
    for source, text in [("little_quiz", "train 二"), (f"{folder}@test", "test 二")]:
        expected = Question(7, text, ("x", "y"), "B", "0.1")
        assert read_questions(f"tfds:{source}", columns) == [expected]
    with pytest.raises(UserError, match="dev"):
        read_questions(f"tfds:{folder}@dev", columns)
