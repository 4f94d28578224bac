"""Keeps the original of each value that had to be altered, for as long as its row has it."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.mysql.sink.session import SinkSession
from sync_project.connectors.mysql.sink.values import tuples
from sync_project.model.destination import Destination
from sync_project.model.rows import Rows

_MOST_KEYS = 500
_SENT_BYTES = 1 << 20


def keep(session: SinkSession, into: Destination, rows: Rows) -> int:
    """Returns the number of originals that it stored."""
    return sum(_keep(session, into, part) for part in rows.parts(_SENT_BYTES)) if rows.originals else 0


def _keep(session: SinkSession, into: Destination, rows: Rows) -> int:
    kept = []
    for name, originals in rows.originals.items():
        altered = rows.table.filter(pc.is_valid(originals))
        keys = _keys(into, altered) if into.schema.key else [None] * altered.num_rows
        pairs = zip(keys, originals.drop_null().to_pylist(), strict=True)
        kept += [(into.table.name, key, name, original, into.snapshot_id) for key, original in pairs]
    session.execute_many(
        """INSERT INTO _sync_altered_values (table_name, row_key, column_name, original, generation)
           VALUES (%s, %s, %s, %s, %s)""",
        kept,
    )
    return len(kept)


def forget_rows(session: SinkSession, into: Destination, rows: pa.Table) -> int:
    any_kept = "SELECT 1 FROM _sync_altered_values WHERE generation = %s LIMIT 1"
    if not (into.has_altered_values and into.schema.key and session.rows(any_kept, [into.snapshot_id])):
        return 0
    keys = _keys(into, rows)
    statement = "DELETE FROM _sync_altered_values WHERE generation = %s AND row_key IN %s"
    return sum(
        session.execute(statement, [into.snapshot_id, keys[start : start + _MOST_KEYS]])
        for start in range(0, len(keys), _MOST_KEYS)
    )


def _keys(into: Destination, rows: pa.Table) -> list[str]:
    return [json.dumps(key, default=str) for key in tuples(rows.select(into.schema.key))]
