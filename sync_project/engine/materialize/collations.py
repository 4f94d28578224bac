"""Narrows an update that matches text by a source's collation down to the exact values that a table has."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.interfaces.source import Source
from sync_project.model.cascades import NUL_STAND_IN
from sync_project.model.changes import UpdateWhere
from sync_project.model.errors import TableError
from sync_project.model.zero_dates import as_python

_MOST_SPELLINGS = 50_000


def respelt(
    update: UpdateWhere, source: Source, spellings_in_use: Callable[[int], pa.Table | None]
) -> UpdateWhere:
    """`spellings_in_use` takes a limit, and gives the table's values that may match."""
    if not update.collations:
        return update
    spellings = spellings_in_use(_MOST_SPELLINGS)
    if spellings is None:
        raise TableError("a foreign key action on text could not be narrowed down to its rows")
    names = update.match.column_names
    spellings = spellings.rename_columns(names)

    def sort_keys(table: pa.Table) -> Iterator[tuple[object, ...]]:
        columns = ((update.collations.get(name), as_python(table.column(name))) for name in names)
        return zip(*(source.sort_keys(by, values) if by else values for by, values in columns), strict=True)

    wanted = {key: index for index, key in enumerate(sort_keys(update.match))}
    if not wanted.keys().isdisjoint(sort_keys(_with_nuls(spellings, update.collations))):
        raise TableError("a foreign key action may have reached text with a NUL, which its collation ignores")
    pairs = [(n, wanted[key]) for n, key in enumerate(sort_keys(spellings)) if key in wanted]
    found, origins = (pa.array([pair[side] for pair in pairs], pa.int64()) for side in (0, 1))
    assign = None if update.assign is None else update.assign.take(origins)
    return replace(update, match=spellings.take(found), assign=assign, collations={})


def _with_nuls(spellings: pa.Table, texts: Collection[str]) -> pa.Table:
    """The rows in which the sink may have replaced a NUL, as the source would then hold them."""
    altered = spellings.filter(
        reduce(pc.or_, (pc.match_substring(spellings[n], NUL_STAND_IN) for n in texts))
    )
    restored = {name: pc.replace_substring(altered[name], NUL_STAND_IN, "\0") for name in texts}
    return pa.table({name: restored.get(name, altered[name]) for name in altered.column_names})
