"""One database of a Hologres instance as a source."""

import zlib
from collections.abc import Collection

from sync_project.connectors.hologres.client import HologresSession, hologres
from sync_project.connectors.hologres.options import HOLOGRES_SCHEMAS, HologresOptions
from sync_project.connectors.hologres.source.binlog import Binlog
from sync_project.connectors.hologres.source.reader import EventReader
from sync_project.connectors.postgres.source.events import Presentation
from sync_project.connectors.postgres.source.log import Log
from sync_project.connectors.postgres.source.logical import LogicalLog
from sync_project.connectors.postgres.source.reader import PostgresReader
from sync_project.connectors.postgres.source.session import SourceSession
from sync_project.connectors.postgres.source.source import PostgresSource
from sync_project.model.settings import MappingSettings


class _HologresSourceSession(SourceSession, HologresSession):
    pass


class HologresSource(PostgresSource):
    session_type = _HologresSourceSession
    reserved_schemas = HOLOGRES_SCHEMAS

    def __init__(
        self, catalog: str, options: HologresOptions, database: str, consumer: str, secrets: Collection[str]
    ) -> None:
        # On PostgreSQL, each way of reading needs a slot of its own.
        reading = (options.cdc_mode, options.binlog_startup, options.start_time, options.metadata)
        way = zlib.crc32(" ".join(map(str, reading)).encode())
        super().__init__(catalog, options, database, f"{consumer}{way:08x}", secrets)
        self._presentation = Presentation(database, options.metadata, options.appends)
        self._startup = options.apply_as_source(MappingSettings()).startup

    def reader(self) -> PostgresReader:
        if self._presentation.appends and not self._startup.copies:
            return EventReader(self._session.another(), self._log, self._presentation, self._startup)
        return super().reader()

    def open_log(self) -> Log:
        if hologres(self._session).version:
            return Binlog(self._session, self._presentation)
        return super().open_log()

    def check_access(self) -> list[str]:
        stands_in = isinstance(self._log, LogicalLog)
        return (
            super().check_access()
            + ["the server is plain PostgreSQL, so logical decoding stands in"] * stands_in
        )
