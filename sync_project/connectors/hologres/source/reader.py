"""Reads ranges of a table's binlog."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.hologres.source import bounds
from sync_project.connectors.hologres.source.position import BinlogPosition, Mark
from sync_project.connectors.postgres.client import Session
from sync_project.connectors.postgres.source import events
from sync_project.connectors.postgres.source.definitions import Definition
from sync_project.connectors.postgres.source.log import Log
from sync_project.connectors.postgres.source.reader import PostgresReader, copy_out
from sync_project.connectors.postgres.source.session import SourceSession
from sync_project.interfaces.source import Cursor, Snapshot
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows
from sync_project.model.schema import SourceSchema, TableName
from sync_project.model.settings import Startup

_HEARTBEAT = 27
_ROW_EVENTS = pa.array([events.INSERT, events.DELETE, events.BEFORE_UPDATE, events.AFTER_UPDATE])


class EventReader(PostgresReader):
    """Where the rows are the events, a new copy is of the binlog and not of the table."""

    def __init__(
        self, session: SourceSession, log: Log, presentation: events.Presentation, startup: Startup
    ) -> None:
        super().__init__(session, log, presentation)
        self._startup = startup

    def snapshot(self, table: TableName, schema: SourceSchema) -> Snapshot:
        since = bounds.starts(self._session, self._startup, {table}).get(table)
        until = bounds.ends(self._session, {table}).get(table)
        if since is None or until is None:
            raise TableError(f"The binlog of {table} cannot be read.")
        position = BinlogPosition.of({table: until})
        return Snapshot(position, True, self._events(Cursor("", table, schema, position), since, until))

    def _events(self, cursor: Cursor, since: Mark, until: Mark) -> Iterator[Rows]:
        with self._session.about(cursor.table):
            for shard, rows in read_events(self._session, cursor.table, cursor.schema, since, until):
                yield self._presentation.changes(cursor, rows, shard).rows


def read_events(
    session: Session, table: TableName, schema: SourceSchema, since: Mark, until: Mark
) -> Iterator[tuple[int, pa.Table]]:
    """Blocks of events in order, each with its shard."""
    definition = Definition.of(schema)
    columns = [*events.EVENT_COLUMNS, *(attribute.column for attribute in definition.attributes)]
    for shard, (after, last) in enumerate(zip(since.lsns, until.lsns, strict=True)):
        clauses = f"""WHERE hg_shard_id = {shard:d} AND hg_binlog_lsn > {after:d} AND hg_binlog_lsn <= {last:d}
                      AND hg_binlog_event_type <> {_HEARTBEAT} ORDER BY hg_binlog_lsn"""
        for rows in copy_out(session, table, columns, definition.key, clauses) if after < last else ():
            if not pc.all(pc.is_in(rows.column(events.EVENT_TYPE), _ROW_EVENTS)).as_py():
                raise TableError(f"The binlog of {table} has an event of an unknown type.")
            yield shard, rows
