"""Tells whether a foreign key action can be replayed by value.

InnoDB matches and copies the stored bytes of a key, and a target holds only what SELECT makes of them.
"""

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.mysql.definition import INTEGER_BYTES, ColumnDefinition

# A target that cannot hold NUL in text has U+FFFD in its place.
NUL_STAND_IN = "\ufffd"
_TEXTS = ("char", "varchar")
_BINARIES = ("binary", "varbinary")


def may_be_altered_dates(parent: ColumnDefinition, values: pa.ChunkedArray) -> bool:
    """Zero dates and impossible ones arrive as NULL, but InnoDB matches them as it does any value."""
    return parent.type in ("date", "datetime", "timestamp") and values.null_count > 0


def carries_over(
    parent: ColumnDefinition, child: ColumnDefinition, values: pa.ChunkedArray, *, assigned: bool
) -> bool:
    """Whether these values of the parent are the same ones in the child, to be matched or else `assigned`."""
    if parent.type in _TEXTS and child.type in _TEXTS:
        if pc.any(pc.match_substring_regex(values, f"[\\x00{NUL_STAND_IN}]")).as_py():
            return False
        padding_shows = parent.type != child.type if assigned else _counts_spaces(child)
        return not padding_shows or _padded_alike(parent, child, values)
    if parent.type in _BINARIES and child.type in _BINARIES:
        return _padded_alike(parent, child, values)
    if parent.type in INTEGER_BYTES and child.type in INTEGER_BYTES:
        return True
    if parent.type != child.type:
        return False
    if parent.type in ("enum", "set"):
        return _numbered_alike(parent, child, assigned)
    return parent.scale == child.scale and (parent.length == child.length or parent.type == "year")


def _counts_spaces(column: ColumnDefinition) -> bool:
    return "_nopad_" in column.collation or "_0900_" in column.collation


def _padded_alike(parent: ColumnDefinition, child: ColumnDefinition, values: pa.ChunkedArray) -> bool:
    """Values that fill a column of fixed width get no padding there."""
    if (parent.type, parent.length) == (child.type, child.length):
        return True
    widths = {column.length for column in (parent, child) if column.type in ("char", "binary")}
    return all(
        len(value) == width and value[-1:] != " "
        for value in values.drop_null().to_pylist()
        for width in widths
    )


def _numbered_alike(parent: ColumnDefinition, child: ColumnDefinition, assigned: bool) -> bool:
    shorter, longer = sorted((parent.labels, child.labels), key=len)
    # The invalid ENUM value and the empty SET both print as ''.
    distinct = len({"", *longer}) == len(longer) + 1
    fits = not assigned or len(parent.labels) <= len(child.labels)
    return distinct and fits and longer[: len(shorter)] == shorter and parent.data_type == child.data_type
