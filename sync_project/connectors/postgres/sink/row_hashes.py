"""An index on a hash of each row, by which a table with no key finds the rows to delete.

It is built once a large table has its first delete, so a table that only grows never pays for it.
"""

import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress

from sync_project.connectors.postgres.client import RefusedError, Session
from sync_project.connectors.postgres.names import destination_sql, fitted_column, quoted, suffixed
from sync_project.model.destination import Destination, TableKind
from sync_project.model.errors import SyncError

_PREFIX = "_sync_row_hash"
_INDEXED_FROM_BYTES = 1 << 20
_MOST_COLUMNS = 32
_RETRY_SECONDS = 30
_PARTS = "(SELECT $1::regclass UNION SELECT relid FROM pg_partition_tree($1::regclass))"
# Columns are found by number, so an index outlives their renaming.
_INDEXES = f"""
    SELECT indrelid::regclass::text, indexrelid::regclass::text, indisvalid, ARRAY(
        SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND attnum IN (
            SELECT refobjsubid FROM pg_depend WHERE objid = indexrelid AND refobjid = indrelid) ORDER BY attnum)
    FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
    WHERE indrelid IN {_PARTS} AND starts_with(relname, '{_PREFIX}') ORDER BY indexrelid
"""
_LARGE_PARTS = f"""
    SELECT oid::regclass::text FROM pg_class
    WHERE oid IN {_PARTS} AND pg_has_role(relowner, 'USAGE') AND pg_table_size(oid) >= $2
"""
_HASHABLE_COLUMNS = """
    SELECT attname::text FROM pg_attribute WHERE attrelid = $1::regclass AND attname = ANY($2::name[])
    AND atttypid = ANY('{bool,int2,int4,int8,numeric,float4,float8,varchar,text,bpchar,bytea,uuid,jsonb,
                         date,timestamp,timestamptz,interval}'::regtype[]) ORDER BY attnum
"""


def hash_sql(values: Iterable[str]) -> str:
    """An array's hash takes NULL and values of any size, and needs no function for each type."""
    return " + ".join(f"hash_array(ARRAY[{value}])::bigint * {2 * n + 1}" for n, value in enumerate(values))


def drop_indexes(session: Session, table: str) -> None:
    """Before a column gets a type that may have no hash."""
    session.execute_all(f"DROP INDEX {index}" for _, index, _, _ in session.rows(_INDEXES, [table]))


class RowHashes:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._tried_at: dict[str, float] = {}

    def indexed_columns(self, into: Destination, names: Sequence[str], size: int) -> list[str]:
        """Those of the names whose hash has an index, in its order. `size` is that of the rows to be found.

        A missing index is built beside the stream. But that waits for this transaction, each part of which would
        scan the table. So many rows have it built here, which keeps no reader waiting.
        """
        if into.kind in (TableKind.STAGE, TableKind.RESULT_STAGE):
            return []
        table, ours = destination_sql(into), {fitted_column(name): name for name in names}
        indexes = self._session.rows(_INDEXES, [table])
        usable = [
            (part, columns) for part, _, valid, columns in indexes if valid and set(columns) <= set(ours)
        ]
        columns = usable[0][1] if usable else []
        now = time.monotonic()
        if now - self._tried_at.get(table, -_RETRY_SECONDS) >= _RETRY_SECONDS:
            large = {part for (part,) in self._session.rows(_LARGE_PARTS, [table, _INDEXED_FROM_BYTES])}
            if missing := large - {part for part, _ in usable}:
                self._tried_at[table] = now
                if size >= _INDEXED_FROM_BYTES and not indexes:
                    _build_in_transaction(self._session, missing, list(ours))
                    return self.indexed_columns(into, names, size)
                builder = type(self._session)(self._session.address, self._session.application)
                arguments = (builder, missing, columns or list(ours), bool(into.scope))
                threading.Thread(target=_build, args=arguments, name="row hashes", daemon=True).start()
        return [ours[name] for name in columns]


def _build(session: Session, tables: Iterable[str], names: list[str], has_shards: bool) -> None:
    """After a failure the table is scanned as before, and a later delete tries again."""
    with closing(session), suppress(SyncError):
        session.execute(f"SET lock_timeout = '{_RETRY_SECONDS}s'")  # It waits for older transactions.
        for table in tables:
            if not _claim(session, table, "pg_try_advisory_lock"):
                continue
            for _, index, valid, hashed in session.rows(_INDEXES, [table]):
                if not (valid and (has_shards or set(hashed) <= set(names))):  # Shards may differ in columns.
                    session.execute(f"DROP INDEX CONCURRENTLY {index}")
            _create(session, table, names, "CONCURRENTLY")


def _build_in_transaction(session: Session, tables: Iterable[str], names: list[str]) -> None:
    """PostgreSQL refuses while a user's deferred trigger is pending."""
    with suppress(RefusedError), session.transaction():
        for table in tables:
            if _claim(session, table, "pg_try_advisory_xact_lock"):
                _create(session, table, names, "")


def _claim(session: Session, table: str, locking: str) -> bool:
    """Only one session builds a table's index."""
    return bool(session.value(f"SELECT {locking}(hashtext('{_PREFIX} ' || $1::regclass::oid))", [table]))


def _create(session: Session, table: str, names: list[str], manner: str) -> None:
    columns = [quoted(name) for (name,) in session.rows(_HASHABLE_COLUMNS, [table, names])]
    if expression := hash_sql(columns[:_MOST_COLUMNS]):
        oid = session.value("SELECT $1::regclass::oid", [table])
        name = quoted(suffixed(_PREFIX, f"{oid} {expression}"))
        session.execute(f"CREATE INDEX {manner} IF NOT EXISTS {name} ON {table} (({expression}))")
