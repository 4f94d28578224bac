"""Which tables have a binlog, and where it begins and ends."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from sync_project.connectors.hologres.source.position import Mark
from sync_project.connectors.postgres.client import RefusedError, Session
from sync_project.connectors.postgres.names import table_sql
from sync_project.model.schema import TableName
from sync_project.model.settings import Startup, StartupMode

_DEFAULT_TTL_SECONDS = 2_592_000


def beginnings(session: Session) -> dict[TableName, Mark]:
    """For each table with a binlog, the place before all its events."""
    now = float(session.value("SELECT extract(epoch FROM now())"))
    shards = dict(
        session.rows(
            """SELECT tablegroup_name, property_value FROM hologres.hg_table_group_properties
               WHERE property_key = 'shard_count'"""
        )
    )
    tables: dict[TableName, dict[str, str]] = defaultdict(dict)
    for namespace, name, key, value in session.rows(
        """SELECT table_namespace, table_name, property_key, property_value FROM hologres.hg_table_properties
           WHERE property_key IN ('binlog.level', 'binlog.ttl', 'table_group', 'table_id', 'schema_version')"""
    ):
        tables[TableName(namespace, name)][key] = value
    return {
        table: Mark(
            found["table_id"],
            found.get("schema_version", ""),
            int(found.get("binlog.ttl", _DEFAULT_TTL_SECONDS)),
            now,
            (0,) * int(shards[found["table_group"]]),
        )
        for table, found in tables.items()
        if found.get("binlog.level") == "replica" and found.get("table_group") in shards
    }


def edge(session: Session, table: TableName, mark: Mark, which: str) -> tuple[int, ...]:
    """Each shard's OLDEST or LATEST event, or 0."""
    query = "SELECT hg_binlog_lsn FROM hg_get_binlog_cursor($1, $2, $3::int)"
    found = (session.value(query, [table_sql(table), which, shard]) for shard in range(len(mark.lsns)))
    return tuple(max(0, lsn or 0) for lsn in found)


def ends(session: Session, only: Collection[TableName] | None = None) -> dict[TableName, Mark]:
    marks = {}
    for table, mark in beginnings(session).items():
        if only is None or table in only:
            with suppress(RefusedError):  # a table that the user may not read, or one just dropped
                marks[table] = replace(mark, lsns=edge(session, table, mark, "LATEST"))
    return marks


def starts(
    session: Session, startup: Startup, only: Collection[TableName] | None = None
) -> dict[TableName, Mark]:
    if startup.copies:
        return ends(session, only)
    marks = {table: mark for table, mark in beginnings(session).items() if only is None or table in only}
    for table in list(marks) if startup.mode is StartupMode.TIMESTAMP else ():
        with suppress(RefusedError):
            marks[table] = _before_time(session, table, marks.pop(table), startup.timestamp_millis)
    return marks


def _before_time(session: Session, table: TableName, mark: Mark, milliseconds: int) -> Mark:
    query = f"""SELECT max(hg_binlog_lsn) FROM {table_sql(table)}
                WHERE hg_shard_id = $1 AND hg_binlog_timestamp_us < $2"""
    found = (session.value(query, [shard, milliseconds * 1000]) for shard in range(len(mark.lsns)))
    return replace(mark, lsns=tuple(lsn or 0 for lsn in found))
