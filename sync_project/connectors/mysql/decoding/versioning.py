"""The binlog of a system-versioned table has its history too, and logs a DELETE as an update of ROW END."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.mysql.decoding.errors import DecodeError
from sync_project.connectors.mysql.decoding.images import Images
from sync_project.connectors.mysql.definition import ROW_END, ColumnDefinition, TableDefinition

_HIDDEN_PERIOD = (
    ColumnDefinition("row_start", "timestamp", scale=6),
    ColumnDefinition("row_end", "timestamp", scale=6, expression=ROW_END),
)
# A current row ends at the greatest value of its type. For TIMESTAMP, MariaDB 11.5 moved that from 2038 to 2106.
_NEVER = pa.array([2**31 * 10**6 - 1, 2**32 * 10**6 - 1, 2**64 - 1], pa.uint64())


def as_logged(definition: TableDefinition) -> TableDefinition:
    """With the period columns that the server hides."""
    if not definition.versioned or definition.row_end:
        return definition
    return replace(definition, columns=definition.columns + _HIDDEN_PERIOD)


def current_images(images: Images, definition: TableDefinition) -> Iterator[Images]:
    """What these images, decoded `as_logged`, do to the current rows."""
    ends = images.rows.table.column((definition.row_end or _HIDDEN_PERIOD[1]).name).combine_chunks()
    numbers = (ends.cast(pa.int64()) if pa.types.is_timestamp(ends.type) else ends).cast(pa.uint64())
    if ends.filter(pc.invert(images.after)).null_count:
        raise DecodeError("A row of a system-versioned table was logged without its ROW END.")
    if images.operation == "update":
        numbers = pc.fill_null_forward(numbers)
    current = pc.or_(pc.is_in(numbers, _NEVER), pc.is_null(numbers))
    images = _without_hidden(images, [column.name for column in definition.columns])
    if images.operation != "update":
        if current.true_count:
            yield _taken(images, pc.indices_nonzero(current))
        return
    flags, start = current.to_pylist(), 0
    for (was_current, is_current), run in groupby(zip(flags[::2], flags[1::2], strict=True)):
        end = start + 2 * len(list(run))
        if was_current and is_current:
            yield _taken(images, pa.arange(start, end))
        elif was_current:
            yield replace(_taken(images, pa.arange(start, end, 2)), operation="delete", after_columns=None)
        elif is_current:
            raise DecodeError("A row of a system-versioned table came back from its history.")
        start = end


def _taken(images: Images, numbers: pa.Array) -> Images:
    return replace(images, rows=images.rows.take(numbers), after=images.after.take(numbers))


def _without_hidden(images: Images, names: list[str]) -> Images:
    def visible(present: tuple[str, ...] | None) -> tuple[str, ...] | None:
        kept = tuple(name for name in present or () if name in names)
        return None if present is None or len(kept) == len(names) else kept

    return replace(
        images,
        rows=images.rows.with_table(images.rows.table.select(names)),
        before_columns=visible(images.before_columns),
        after_columns=visible(images.after_columns),
    )
