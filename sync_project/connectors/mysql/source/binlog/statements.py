"""What a logged statement means for one tracked table."""

from dataclasses import replace

from sync_project.connectors.mysql.ddl import statements as ddl
from sync_project.connectors.mysql.ddl.dialect import Dialect
from sync_project.connectors.mysql.ddl.errors import NotReplayableError
from sync_project.connectors.mysql.ddl.replay import Altered, apply_alter
from sync_project.connectors.mysql.ddl.statement_parser import parse_statement
from sync_project.connectors.mysql.decoding.errors import DecodeError
from sync_project.connectors.mysql.decoding.result_set import literal_rows
from sync_project.connectors.mysql.definition import MERGE_ENGINE, TableDefinition
from sync_project.connectors.mysql.generated import recomputed_columns
from sync_project.connectors.mysql.native import acting_keys
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source.binlog import events
from sync_project.connectors.mysql.source.binlog.tracker import Tracker
from sync_project.model.changes import ChangeEvent, SchemaChanged, SnapshotNeeded, TableDropped, Truncate
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows
from sync_project.model.schema import TableName


def read_statement(server: Server, event: bytes) -> tuple[ddl.Statement, Dialect]:
    query = events.read_query(event)
    explicit = query.explicit_timestamp_defaults
    zone = query.time_zone
    client, connection = (server.charset_of(id) for id in (query.collation, query.connection_collation))
    dialect = replace(
        server.dialect,
        sql_mode=query.sql_mode,
        client_charset=client if client == connection else "",
        time_zone="+00:00" if zone == "SYSTEM" and server.variables["system_time_zone"] == "UTC" else zone,
        explicit_timestamp_defaults=server.dialect.explicit_timestamp_defaults
        if explicit is None
        else explicit,
    )
    if not query.takes_effect:
        return ddl.Harmless(), dialect
    if query.text.isascii() or client.startswith("utf8") or client == "binary":
        text = query.text.decode(errors="surrogateescape")  # literals may hold raw bytes
    else:
        text = server.charsets.decode(query.text, client)
    statement = parse_statement(text, query.database, dialect)
    if query.failed and (tables := named_tables(statement)):
        return ddl.Rewrite(tuple(tables), "a statement failed part of the way"), dialect
    return statement, dialect


def named_tables(statement: ddl.Statement) -> list[TableName]:
    match statement:
        case ddl.CreateTable() | ddl.Truncate():
            return [statement.table]
        case ddl.DropTables() | ddl.Rewrite() | ddl.Optimize():
            return list(statement.tables)
        case ddl.RenameTables():
            return [name for pair in statement.pairs for name in pair]
        case ddl.AlterTable():
            return [statement.table, *filter(None, [statement.renamed_to]), *statement.also_touches]
    return []


def may_change_listing(statement: ddl.Statement) -> bool:
    if isinstance(statement, ddl.AlterTable):
        return len(named_tables(statement)) > 1
    if isinstance(statement, ddl.Write):
        return not statement.understood
    return not isinstance(statement, ddl.Truncate | ddl.Harmless | ddl.Optimize)


def concerns(statement: ddl.Statement, table: TableName) -> bool:
    if isinstance(statement, ddl.DropDatabase):
        return table.namespace == statement.name
    if isinstance(statement, ddl.Unknown):
        names = (TableName(database, table.name.lower()) for database in ("", table.namespace.lower()))
        return not statement.names.isdisjoint(names)
    return table in named_tables(statement)


def concerns_merge(statement: ddl.Statement, tracker: Tracker) -> bool:
    """Whether it makes a MERGE table over the tracker's rows, or changes a table that shares them."""
    members = statement.members if isinstance(statement, ddl.CreateTable | ddl.AlterTable) else ()
    if any(member == tracker.table or member in tracker.overlapping for member in members):
        return True
    if isinstance(statement, ddl.CreateTable):
        is_merge = tracker.definition.engine == MERGE_ENGINE
        if statement.like in tracker.overlapping or (is_merge and statement.like == tracker.table):
            return True
        if statement.if_not_exists:
            return False
    return not isinstance(statement, ddl.Optimize) and any(
        concerns(statement, t) for t in tracker.overlapping
    )


def follow(tracker: Tracker, statement: ddl.Statement, dialect: Dialect) -> ChangeEvent | None:
    """Brings the tracker's definitions up to date, unless the event is one that ends its stream."""
    if concerns(statement, tracker.table):
        return _follow_own(tracker, statement, dialect)
    if concerns_merge(statement, tracker):
        return SnapshotNeeded(tracker.task, "a statement changed a table that shares its rows through MERGE")
    for table, definition in tracker.definitions.items():
        if not concerns(statement, table) or _has_no_effect(statement, definition):
            continue
        if definition and isinstance(statement, ddl.AlterTable) and named_tables(statement) == [table]:
            try:
                _adopt(tracker, table, apply_alter(definition, statement, dialect, values_matter=False))
                return SchemaChanged(tracker.task, tracker.schema)
            except NotReplayableError as error:
                if error.removes_rows:
                    continue
        if not isinstance(statement, ddl.Truncate):  # which sets off no foreign key action
            return SnapshotNeeded(
                tracker.task, f"{table}, whose changes cascade to this table, was redefined"
            )
    return None


def _has_no_effect(statement: ddl.Statement, definition: TableDefinition | None) -> bool:
    if isinstance(statement, ddl.Optimize):
        return True
    return isinstance(statement, ddl.CreateTable) and statement.if_not_exists and definition is not None


def _follow_own(tracker: Tracker, statement: ddl.Statement, dialect: Dialect) -> ChangeEvent | None:
    task, table = tracker.task, tracker.table
    match statement:
        case ddl.Truncate():
            return Truncate(task)
        case ddl.DropTables() | ddl.DropDatabase():
            return TableDropped(task)
        case ddl.CreateTable(if_not_exists=True):
            return None
        case ddl.Optimize():
            reason = "OPTIMIZE TABLE may have computed a generated column again"
            return SnapshotNeeded(task, reason) if recomputed_columns(tracker.definition) else None
        case ddl.RenameTables():
            last = next(pair for pair in reversed(statement.pairs) if table in pair)
            if last[1] != table:
                return TableDropped(task)
            return SnapshotNeeded(task, "another table took its name", by_ddl=True)
        case ddl.AlterTable() if statement.table == table and statement.renamed_to not in (None, table):
            return TableDropped(task)
        case ddl.AlterTable() if statement.table == table:
            return _follow_alter(tracker, statement, dialect)
        case ddl.Rewrite():
            return SnapshotNeeded(task, statement.reason)
        case ddl.Unknown():
            return SnapshotNeeded(task, "a statement that is not understood names the table")
    return SnapshotNeeded(task, "a statement replaced its rows", by_ddl=True)


def _follow_alter(tracker: Tracker, alter: ddl.AlterTable, dialect: Dialect) -> ChangeEvent:
    try:
        altered = apply_alter(tracker.definition, alter, dialect)
        added = _old_rows_values(altered)
        _adopt(tracker, tracker.table, altered)
    except NotReplayableError as error:
        reason = f"an ALTER TABLE cannot be replayed ({error.reason})"
        return SnapshotNeeded(tracker.task, reason, by_ddl=True)
    return SchemaChanged(tracker.task, tracker.schema, altered.renames, altered.dropped, added)


def _old_rows_values(altered: Altered) -> Rows | None:
    columns = [column for column in altered.definition.columns if column.name in altered.added]
    try:
        rows = literal_rows(columns) if columns else None
    except (DecodeError, TableError):
        raise NotReplayableError("a default is not understood") from None
    has_nul = any(column.charset and "\0" in (column.default or "") for column in columns)
    if has_nul or (rows and rows.originals):  # a copy keeps the original of each row's value
        raise NotReplayableError("a default is a value that targets may not hold")
    return rows


def _adopt(tracker: Tracker, table: TableName, altered: Altered) -> None:
    if any(key.parent not in tracker.definitions for key in acting_keys(altered.definition)):
        raise NotReplayableError("a new foreign key has actions")
    renames = {old.lower(): new for old, new in altered.renames.items()}
    tracker.definitions[table] = altered.definition
    tracker.layout = b""
    for name, definition in tracker.definitions.items():
        if definition is not None and name != table:
            keys = tuple(
                replace(key, parent_columns=tuple(renames.get(c.lower(), c) for c in key.parent_columns))
                if key.parent == table
                else key
                for key in definition.foreign_keys
            )
            tracker.definitions[name] = replace(definition, foreign_keys=keys)
