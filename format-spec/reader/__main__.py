"""Verifies a file, a store or a copy of a published store, and sums it up in one line."""

import argparse
import sys
from pathlib import Path

from . import FormatError, Index, Published, Store, verify
from .published import COMMIT_NAME
from .snapshot import Snapshot


def read(path: Path) -> Index | Snapshot:
    if not path.is_dir():
        return Index(path)
    return Published(path) if (path / COMMIT_NAME).exists() else Store(path)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m reader", description=__doc__)
    parser.add_argument("path", type=Path, metavar="FILE_OR_FOLDER")
    path = parser.parse_args().path
    try:
        source = read(path)
        verify(source)
    except (FormatError, OSError) as error:
        sys.exit(f"{path}: {error}")
    if isinstance(source, Snapshot):
        layout = f"parts={len(source.parts)} unsealed_rows={len(source.unsealed)}"
    else:
        layout = f"tables={source.shape.tables} buckets={source.shape.buckets}"
    if isinstance(source, Published):
        layout += f" sequence={source.commit.sequence} bundles={len(source.commit.bundles)}"
    recipe = source.recipe
    print(f"{path}: ok, {recipe.family} {recipe.metric} rows={len(source.rows)} dim={source.dim} {layout}")


if __name__ == "__main__":
    main()
