import gzip
import io

import pandas as pd
import pytest

from semicot_jax.data.formats.sources import read_questions

pytestmark = pytest.mark.slow


def test_a_folder_and_a_glob_in_a_bucket(bucket):
    folder = bucket / "pool"
    folder.mkdir()
    (folder / "README.md").write_text("Three shards.")
    (folder / "a.jsonl.gz").write_bytes(gzip.compress(b'{"question": "P"}\n'))
    (folder / "b.parquet").write_bytes(pd.DataFrame({"question": ["Q"]}).to_parquet())
    pd.DataFrame({"question": ["R"]}).to_excel(workbook := io.BytesIO())
    (folder / "c.xlsx").write_bytes(workbook.getvalue())
    for source in (folder, folder / "*"):
        found = [(question.id, question.text) for question in read_questions(str(source))]
        assert found == [("a.jsonl.gz:1", "P"), ("b.parquet:1", "Q"), ("c.xlsx:2", "R")]
