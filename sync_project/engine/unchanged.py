"""Keeps a new copy of an INSERT from redoing what only the past knew: lookups, the clock and times of change."""

from collections.abc import Sequence
from contextlib import closing
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.engine.cowriters import keys_destination
from sync_project.engine.inserting import Inserting
from sync_project.engine.reduction import positions_in
from sync_project.engine.shaping import query_shape
from sync_project.model.plan import Feed
from sync_project.model.rows import Rows, no_rows
from sync_project.model.state import UnitState
from sync_project.model.target import DIGEST, BaseTarget, Destination


def copied_results(feed: Feed, state: UnitState, rows: Rows) -> Rows:
    """Source rows as the stage has them. One whose digest is as it was keeps its result. Any thread may call it."""
    inserting, keys = Inserting(feed, state), keys_destination(state)
    results, stage = inserting.results(rows), inserting.stage.schema
    if not (keys and stage.find(DIGEST) and state.query == query_shape(feed) and len(rows)):
        return results
    known_by = inserting.into.schema.key or inserting.into.schema.names
    if keys.schema.key != stage.key or not all(map(keys.schema.find, known_by)):
        return results
    carried = inserting.carried(rows)
    try:
        with closing(feed.target.connect()) as target:
            olds = _old_results(target, inserting, keys, carried.select(stage.key))
        if not keys.schema.find(DIGEST):  # the first release kept none
            olds = olds.append_column(DIGEST, inserting.digests_of_results(olds))
        found = positions_in(carried, olds.select([*stage.key, DIGEST]))
        olds, unchanged = olds.take(found.drop_null()), carried.filter(pc.is_valid(found))
        columns = {n: (unchanged if n in carried.column_names else olds).column(n) for n in stage.names}
        olds = pa.table(columns).cast(results.table.schema)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # a column has been given another kind of type
        return results
    return _merged(results, olds, stage.key, inserting.volatile)


def _old_results(target: BaseTarget, inserting: Inserting, keys: Destination, wanted: pa.Table) -> pa.Table:
    """The rows that the table has for these source keys, with the columns of the table of keys."""
    into = inserting.into
    wanted = wanted.cast(no_rows(map(keys.schema.column, wanted.column_names)).schema)
    noted = _scanned(target, keys, wanted)
    if not into.schema.key:
        return noted
    written = noted.select(into.schema.key).cast(no_rows(map(into.schema.column, into.schema.key)).schema)
    rows = _scanned(target, into, written)
    # A row with none of our values may have been deleted, and made again by another INSERT.
    if filled := [
        pc.is_valid(rows.column(name)) for name in into.schema.names if name not in into.schema.key
    ]:
        rows = rows.filter(reduce(pc.or_, filled))
    noted = noted.take(positions_in(rows, written))
    for name in set(noted.column_names) - set(rows.column_names):
        rows = rows.append_column(name, noted.column(name))
    return rows


def _scanned(target: BaseTarget, place: Destination, keys: pa.Table) -> pa.Table:
    blocks = target.scan(place, place.schema.names, keys) if len(keys) else ()
    return pa.concat_tables([no_rows(place.schema.columns), *blocks])


def _merged(results: Rows, olds: pa.Table, key: Sequence[str], volatile: set[str]) -> Rows:
    """The other columns are computed anew, so that a copy still mends them."""
    table = results.table
    found = positions_in(table, olds.select(key))
    for name in volatile:
        values = pc.if_else(pc.is_valid(found), olds.column(name).take(found), table.column(name))
        table = table.set_column(table.column_names.index(name), name, values)
    # A lookup or the clock would now filter these out.
    dropped = olds.filter(pc.is_null(positions_in(olds, table.select(key))))
    return Rows.concat([results.with_table(table), Rows(dropped)])
