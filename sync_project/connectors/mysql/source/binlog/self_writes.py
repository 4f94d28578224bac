"""Recognizes the events that syncs cause by keeping their state on this server."""

from contextlib import closing

from sync_project.connectors.mysql.decoding._kernel import ROWS_EVENT_TYPES
from sync_project.connectors.mysql.options import OWN_PREFIX
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source.binlog import events
from sync_project.connectors.mysql.source.binlog.dump import Dump
from sync_project.connectors.mysql.source.position import LogPoint

_MOST_BYTES = 1 << 20
_NEUTRAL = {
    *ROWS_EVENT_TYPES,  # their table map has been looked at
    *events.WITHOUT_EFFECT,
    events.ANNOTATION,
    events.ANONYMOUS_GTID,
    events.FORMAT_DESCRIPTION,
    events.GTID,
    events.MARIADB_GTID,
    events.XID,
}


def is_self_write(event: bytes) -> bool:
    kind = event[4]
    if kind == events.TABLE_MAP:
        return events.mapped_table(event).name.startswith(OWN_PREFIX)
    if kind == events.QUERY:
        return events.query_text(event) == b"BEGIN"
    if kind == events.TRANSACTION_PAYLOAD:
        return all(inner[4] != kind and is_self_write(inner) for inner in events.payload_events(event))
    return kind in _NEUTRAL


def only_self_writes(server: Server, start: LogPoint, end: LogPoint) -> bool:
    """It is False across files, since a checkpoint has to move on before its file is purged."""
    if start.file != end.file or not 0 < end.offset - start.offset < _MOST_BYTES:
        return False
    with closing(Dump(server, start, follow=False)) as dump:
        for offset, event in dump.read_to_end():
            if dump.created != start.created or (offset > start.offset and not is_self_write(event)):
                return False
            if offset >= end.offset:
                return True
    return False
