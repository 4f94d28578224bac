"""Decodes rows with the time, kind and commit of each change, for mappings that need them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, groupby

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.mysql.decoding.row_events import RowDecoder
from sync_project.connectors.mysql.source.binlog import events
from sync_project.model.changes import (
    CHANGE_KIND,
    CHANGE_TIME,
    COMMIT_NUMBER,
    COMMIT_TIME,
    ChangeEvent,
    Commit,
    RowChanges,
    UpdateWhere,
)
from sync_project.model.rows import Rows


def event_time(event: bytes) -> int:
    return int.from_bytes(event[:4], "little")


def stamped_changes(
    pending: Sequence[bytes],
    commits: Sequence[Commit],
    decoder: RowDecoder,
    decode: Callable[[Sequence[bytes]], list[ChangeEvent]],
) -> list[ChangeEvent]:
    """`commits` has that of each event. Unless every image gives one row, they are decoded a statement at a time."""
    counts = decoder.image_counts(pending)
    match decode(pending):
        case [RowChanges() as whole] if len(whole.rows) == sum(counts):
            return [_stamped_rows(whole, pending, commits, counts)]
    changes = []
    pairs = zip(pending, commits, strict=True)
    for (commit, _), group in groupby(pairs, lambda pair: (pair[1], pair[0][:5])):  # the time and the kind
        alike = [event for event, _ in group]
        changes += [_stamped(change, alike[0], commit) for change in decode(alike)]
    joined: list[ChangeEvent] = []
    for are_rows, same in groupby(changes, lambda change: isinstance(change, RowChanges)):
        run = list(same)
        parts = [change for change in run if isinstance(change, RowChanges)]
        if are_rows:
            rows, after = Rows.concat([part.rows for part in parts]), [part.after for part in parts]
            run = [RowChanges(parts[0].task, rows, pa.concat_arrays(after))]
        joined += run
    return joined


def _stamped(change: ChangeEvent, event: bytes, commit: Commit) -> ChangeEvent:
    if isinstance(change, RowChanges):
        return _stamped_rows(change, [event], [commit], [len(change.rows)])
    return (
        replace(change, time=event_time(event), commit=commit) if isinstance(change, UpdateWhere) else change
    )


def _stamped_rows(
    change: RowChanges, logged: Sequence[bytes], commits: Sequence[Commit], counts: Sequence[int]
) -> RowChanges:
    """`counts` tells how many of the rows are from each event."""
    ends = pa.array(accumulate(counts, initial=0), pa.int32())
    origins = pc.list_parent_indices(pa.ListArray.from_arrays(ends, pa.nulls(len(change.rows))))

    def spread(values: Sequence[int]) -> pa.Array:
        return pa.array(values, pa.int64()).take(origins)

    kinds, (numbers, times) = spread([event[4] for event in logged]), zip(*commits, strict=True)
    inserted, deleted = (pc.is_in(kinds, pa.array(list(each))) for each in (events.INSERTS, events.DELETES))
    stamps = {
        CHANGE_TIME: spread([*map(event_time, logged)]),
        CHANGE_KIND: pc.if_else(
            change.after, pc.if_else(inserted, "+I", "+U"), pc.if_else(deleted, "-D", "-U")
        ),
        COMMIT_NUMBER: spread(numbers),
        COMMIT_TIME: spread(times),
    }
    table = change.rows.table
    for name, values in stamps.items():
        table = table.append_column(name, values)
    return replace(change, rows=change.rows.with_table(table))
