"""A MySQL or MariaDB server as a source."""

from collections.abc import Collection, Mapping, Sequence

from sync_project.connectors.mysql import describing
from sync_project.connectors.mysql.client import Address, RefusedError, about, table_sql
from sync_project.connectors.mysql.concealing import concealed
from sync_project.connectors.mysql.native import acting_keys, native_of
from sync_project.connectors.mysql.options import MySqlOptions
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source import anchoring, locating, requirements
from sync_project.connectors.mysql.source.backlog import backlog
from sync_project.connectors.mysql.source.binlog.foreign_keys import sort_keys
from sync_project.connectors.mysql.source.binlog.renames import renames_between
from sync_project.connectors.mysql.source.binlog.self_writes import only_self_writes
from sync_project.connectors.mysql.source.binlog.stream import BinlogStream
from sync_project.connectors.mysql.source.long_keys import describe_with_usable_key
from sync_project.connectors.mysql.source.position import BinlogPosition
from sync_project.connectors.mysql.source.reader import MySqlReader, RateLimit
from sync_project.connectors.mysql.source.retention import retention_note
from sync_project.interfaces.source import Backlog, Cursor, RetentionNote, Source
from sync_project.model.changes import Position
from sync_project.model.errors import HistoryLostError, UnavailableError, UnreadableLogError, blaming_table
from sync_project.model.schema import Index, Listing, SourceSchema, TableName
from sync_project.model.settings import Startup, StartupMode


class MySqlSource(Source):
    has_cheap_end = True

    def __init__(self, catalog: str, options: MySqlOptions, secrets: Collection[str]) -> None:
        self._address = Address(catalog, options, secrets)
        self._limit = RateLimit(options.rows_per_second)
        self._connected: Server | None = None
        self._original: Server | None = None
        self._filters = ("", "")
        self._closed = False
        self.copy_connections = options.snapshot_connections
        self.rows_per_second = options.rows_per_second

    @property
    def _server(self) -> Server:
        if self._closed:
            raise UnavailableError(f"The connection to catalog {self._address.catalog} is closed.")
        if self._connected is None:
            self._connected = Server(self._address, same_as=self._original)
        return self._connected

    def check_access(self) -> list[str]:
        passed = requirements.check_access(self._server)
        self._filters = anchoring.log_status(self._server).filters
        return passed

    def listing(self) -> Listing:
        return describing.listing(self._server)

    def describe(self, table: TableName) -> SourceSchema | None:
        with blaming_table():
            native = describe_with_usable_key(self._server, table)
            if native is None:
                return None
            for name in (table, *native.related):
                self.check_logged(name)
            return native.to_source_schema()

    def indexes(self, table: TableName) -> list[Index]:
        return describing.indexes(self._server, table)

    def respelt(self, schema: SourceSchema, names: Collection[str]) -> SourceSchema:
        return native_of(schema).respelt(names).to_source_schema()

    def concealing(
        self, schema: SourceSchema, excluded: Collection[str], hashed: Collection[str], key: bytes = b""
    ) -> SourceSchema:
        return concealed(native_of(schema), excluded, hashed, key).to_source_schema()

    def renames(
        self, table: TableName, names: Collection[str], since: Position, until: Position, now: TableName
    ) -> dict[str, str]:
        assert isinstance(until, BinlogPosition)
        try:
            return renames_between(self._server, table, names, self.locate(since).point, until.point, now)
        except (HistoryLostError, UnreadableLogError, RefusedError):
            return {}

    def has_only_self_writes(self, since: Position, until: Position) -> bool:
        assert isinstance(since, BinlogPosition) and isinstance(until, BinlogPosition)
        try:
            return since.server == until.server and only_self_writes(self._server, since.point, until.point)
        except (RefusedError, UnreadableLogError):
            return False

    def backlog(self, position: Position, tables: Mapping[TableName, SourceSchema]) -> Backlog:
        return backlog(self._server, self.locate(position).point, tables)

    def retention_note(self) -> RetentionNote | None:
        return retention_note(self._server)

    def sort_keys(self, collation: str, texts: Sequence[str]) -> Sequence[object]:
        return sort_keys(self._server, collation, texts)

    def fork(self) -> "MySqlSource":
        """It reads under a replica ID of its own, since the server hangs up on one of two that share theirs."""
        address = self._address
        forked = MySqlSource(
            address.catalog, address.options.model_copy(update={"server_ids": None}), address.secrets
        )
        forked._filters, forked._original, forked._limit = self._filters, self._server, self._limit
        return forked

    def server_identity(self) -> str:
        return f"{self._server.id} {self._server.installation}"

    def seconds_owed_for(self, rows: int) -> float:
        return self._limit.wait_for(rows)

    def chained_tables(self, schema: SourceSchema) -> Collection[TableName]:
        ancestors = native_of(schema).ancestors if schema.table.lookups else ()
        return [each.table for each in ancestors if each.definition and acting_keys(each.definition)]

    def check_logged(self, table: TableName) -> None:
        requirements.check_table(self._filters, table)

    def check_zone(self, zone: str) -> None:
        requirements.check_zone(self._server, zone)

    def estimate_rows(self, table: TableName) -> int:
        return describing.estimate_rows(self._server, table)

    def has_rows(self, table: TableName) -> bool:
        with about(table):
            return bool(self._server.rows(f"SELECT 1 FROM {table_sql(table)} LIMIT 1"))

    def load_position(self, text: str) -> BinlogPosition:
        return BinlogPosition.load(text)

    def end_position(self) -> BinlogPosition:
        server = self._server
        return BinlogPosition(server.id, "", anchoring.log_status(server).point, server.mariadb)

    def start_position(self, startup: Startup) -> BinlogPosition:
        if startup.copies or startup.mode is StartupMode.LATEST:
            return anchoring.settled_position(self._server)
        return locating.chosen_position(self._server, startup)

    def locate(self, position: Position) -> BinlogPosition:
        assert isinstance(position, BinlogPosition)
        return locating.locate(self._server, position)

    def retain(self, positions: Collection[Position]) -> None:
        """The server keeps its binlog by age, whoever reads it."""

    def reader(self) -> MySqlReader:
        return MySqlReader(self._server, self._limit)

    def stream(self, cursors: Sequence[Cursor]) -> BinlogStream:
        return BinlogStream(self._server, cursors)

    def close(self) -> None:
        self._closed = True
        if self._connected is not None:
            self._connected.close()
