"""Follows Hologres tables through the binlog columns that plain SQL can read. It makes nothing there."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from sync_project.connectors.hologres.source import bounds
from sync_project.connectors.hologres.source.position import BinlogPosition
from sync_project.connectors.hologres.source.stream import BinlogStream
from sync_project.connectors.postgres.source.definitions import Definition
from sync_project.connectors.postgres.source.events import Presentation
from sync_project.connectors.postgres.source.log import read_mode_changed
from sync_project.connectors.postgres.source.session import SourceSession
from sync_project.interfaces.source import Cursor
from sync_project.model.errors import TableError
from sync_project.model.schema import TableName
from sync_project.model.settings import Startup


class Binlog:
    def __init__(self, session: SourceSession, presentation: Presentation) -> None:
        self._session, self._presentation = session, presentation

    def fork(self, session: SourceSession) -> "Binlog":
        return Binlog(session, self._presentation)

    def has_spare_reader(self) -> bool:
        return True

    def check_access(self) -> list[str]:
        return [f"tables with a binlog: {len(bounds.beginnings(self._session))}"]

    def followed(self, table: TableName, definition: Definition) -> Definition:
        if definition.partitioned:
            raise TableError(f"The binlog of {table} is in its partitions.", "Read those instead.")
        if table not in bounds.beginnings(self._session):
            raise TableError(
                f"{table} has no binlog.",
                "Run ALTER TABLE ... SET ('table_property.binlog.level' = 'replica'), or read it without 'binlog'.",
            )
        self._presentation.check_retractable(table, definition)
        return definition

    def keep(self, table: TableName) -> None:
        pass

    def before_read(self, session: SourceSession, table: TableName, definition: Definition) -> None:
        pass

    @contextmanager
    def snapshot(self, session: SourceSession, table: TableName) -> Iterator[tuple[BinlogPosition, bool]]:
        yield BinlogPosition.of(bounds.ends(session, {table})), False

    def load(self, text: str) -> BinlogPosition:
        return BinlogPosition.load(text)

    def end(self) -> BinlogPosition:
        return BinlogPosition.of(bounds.ends(self._session), is_end=True)

    def start(self, startup: Startup) -> BinlogPosition:
        return BinlogPosition.of(bounds.starts(self._session, startup))

    def locate(self, position: BinlogPosition) -> BinlogPosition:
        """Each table's binlog expires separately, so the stream checks for expiry."""
        if not position.marks:
            raise read_mode_changed()
        return position

    def retain(self, positions: Collection[BinlogPosition]) -> None:
        """Hologres keeps a binlog by age, whoever reads it."""

    def stream(self, cursors: Sequence[Cursor]) -> BinlogStream:
        return BinlogStream(self._session.another(), cursors, self._presentation)

    def close(self) -> None:
        pass
