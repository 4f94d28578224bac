"""Replaces the logged values of VIRTUAL columns with those that SELECT returns, where the two may differ."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.mysql.generated import misreported_columns
from sync_project.connectors.mysql.row_access import rows_with
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source.anchoring import wait_until_visible
from sync_project.connectors.mysql.source.binlog.images import FULL_IMAGES
from sync_project.connectors.mysql.source.binlog.tracker import Tracker
from sync_project.model.changes import ChangeEvent, RowChanges, UpdateWhere
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows
from sync_project.model.zero_dates import as_python


def with_selected_values(server: Server, tracker: Tracker, changes: list[ChangeEvent]) -> list[ChangeEvent]:
    """A row that has changed since gets its newer values early. The event of that change is still to come."""
    definition = tracker.definition
    if not (names := misreported_columns(definition)):
        return changes
    cause = f"the binlog may hold another value of virtual column {names[0]} than SELECT returns"
    key = definition.key.columns if definition.key else ()
    if not key or not set(key).isdisjoint(names):
        raise TableError(cause, "Give the table a primary key, or make the column STORED.")
    if any(isinstance(change, UpdateWhere) and change.assign is not None for change in changes):
        raise TableError(cause, FULL_IMAGES)
    written = [s.rows.table.select(key).filter(s.after) for s in changes if isinstance(s, RowChanges)]
    if not any(keys.num_rows for keys in written):
        return changes
    wait_until_visible(server)
    columns = [column for column in definition.columns if column.name in (*key, *names)]
    with closing(server.connect()) as session:
        parts = list(rows_with(session, tracker.table, columns, pa.concat_tables(written), definition.key))
    if not parts:
        return changes
    selected = Rows.concat(parts)
    places = {values: place for place, values in enumerate(_keys(selected, key))}
    return [
        replace(
            change,
            rows=_overlaid(change.rows, selected, names, [places.get(k) for k in _keys(change.rows, key)]),
        )
        if isinstance(change, RowChanges)
        else change
        for change in changes
    ]


def _keys(rows: Rows, key: Sequence[str]) -> Iterator[tuple[object, ...]]:
    return zip(*(as_python(rows.table.column(name)) for name in key), strict=True)


def _overlaid(logged: Rows, selected: Rows, names: Sequence[str], places: list[int | None]) -> Rows:
    """`places` has, for each logged row, its number in `selected`, or None if it is gone."""
    indices = pa.array(places, pa.int64())
    found, selected = pc.is_valid(indices), selected.take(indices)
    table, originals = logged.table, dict(logged.originals)
    unaltered = pa.nulls(len(logged), pa.large_string())
    for name in names:
        values = pc.if_else(found, selected.table.column(name), table.column(name))
        table = table.set_column(table.column_names.index(name), name, values)
        if name in originals or name in selected.originals:
            originals[name] = pc.if_else(
                found, selected.originals.get(name, unaltered), originals.get(name, unaltered)
            )
    return Rows(table, originals, logged.zero_dates)
