"""Keeps a new snapshot of an INSERT from redoing the lookups, clock readings and change times of unchanged rows."""

from collections.abc import Sequence
from contextlib import closing
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.engine.materialize.insert.results import Results, keys_destination
from sync_project.engine.materialize.transform import query_shape
from sync_project.engine.state.task_state import TaskState
from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.sink import Sink
from sync_project.model.destination import Destination
from sync_project.model.rows import Rows, no_rows, positions_in
from sync_project.model.stages import DIGEST


def snapshot_results(mapping: TableMapping, state: TaskState, rows: Rows) -> Rows:
    """Source rows as the stage has them. One whose digest is as it was keeps its result. Any thread may call it."""
    results, keys = Results(mapping, state), keys_destination(state)
    news, stage = results.of(rows), results.stage.schema
    if not (keys and stage.find(DIGEST) and state.query == query_shape(mapping) and len(rows)):
        return news
    known_by = results.into.schema.key or results.into.schema.names
    if keys.schema.key != stage.key or not all(map(keys.schema.find, known_by)):
        return news
    carried = results.carried(rows)
    try:
        with closing(mapping.target.connect()) as sink:
            olds = _old_results(sink, results, keys, carried.select(stage.key))
        if not keys.schema.find(DIGEST):  # the first release kept none
            olds = olds.append_column(DIGEST, results.digests_of_results(olds))
        found = positions_in(carried, olds.select([*stage.key, DIGEST]))
        olds, unchanged = olds.take(found.drop_null()), carried.filter(pc.is_valid(found))
        columns = {n: (unchanged if n in carried.column_names else olds).column(n) for n in stage.names}
        olds = pa.table(columns).cast(news.table.schema)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # a column has been given another kind of type
        return news
    return _merged(news, olds, stage.key, results.volatile)


def _old_results(sink: Sink, results: Results, keys: Destination, wanted: pa.Table) -> pa.Table:
    """The rows that the table has for these source keys, with the columns of the table of keys."""
    into = results.into
    wanted = wanted.cast(no_rows(map(keys.schema.column, wanted.column_names)).schema)
    noted = _scanned(sink, keys, wanted)
    if not into.schema.key:
        return noted
    written = noted.select(into.schema.key).cast(no_rows(map(into.schema.column, into.schema.key)).schema)
    rows = _scanned(sink, into, written)
    # A row with none of our values may have been deleted, and made again by another INSERT.
    if filled := [
        pc.is_valid(rows.column(name)) for name in into.schema.names if name not in into.schema.key
    ]:
        rows = rows.filter(reduce(pc.or_, filled))
    noted = noted.take(positions_in(rows, written))
    for name in set(noted.column_names) - set(rows.column_names):
        rows = rows.append_column(name, noted.column(name))
    return rows


def _scanned(sink: Sink, place: Destination, keys: pa.Table) -> pa.Table:
    blocks = sink.scan(place, place.schema.names, keys) if len(keys) else ()
    return pa.concat_tables([no_rows(place.schema.columns), *blocks])


def _merged(news: Rows, olds: pa.Table, key: Sequence[str], volatile: set[str]) -> Rows:
    """The other columns are computed anew, so that a copy still mends them."""
    table = news.table
    found = positions_in(table, olds.select(key))
    for name in volatile:
        values = pc.if_else(pc.is_valid(found), olds.column(name).take(found), table.column(name))
        table = table.set_column(table.column_names.index(name), name, values)
    # A lookup or the clock would now filter these out.
    dropped = olds.filter(pc.is_null(positions_in(olds, table.select(key))))
    return Rows.concat([news.with_table(table), Rows(dropped)])
