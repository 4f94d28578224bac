"""How old the binlog after a position is, and how long the server will keep it."""

from collections.abc import Iterator, Mapping
from contextlib import closing

from sync_project.connectors.mysql.ddl import statements as ddl
from sync_project.connectors.mysql.native import native_of
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source.anchoring import file_created, file_sizes
from sync_project.connectors.mysql.source.binlog import events
from sync_project.connectors.mysql.source.binlog.dump import Dump
from sync_project.connectors.mysql.source.binlog.self_writes import is_self_write
from sync_project.connectors.mysql.source.binlog.statements import concerns, read_statement
from sync_project.connectors.mysql.source.binlog.writes import SideEffects
from sync_project.connectors.mysql.source.position import LogPoint, file_number
from sync_project.connectors.mysql.source.retention import FOREVER, kept_seconds
from sync_project.interfaces.source import Backlog
from sync_project.model.schema import SourceSchema, TableName

MOST_BYTES = 4 << 20


def backlog(server: Server, start: LogPoint, tables: Mapping[TableName, SourceSchema]) -> Backlog:
    now = float(server.value("SELECT UNIX_TIMESTAMP()"))
    first, unread = _first_changes(server, start, tables)
    ages = {table: max(now - time, 0) for table, time in first.items()}
    unread_age = max(now - unread, 0) if unread else 0
    # A file expires by its last write, which is when the next one begins.
    later = [name for name in file_sizes(server) if file_number(name) > file_number(start.file)]
    if not later or (kept := kept_seconds(server)) is None or kept == FOREVER:
        return Backlog(ages, unread_age)
    return Backlog(ages, unread_age, kept, max(file_created(server, later[0]) + kept - now, 0))


def _first_changes(
    server: Server, start: LogPoint, tables: Mapping[TableName, SourceSchema]
) -> tuple[dict[TableName, int], int]:
    """Also returns the time at which reading stopped early, at the size limit or at an opaque statement."""
    mapped: dict[tuple[str, str], int] = {}
    statements: list[tuple[ddl.Statement, int]] = []
    size = unread = 0
    side_effects = SideEffects(server)
    with closing(Dump(server, start, follow=False)) as dump:
        for time, event in _dated_events(dump, start):
            size += len(event)
            is_statement = event[4] == events.QUERY and events.query_text(event) not in (b"BEGIN", b"COMMIT")
            statement = read_statement(server, event)[0] if is_statement else None
            if event[4] == events.TABLE_MAP:
                mapped.setdefault(_folded(events.mapped_table(event)), time)
            elif size <= MOST_BYTES and isinstance(statement, ddl.Write) and side_effects.rule_out(statement):
                for table in statement.written:
                    mapped.setdefault(_folded(table), time)
            elif (
                size > MOST_BYTES
                or isinstance(statement, ddl.Write | ddl.Xa)
                or not (event[4] == events.QUERY or is_self_write(event))
            ):
                unread = time
                break
            elif statement and not isinstance(statement, ddl.Optimize):
                statements.append((statement, time))
    first = {}
    for table, schema in tables.items():
        # A foreign key's action or a MERGE table changes a table with no event of its own.
        names = [table, *native_of(schema).related]
        times = [mapped[name] for name in map(_folded, names) if name in mapped]
        times += (time for statement, time in statements if concerns(statement, table))
        if times:
            first[table] = min(times)
    return first, unread


def _dated_events(dump: Dump, start: LogPoint) -> Iterator[tuple[int, bytes]]:
    """Yields each event with its commit time. The time in its header is that of its statement."""
    committed = 0
    for end, event in dump.read_to_end():
        time, kind, *_ = events.HEADER.unpack_from(event)
        if dump.file != start.file or end > start.offset:
            committed = time if kind in events.GTIDS else committed
            inner = events.payload_events(event) if kind == events.TRANSACTION_PAYLOAD else [event]
            yield from ((committed or time, bytes(each)) for each in inner)


def _folded(table: TableName) -> tuple[str, str]:
    return table.namespace.lower(), table.name.lower()
