"""Verifies a file or a store, and sums it up in one line."""

import argparse
import sys
from pathlib import Path

from . import FormatError, Index, Store, verify


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m reader", description=__doc__)
    parser.add_argument("path", type=Path, metavar="FILE_OR_STORE")
    path = parser.parse_args().path
    try:
        source = Store(path) if path.is_dir() else Index(path)
        verify(source)
    except (FormatError, OSError) as error:
        sys.exit(f"{path}: {error}")
    if isinstance(source, Store):
        layout = f"parts={len(source.parts)} unsealed_rows={len(source.unsealed)}"
    else:
        layout = f"tables={source.shape.tables} buckets={source.shape.buckets}"
    recipe = source.recipe
    print(f"{path}: ok, {recipe.family} {recipe.metric} rows={len(source.rows)} dim={source.dim} {layout}")


if __name__ == "__main__":
    main()
