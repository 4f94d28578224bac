"""Decodes rows with the time and kind of each change, for mappings that have columns for them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.mysql.source.binlog import events
from sync_project.model.changes import CHANGE_KIND, CHANGE_TIME, ChangeEvent, RowChanges, UpdateWhere
from sync_project.model.rows import Rows


def event_time(event: bytes) -> int:
    return int.from_bytes(event[:4], "little")


def stamped_changes(
    pending: Sequence[bytes], decode: Callable[[Sequence[bytes]], list[ChangeEvent]]
) -> list[ChangeEvent]:
    """The kernel does not tell which event a row is from, so it gets events of one second and kind at a time."""
    changes = [
        _stamped(change, time, kind)
        for (time, kind), alike in groupby(pending, lambda event: (event_time(event), event[4]))
        for change in decode(list(alike))
    ]
    joined: list[ChangeEvent] = []
    for are_rows, group in groupby(changes, lambda change: isinstance(change, RowChanges)):
        run = list(group)
        parts = [change for change in run if isinstance(change, RowChanges)]
        if are_rows:
            rows, after = Rows.concat([part.rows for part in parts]), [part.after for part in parts]
            run = [RowChanges(parts[0].task, rows, pa.concat_arrays(after))]
        joined += run
    return joined


def _stamped(change: ChangeEvent, time: int, kind: int) -> ChangeEvent:
    if not isinstance(change, RowChanges):
        return replace(change, time=time) if isinstance(change, UpdateWhere) else change
    kinds = pc.if_else(
        change.after, "+I" if kind in events.INSERTS else "+U", "-D" if kind in events.DELETES else "-U"
    )
    table = change.rows.table.append_column(CHANGE_TIME, pa.repeat(time, len(change.rows)))
    return RowChanges(
        change.task, change.rows.with_table(table.append_column(CHANGE_KIND, kinds)), change.after
    )
