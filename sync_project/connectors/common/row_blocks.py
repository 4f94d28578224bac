"""Rows that a driver gives one by one, as Python objects."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from sync_project.model.gathering import gathered

_BLOCK_BYTES = 8 << 20
_CELL_BYTES = 32  # in the row, and later in Arrow


def in_blocks(rows: Iterable[tuple[Any, ...]]) -> Iterator[list[tuple[Any, ...]]]:
    """A few megabytes at a time, however wide or long the rows are."""
    return gathered(rows, _size, _BLOCK_BYTES)


def _size(row: tuple[Any, ...]) -> int:
    return _CELL_BYTES * len(row) + sum(map(sys.getsizeof, filter(None, row)))
