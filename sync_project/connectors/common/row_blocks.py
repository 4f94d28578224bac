"""Rows that a driver gives one by one, as Python objects."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

_BLOCK_BYTES = 8 << 20
_CELL_BYTES = 32  # in the row, and later in Arrow


def in_blocks(rows: Iterable[tuple[Any, ...]]) -> Iterator[list[tuple[Any, ...]]]:
    """A few megabytes at a time, however wide or long the rows are."""
    block, size = [], 0
    for row in rows:
        block.append(row)
        size += _CELL_BYTES * len(row) + sum(map(sys.getsizeof, filter(None, row)))
        if size >= _BLOCK_BYTES:
            yield block
            block, size = [], 0
    if block:
        yield block
