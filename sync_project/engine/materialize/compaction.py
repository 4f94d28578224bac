"""From a sequence of row images to one operation per key."""

from collections.abc import Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.model.changes import CHANGE_KIND
from sync_project.model.destination import Deletes, Destination, NetChanges
from sync_project.model.errors import not_unique
from sync_project.model.rows import Rows, key_text, row_numbers_by_key
from sync_project.model.settings import Mutation

_FEW_ROWS = 100
_PLAIN_TYPES = (pa.int32(), pa.int64(), pa.large_string(), pa.large_binary(), pa.int16(), pa.int8())


def without_ignored(
    into: Destination, rows: Rows, after: pa.BooleanArray, key: Sequence[str]
) -> tuple[Rows, pa.BooleanArray]:
    """Leaves out the deletes, and the updates within one key, that the destination is to ignore."""
    wanted = after if into.deletes is Deletes.IGNORE else None
    if into.mutation is Mutation.IGNORE and key:
        table, kinds = rows.table, rows.table.column(CHANGE_KIND)
        numbers = pa.arange(0, len(rows))
        partner = pc.add(
            numbers, pc.subtract(*(pc.equal(kinds, kind).cast(pa.int64()) for kind in ("-U", "+U")))
        )
        same_key = (pc.equal(table.column(name), table.column(name).take(partner)) for name in key)
        counts = pc.invert(reduce(pc.and_, same_key, pc.not_equal(partner, numbers))).combine_chunks()
        wanted = counts if wanted is None else pc.and_(wanted, counts)
    return (rows, after) if wanted is None else (rows.take(pc.indices_nonzero(wanted)), after.filter(wanted))


def rekeyed_changes(
    rows: Rows, after: pa.BooleanArray, source_key: Sequence[str], into: Destination
) -> NetChanges:
    """For a table with a key of its own, which two rows may share for a moment within a transaction."""
    first, last = key_ends(rows, source_key)
    olds, news = first.filter(pc.invert(after.take(first))), last.filter(after.take(last))
    return replaced_by(rows.take(olds), rows.take(news), into.schema.key, into)


def replaced_by(olds: Rows, news: Rows, key: Sequence[str], into: Destination) -> NetChanges:
    """The changes that turn some rows into others. Raises TableError if two of `news` have one key."""
    olds, count = olds.with_table(olds.table.select(news.table.column_names)), len(news)
    fresh = pa.repeat(True, count)
    if key:
        first, last = key_ends(Rows(pa.concat_tables([news.table.select(key), olds.table.select(key)])), key)
        if pc.less(first, count).true_count < count:
            first, last = key_ends(news, key)
            raise not_unique(
                into.table,
                key_text(news.table.take(first.filter(pc.not_equal(first, last))), into.schema.key, 0),
            )
        last = last.take(pc.sort_indices(first))  # the keys of `news` in their order, then the others
        fresh, olds = pc.less(last[:count], count), olds.take(pc.subtract(last[count:], count))
    return NetChanges(
        Rows.concat([olds, news]),
        gone=pa.concat_arrays([pa.repeat(True, len(olds)), pa.repeat(False, count)]),
        fresh=pa.concat_arrays([pa.repeat(False, len(olds)), fresh]),
    )


def key_ends(rows: Rows, key: Sequence[str]) -> tuple[pa.Array, pa.Array]:
    """The numbers of each key's first row, and of its last."""
    columns = [*map(rows.table.column, key)]
    if len(rows) <= _FEW_ROWS and all(column.type in _PLAIN_TYPES for column in columns):
        return _few_key_ends(columns)
    first, last = row_numbers_by_key(columns, "min", "max")
    return first, last


def _few_key_ends(columns: Sequence[pa.ChunkedArray]) -> tuple[pa.Array, pa.Array]:
    """Setting up Arrow's grouping takes longer than this does."""
    first: dict[object, int] = {}
    last = {}
    for number, values in enumerate(zip(*(column.to_pylist() for column in columns), strict=True)):
        first.setdefault(values, number)
        last[values] = number
    return pa.array(first.values(), pa.int64()), pa.array(last.values(), pa.int64())


def net_changes(rows: Rows, after: pa.BooleanArray, key: Sequence[str], into: Destination) -> NetChanges:
    """A key's last image says what it holds now, and its first whether it was there before.

    Keys are compared as the target compares them, so one that changes only its letter case is two.
    """
    if not key or (
        after.true_count == len(after) and into.deletes is not Deletes.IGNORE
    ):  # inserts alone repeat no key
        return NetChanges(rows, gone=pc.invert(after), fresh=after)
    first, last = key_ends(rows, key)
    if into.deletes is Deletes.IGNORE and into.mutation is Mutation.IGNORE:
        last = first
    present = after.take(last)
    gone, new = pc.invert(present), after.take(first)
    return NetChanges(rows.take(last), gone, pc.and_(present, new), pc.and_(gone, new).true_count)
