"""Reads the rows of a Parquet file."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from etils import epath

from semicot_jax.data.formats import files
from semicot_jax.errors import UserError


def parquet_rows(path: epath.Path) -> Iterator[files.Row]:
    """Yields the rows of a Parquet file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    numbers = itertools.count(1)
    with files.opened(path) as file:
        try:
            table = pq.ParquetFile(file)
            ranges = _named_ranges(table.schema_arrow.pandas_metadata or {})
            for batch in table.iter_batches(batch_size=256):
                # Python would widen a float32 0.1 to 0.10000000149, so those go through text.
                for i, field in enumerate(batch.schema):
                    if field.type == pa.float32():
                        exact = batch[i].cast(pa.string()).cast(pa.float64())
                        batch = batch.set_column(i, field.name, exact)
                for values in batch.to_pylist():
                    number = next(numbers)
                    index = {name: next(counter) for name, counter in ranges.items()}
                    yield files.Row(number, f"{path}, row {number}", index | values)
        except pa.ArrowException as error:
            raise UserError(f"{path}: not a readable Parquet file ({error})") from error


def _named_ranges(pandas_metadata: Mapping[str, Any]) -> dict[str, Iterator[int]]:
    """Returns the values of an evenly spaced index such as `id`, which pandas does not store."""
    return {
        str(index["name"]): itertools.count(index["start"], index["step"])
        for index in pandas_metadata.get("index_columns", ())
        if isinstance(index, dict) and index.get("name")
    }
