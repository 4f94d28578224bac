"""Whether logical decoding can follow a table, and by which key."""

from dataclasses import replace

from sync_project.connectors.postgres.client import Session
from sync_project.connectors.postgres.names import table_sql
from sync_project.connectors.postgres.source.definitions import Definition, parts_sql
from sync_project.connectors.postgres.source.dependencies import with_dependencies
from sync_project.model.errors import TableError
from sync_project.model.schema import TableName

_FULL = "f"
_IS_IDENTITY = """indrelid = part.oid AND indimmediate AND indisvalid
    AND CASE part.relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false ELSE indisprimary END"""
# Whether the server refuses UPDATE and DELETE on the table `part` while that is published.
BLOCKS_WRITES = f"""part.relkind = 'r' AND CASE part.relreplident
    WHEN 'f' THEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = part.oid AND attgenerated = 'v')
    ELSE NOT EXISTS (SELECT FROM pg_index WHERE {_IS_IDENTITY}) END"""
_HOLDERS = f"""
    SELECT part.oid::text, relfilenode::bigint, relpersistence = 'p' AND relkind = 'r', relreplident::text,
        EXISTS (SELECT FROM pg_inherits WHERE inhparent = part.oid),
        ARRAY(SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid
                  AND attnum = ANY((indkey::smallint[])[0:indnkeyatts - 1])
              WHERE {_IS_IDENTITY} ORDER BY attnum),
        {BLOCKS_WRITES}
    FROM pg_class part
    WHERE relkind <> 'p' AND part.oid = ANY({parts_sql("$1::bigint::oid")})
"""


def publishes_generated(session: Session) -> bool:
    """From version 18 the log can have stored generated columns, and must if they are in the replica identity."""
    return session.connection.info.server_version >= 180000


def followed(session: Session, table: TableName, definition: Definition, *, whole_rows: bool) -> Definition:
    """Refuses a table whose UPDATEs and DELETEs would fail if it were published.

    A deferrable key counts as none, since two rows may share it within a transaction.
    """
    holders = session.rows(_HOLDERS, [definition.oid])
    keys = [tuple(row[5]) for row in holders]
    key = () if not all(keys) else definition.key if definition.partitioned else next(iter(keys), ())
    columns = session.rows(
        """SELECT attname, xmin::text, attgenerated::text FROM pg_attribute
           WHERE attrelid = $1::bigint::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum""",
        [definition.oid],
    )
    omitted = ("v",) if publishes_generated(session) else ("s",)
    generated = tuple(name for name, _, kind in columns if kind in omitted)
    if definition.partitioned and not definition.key:
        raise TableError(
            f"{table} has partitions and no primary key.", "Give it one, or read its partitions."
        )
    if generated and (whole_rows or not key or set(generated) & set(key)):
        raise TableError(
            f"The log leaves out the generated column {generated[0]} of {table}, and no key can find it.",
            "Give the table a primary key of ordinary columns, or read it without 'binlog'.",
        )
    for _, _, logged, identity, inherited, own_key, blocks_writes in holders:
        if not logged or inherited:
            raise TableError(
                f"{table} is unlogged, or has rows in foreign or inheriting tables, so its log is not whole.",
                "Read it without 'binlog'.",
            )
        if identity != _FULL and (whole_rows or not key or set(own_key) != set(key)):
            each = ", and the same for each partition" if definition.partitioned else ""
            instead = "" if whole_rows else " Or give it a primary key and the default replica identity."
            raise TableError(
                f"The replica identity of {table} does not tell which rows were updated or deleted.",
                f"Run ALTER TABLE {table_sql(table)} REPLICA IDENTITY FULL{each}.{instead}",
            )
        if blocks_writes:
            raise TableError(
                f"{table} has a virtual column and REPLICA IDENTITY FULL, so publishing it would make its "
                "UPDATEs and DELETEs fail.",
                f"Run ALTER TABLE {table_sql(table)} REPLICA IDENTITY DEFAULT, or read it without 'binlog'.",
            )
    return replace(
        with_dependencies(session, definition),
        key=key,
        storage={oid: file for oid, file, *_ in holders},
        versions={name: version for name, version, _ in columns},
        generated=generated,
    )
