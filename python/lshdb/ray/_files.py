"""Parquet files as row groups. The engine says which files hold rows, and what their partitions are."""

import json
import os
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.dataset
import pyarrow.fs

from lshdb import _lshdb
from lshdb.errors import InputError

# As nanoseconds, the times outside 1677 to 2262 would wrap.
_PARQUET = pyarrow.dataset.ParquetFileFormat(read_options={"coerce_int96_timestamp_unit": "us"})
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "_spark_metadata": "Spark", ".metadata.json": "Iceberg"}


@dataclass(frozen=True)
class RowGroup:
    fragment: Any
    partition: dict[str, Any]
    rows: slice
    """Its rows in its file."""
    file_rows: int

    def to_table(self) -> Any:
        """With the columns of its partition, which like an index of pandas are labels and never dimensions."""
        table = self.fragment.to_table(use_threads=False)
        keys = [key for key in self.partition if key not in table.column_names]
        for key in keys:
            table = table.append_column(key, pa.repeat(self.partition[key], len(table)))
        levels = (table.schema.pandas_metadata or {}).get("index_columns", [])
        for level in levels:
            labels = range(level["start"], level["stop"], level["step"]) if isinstance(level, dict) else ()
            if isinstance(labels, range) and len(labels) == self.file_rows:
                level.update(start=labels[self.rows].start, stop=labels[self.rows].stop)
        return table.replace_schema_metadata({"pandas": json.dumps({"index_columns": [*self.partition, *levels]})})


def _listed_remotely(url: str) -> tuple[Any, list[str]]:
    """The engine reads the log of a table only on a mounted disk."""
    system, root = pyarrow.fs.FileSystem.from_uri(url)
    if system.get_file_info(root).is_file:
        return system, [root]
    paths = [entry.path for entry in system.get_file_info(pyarrow.fs.FileSelector(root, recursive=True))]
    for mark, kind in _LOGS.items():
        if any(part.endswith(mark) for path in paths for part in path.split("/")):
            raise InputError(f"the source is a {kind} table, whose files include old rows; give a Ray Dataset of it")
    return system, sorted(pyarrow.dataset.dataset(root, filesystem=system, format=_PARQUET).files)


def row_groups(locations: list[str]) -> list[tuple[RowGroup, int]]:
    """Each with its number of rows."""
    paths: list[str] = []
    systems: dict[str, Any] = {}
    for location in locations:
        # A worker has its own working directory.
        system, found = _listed_remotely(location) if "://" in location else (None, [os.path.abspath(location)])
        paths += found
        systems |= dict.fromkeys(found, system)
    groups = []
    for path, partition in _lshdb.parquet_files(paths):
        file, start = _PARQUET.make_fragment(path, systems.get(path) or pyarrow.fs.LocalFileSystem()), 0
        for fragment in file.split_by_row_group():
            rows = fragment.row_groups[0].num_rows
            groups.append((RowGroup(fragment, partition, slice(start, start + rows), file.metadata.num_rows), rows))
            start += rows
    return groups
