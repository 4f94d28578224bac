"""The publication through which a sync's slot is read.

The log has a table's changes only while the table is a member, and does not tell of a gap. So the publication's
comment keeps, for each table, the number of its membership and a digest of the catalog rows that any gap replaces.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from sync_project.connectors.postgres.client import RefusedError
from sync_project.connectors.postgres.names import literal, quoted, table_sql
from sync_project.connectors.postgres.source.definitions import parts_sql
from sync_project.connectors.postgres.source.dependencies import dependencies_sql
from sync_project.connectors.postgres.source.identity import BLOCKS_WRITES, publishes_generated
from sync_project.connectors.postgres.source.session import SourceSession, is_busy
from sync_project.model.errors import SyncError, TableError
from sync_project.model.schema import TableName

_MEMBERS = """pg_publication p JOIN pg_publication_rel member ON prpubid = p.oid AND pubname = $1
    JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = c.relnamespace"""
_PARTS = f"{_MEMBERS} JOIN pg_class part ON part.oid = ANY({parts_sql('c.oid')})"
# A partition that was unlogged for a while has a new file. Without its key, a table may have had duplicates.
_CONTINUITY = """concat_ws(' ', p.xmin, member.oid,
    (SELECT oid FROM pg_constraint WHERE conrelid = part.oid AND contype = 'p'),
    (SELECT xmin || ' ' || part.relfilenode FROM pg_inherits WHERE inhrelid = part.oid AND part.oid <> c.oid))"""
_DIGESTS = f"""
    SELECT nspname, c.relname, md5(string_agg({_CONTINUITY}, ',' ORDER BY part.oid)) FROM {_PARTS} GROUP BY 1, 2
"""
_DEFINITIONS = f"""
    SELECT md5(concat(
        string_agg(concat_ws(' ', {_CONTINUITY}, nspname, part.oid, part.xmin, part.relname, part.relfilenode,
            (SELECT string_agg(xmin::text, ' ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = part.oid),
            (SELECT string_agg(xmin::text, ' ' ORDER BY indexrelid) FROM pg_index WHERE indrelid = part.oid)
        ), ',' ORDER BY c.oid, part.oid),
        (SELECT string_agg(version, ' ' ORDER BY version)
         FROM ({dependencies_sql(f"SELECT c.oid FROM {_MEMBERS}")}) AS dependencies)))
    FROM {_PARTS}
"""
_IS_WHOLE = f"""
    SELECT to_jsonb(member) ->> 'prqual' IS NULL AND to_jsonb(member) ->> 'prattrs' IS NULL
    FROM {_MEMBERS} WHERE nspname = $2 AND relname = $3
"""
_HAS_OUR_OPTIONS = """
    SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot
        AND coalesce(to_jsonb(p) ->> 'pubgencols', 's') = 's'
    FROM pg_publication p WHERE pubname = $1
"""

_Records = dict[str, tuple[int, str]]


class Publication:
    def __init__(self, session: SourceSession, name: str) -> None:
        self._session, self._name, self._sql = session, name, f"PUBLICATION {quoted(name)}"

    def create(self) -> None:
        self._session.execute(f"CREATE {self._sql} WITH ({self._options()})")

    def drop(self) -> None:
        self._session.execute(f"DROP PUBLICATION IF EXISTS {quoted(self._name)}")

    def definitions(self) -> str:
        """A digest that any DDL on the publication, its tables or their types changes."""
        return str(self._session.value(_DEFINITIONS, [self._name]))

    def tables(self) -> set[TableName]:
        rows = self._session.rows(f"SELECT nspname, relname FROM {_MEMBERS}", [self._name])
        return {TableName(*row) for row in rows}

    def memberships(self) -> dict[TableName, int]:
        """The tables that have had no gap since `add`, each with the number of its membership."""
        records, digests = self._records(), self._digests()
        found = {table: records.get(table_sql(table), (0, "")) for table in digests}
        return {table: number for table, (number, digest) in found.items() if digest == digests[table]}

    def next_membership(self, table: TableName) -> int:
        """The number that the table will have after `add`."""
        return self._next_record(table, self._records())[0]

    def add(self, table: TableName) -> None:
        while table not in self.memberships():
            try:
                with self._changing_records() as records:
                    self._join(table)
                    records[table_sql(table)] = self._next_record(table, records)
            except SyncError as error:
                if is_busy(error):
                    self._session.pause(1)
                elif isinstance(error, RefusedError):
                    raise TableError(f"{table} cannot be published: {error.detail}") from error
                else:
                    raise

    def withdraw(self, tables: Collection[TableName]) -> None:
        for table in tables:
            self._session.execute(f"ALTER {self._sql} DROP TABLE ONLY {table_sql(table)}")

    def maintain(self) -> None:
        """Restores the options, and withdraws the tables whose UPDATEs and DELETEs the server now refuses.

        What meets a lock is left for the next call.
        """
        with unless_refused():
            if self._session.value(_HAS_OUR_OPTIONS, [self._name]) is False:
                self._session.execute(f"ALTER {self._sql} SET ({self._options()})")
            if self._stored_records() is None and self.tables():
                with self._changing_records():
                    pass
        for table in self._blocked():
            with unless_refused():
                self.withdraw([table])

    def _join(self, table: TableName) -> None:
        """A transaction that is open meanwhile could be decoded in part, so the table is locked against writes."""
        session = self._session
        is_whole = session.value(_IS_WHOLE, [self._name, table.namespace, table.name])
        if not is_whole:
            session.execute("SET LOCAL lock_timeout = '100ms'")
            session.execute(f"LOCK TABLE {table_sql(table)} IN SHARE ROW EXCLUSIVE MODE")
            self.withdraw([] if is_whole is None else [table])
            session.execute(f"ALTER {self._sql} ADD TABLE ONLY {table_sql(table)}")
        if table in self._blocked():
            raise TableError(f"{table} cannot be published, since its replica identity has just changed.")

    def _blocked(self) -> list[TableName]:
        query = f"SELECT DISTINCT nspname, c.relname FROM {_PARTS} WHERE {BLOCKS_WRITES}"
        return [TableName(*row) for row in self._session.rows(query, [self._name])]

    def _options(self) -> str:
        options = "publish = 'insert, update, delete, truncate', publish_via_partition_root = false"
        return options + ", publish_generated_columns = stored" * publishes_generated(self._session)

    def _digests(self) -> dict[TableName, str]:
        return {TableName(*name): digest for *name, digest in self._session.rows(_DIGESTS, [self._name])}

    def _next_record(self, table: TableName, records: _Records) -> tuple[int, str]:
        number, digest = records.get(table_sql(table), (0, None))
        now = self._digests().get(table, "")
        return number if digest == now else number + 1, now

    def _records(self) -> _Records:
        """The first release kept none, so its tables count as having had no gap."""
        if (stored := self._stored_records()) is not None:
            return stored
        return {table_sql(table): (0, digest) for table, digest in self._digests().items()}

    def _stored_records(self) -> _Records | None:
        query = "SELECT obj_description(oid, 'pg_publication') FROM pg_publication WHERE pubname = $1"
        comment = self._session.value(query, [self._name])
        with suppress(ValueError, TypeError, AttributeError):  # there is none, or it is someone else's
            return {name: (number, digest) for name, (number, digest) in json.loads(comment).items()}
        return None

    @contextmanager
    def _changing_records(self) -> Iterator[_Records]:
        """Opens a transaction under a lock, since several snapshot threads may change the records."""
        with self._session.transaction():
            self._session.execute(
                "SELECT pg_advisory_xact_lock(tableoid::int, oid::int) FROM pg_publication WHERE pubname = $1",
                [self._name],
            )
            records = self._records()
            yield records
            self._session.execute(f"COMMENT ON {self._sql} IS {literal(json.dumps(records))}")


@contextmanager
def unless_refused() -> Iterator[None]:
    """Gives up on a lock or a missing right, but not on an outage."""
    try:
        yield
    except SyncError as error:
        if not (is_busy(error) or isinstance(error, RefusedError)):
            raise
