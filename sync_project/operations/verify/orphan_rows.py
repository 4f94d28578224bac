"""Finds the rows of a logical table that name a shard which no sync knows."""

from dataclasses import replace

import pyarrow as pa

from sync_project.engine.materialize.transform import table_destination
from sync_project.engine.repair.orphan_rows import outside_shards, scan_orphan_rows
from sync_project.engine.state.store import StateStore
from sync_project.engine.tasks.sink_reader import SinkReader
from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.sink import Sink
from sync_project.model.rows import key_text
from sync_project.operations.verify.verdicts import Difference, Mismatch, Verdict

_MOST_NAMED = 1000


def orphan_rows_verdict(mapping: TableMapping, task: str, sink: Sink) -> Verdict | None:
    """For the whole table of which this is a shard. None if it has no such rows."""
    stored = StateStore(sink).load({mapping.target_table})
    state, table = stored.tasks.get(task), stored.tables.get(mapping.target_table)
    if not (state and state.published and table and table.layout) or mapping.settings.ignore_deletes:
        return None
    into, count = table_destination(mapping, state, table.layout), 0
    named: list[pa.Table] = []
    for rows in scan_orphan_rows(SinkReader(sink), into, stored.tasks.values()):
        named += [rows.slice(0, _MOST_NAMED - count)] if count < _MOST_NAMED else []
        count += rows.num_rows
    if not named:
        return None
    # A shard may have joined while the table was read.
    rows = outside_shards(
        pa.concat_tables(named), into, StateStore(sink).load({mapping.target_table}).tasks.values()
    )
    found = tuple(Difference(Mismatch.EXTRA, key_text(rows, rows.column_names, n)) for n in range(len(rows)))
    more = max(count - _MOST_NAMED, 0)
    return (
        Verdict(replace(mapping, shard=()), task, count, found, unexamined=more, orphan_rows=True)
        if found
        else None
    )
