"""Follows a database by logical decoding. Nothing is made on the server until a table is copied."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property

from sync_project.connectors.common.lock_waits import LockWaits
from sync_project.connectors.postgres.names import literal
from sync_project.connectors.postgres.source.definitions import Definition
from sync_project.connectors.postgres.source.events import Presentation
from sync_project.connectors.postgres.source.identity import followed
from sync_project.connectors.postgres.source.log import read_mode_changed
from sync_project.connectors.postgres.source.position import WalPosition, lsn_number
from sync_project.connectors.postgres.source.predecessors import Predecessors
from sync_project.connectors.postgres.source.replication import Replication
from sync_project.connectors.postgres.source.session import SourceSession, is_busy
from sync_project.connectors.postgres.source.slot import PREFIX, Slot
from sync_project.connectors.postgres.source.stream import MOST_IDLE_BYTES, SLOT_LOST, WalStream
from sync_project.interfaces.source import Cursor
from sync_project.model.errors import HistoryLostError, SyncError, TableError, UnavailableError
from sync_project.model.schema import TableName
from sync_project.model.settings import Startup

_OLDEST_VERSION = 130000
_PAGE_HEADER, _SEGMENT_HEADER = 24, 40
_PATIENCE_SECONDS = 1
_FREE_SLOTS = "current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots)"
_FREE_SENDERS = "current_setting('max_wal_senders')::int - (SELECT count(*) FROM pg_stat_replication)"
_WRITERS = """
    SELECT DISTINCT virtualtransaction FROM pg_locks
    WHERE relation::text = ANY($1) AND mode = 'RowExclusiveLock'
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


class LogicalLog:
    def __init__(self, session: SourceSession, consumer: str, presentation: Presentation) -> None:
        self._session, self._consumer, self._presentation = session, consumer, presentation
        self._kept: set[TableName] = set()
        self._stream: WalStream | None = None
        self._awaited = self._stored = 0
        self._predecessors, self._waits = Predecessors(), LockWaits()
        self._withdrew_unused = self._is_fork = False

    def fork(self, session: SourceSession) -> "LogicalLog":
        """It reads a temporary copy of the slot, and leaves the slot itself as it is."""
        forked = LogicalLog(session, self._consumer, self._presentation)
        forked._is_fork, forked._kept, forked._predecessors = True, self._kept, self._predecessors
        return forked

    def has_spare_reader(self) -> bool:
        """The last slot and sender are left for the snapshot of a table with no key."""
        return bool(self._session.value(f"SELECT least({_FREE_SLOTS}, {_FREE_SENDERS}) > 1"))

    @cached_property
    def _origin(self) -> WalPosition:
        system, database = self._session.rows(
            """SELECT system_identifier, oid FROM pg_control_system(), pg_database
               WHERE datname = current_database()"""
        )[0]
        return WalPosition(f"{system}/{database}", f"{PREFIX}{self._consumer}_{database}")

    @property
    def _slot(self) -> Slot:
        return Slot(self._session, self._origin.slot)

    def check_access(self) -> list[str]:
        session, instead = self._session, "Or read without 'binlog'."
        catalog = f"catalog {session.address.catalog}"
        level, standby, may_create, free = session.rows(
            f"""SELECT current_setting('wal_level'), pg_is_in_recovery(),
                   has_database_privilege(current_database(), 'CREATE'), {_FREE_SLOTS}"""
        )[0]
        if standby or session.connection.info.server_version < _OLDEST_VERSION:
            raise SyncError(
                f"The server of {catalog} is a standby, or older than 13.", f"Use another. {instead}"
            )
        if level != "logical":
            raise SyncError(
                f"The server of {catalog} has wal_level = {level}, so its changes cannot be read.",
                f"Run ALTER SYSTEM SET wal_level = logical, and restart it. {instead}",
            )
        try:
            with closing(Replication(session)) as replication:
                replication.execute("IDENTIFY_SYSTEM")
        except SyncError as error:
            if "replication role" in error.cause or "permission denied" in error.cause:
                raise SyncError(
                    f"The user of {catalog} may not read the log.",
                    f"Run ALTER ROLE ... REPLICATION. {instead}",
                ) from error
            raise
        if self._slot.confirmed() is None:
            if not may_create:
                raise SyncError(
                    f"The user of {catalog} may not create a publication.",
                    f"Run GRANT CREATE ON DATABASE ... TO .... {instead}",
                )
            if free < 1 and not session.rows(
                "SELECT 1 FROM pg_replication_slots WHERE slot_name = $1", [self._slot.name]
            ):
                raise SyncError(
                    f"The server of {catalog} has no free replication slot.",
                    "Raise max_replication_slots, or drop a slot that is no longer used.",
                )
        return ["wal_level is logical", f"the log can be read, through the slot {self._slot.name}"]

    def followed(self, table: TableName, definition: Definition) -> Definition:
        publication = self._slot.publication
        owns = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = $1::bigint::oid"
        if not self._session.value(owns, [definition.oid]) and table not in publication.tables():
            raise TableError(
                f"Only its owner can publish {table}.",
                "Make the catalog's user a member of the owner's role.",
            )
        definition = followed(self._session, table, definition, whole_rows=self._presentation.appends)
        self._presentation.check_retractable(table, definition)
        return replace(definition, membership=publication.next_membership(table))

    def keep(self, table: TableName) -> None:
        self._kept.add(table)
        self._predecessors.take_over(self._session, table)

    def before_read(self, session: SourceSession, table: TableName, definition: Definition) -> None:
        """A commit is in the log before a read can see it, so those who write now are waited for."""
        Slot(session, self._origin.slot).publication.add(table)
        holders = [list(definition.storage)]
        writers = set(session.rows(_WRITERS, holders))
        while writers:
            session.pause(0.02)
            writers &= set(session.rows(_WRITERS, holders))

    @contextmanager
    def snapshot(self, session: SourceSession, table: TableName) -> Iterator[tuple[WalPosition, bool]]:
        with closing(Replication(session)) as replication:
            lsn, name = replication.export_snapshot()
            session.execute(
                f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {literal(name)}"
            )
        yield replace(self._origin, lsn=lsn), True
        session.execute("COMMIT")

    def load(self, text: str) -> WalPosition:
        return WalPosition.load(text)

    def end(self) -> WalPosition:
        lsn, flushed = self._flushed_end()
        end, confirmed = self._position(lsn), self._slot.confirmed()
        self._awaited = lsn
        if flushed and confirmed is not None and lsn - confirmed <= MOST_IDLE_BYTES and self._slot.is_quiet():
            return replace(end, quiet_since=confirmed)
        return end

    def start(self, startup: Startup) -> WalPosition:
        if not startup.copies:
            raise TableError(
                "PostgreSQL keeps no log from before its slot was made.",
                "Set 'binlogStartupMode' to 'initial'.",
            )
        if self._slot.confirmed() is None:
            if self._is_fork:
                raise UnavailableError(
                    f"Catalog {self._session.address.catalog} cannot be read: {SLOT_LOST}."
                )
            self._slot.create()
        self._slot.publication.maintain()
        self._predecessors.begin()
        return self._position(max(self._ends()[0], self._slot.confirmed() or 0))

    def locate(self, position: WalPosition) -> WalPosition:
        if not position.server:
            raise read_mode_changed()
        if position.server != self._origin.server:
            raise HistoryLostError("the catalog leads to another server or database", same_server=False)
        if position.slot != self._slot.name:
            self._predecessors.note(position.slot)
            raise HistoryLostError("its script now has another replication slot", same_server=True)
        confirmed = self._slot.confirmed()
        if confirmed is None or not confirmed <= position.lsn <= self._ends()[0]:
            raise HistoryLostError(SLOT_LOST, same_server=True)
        return position

    def retain(self, positions: Collection[WalPosition]) -> None:
        if self._is_fork:
            return
        self._slot.publication.maintain()
        self._predecessors.release(self._session)
        if not (positions or self._kept):  # another worker may have all the tables
            return
        # A table that is parked has no position, and needs no log.
        self._stored = min(position.lsn for position in positions) if positions else self._ends()[1]
        confirmed = self._slot.confirmed()
        if confirmed is None:
            return
        if self._stored > confirmed:
            replication = self._stream and self._stream.replication
            if replication and replication.report(stored=self._stored):
                replication.report()  # or a server that shuts down would wait for us to store the rest
            else:
                self._slot.advance(self._stored)
        if not self._withdrew_unused:
            with suppress(SyncError):  # After a lock timeout, for example, the next call tries again.
                publication = self._slot.publication
                publication.withdraw(publication.tables() - self._kept)
                self._withdrew_unused = True

    def stream(self, cursors: Sequence[Cursor]) -> WalStream:
        self._stream = WalStream(
            self._session.another(),
            self._origin,
            cursors,
            self._presentation,
            lambda: self._awaited,
            self._waits,
            aside=self._is_fork,
        )
        return self._stream

    def forget(self) -> None:
        """A reader that has just ended may have the slot for a moment."""
        deadline = time.monotonic() + 5 * _PATIENCE_SECONDS
        while True:
            try:
                return self._slot.drop()
            except SyncError as error:
                if not is_busy(error) or time.monotonic() > deadline:
                    raise
                self._session.pause(0.1)

    def close(self) -> None:
        """The stream may have ended before the server got the last stored position."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        with suppress(SyncError):
            while self._stored and not self._slot.advance(self._stored) and time.monotonic() < deadline:
                self._session.pause(0.01)

    def _position(self, lsn: int) -> WalPosition:
        return replace(self._origin, lsn=lsn, definitions=self._slot.publication.definitions())

    def _ends(self) -> tuple[int, int]:
        """Where the last record ends, and how much is on disk."""
        inserted, flushed, page, segment = self._session.rows(
            """SELECT pg_current_wal_insert_lsn()::text, pg_current_wal_flush_lsn()::text,
                   current_setting('wal_block_size')::int, pg_size_bytes(current_setting('wal_segment_size'))"""
        )[0]
        lsn = lsn_number(inserted)
        if lsn % segment == _SEGMENT_HEADER or lsn % page == _PAGE_HEADER:
            lsn -= lsn % page
        return lsn, lsn_number(flushed)

    def _flushed_end(self) -> tuple[int, bool]:
        """Only log on disk is decoded. An empty transaction has the server put it there soon."""
        end, flushed = self._ends()
        if flushed < end:
            self._session.execute("SELECT pg_current_xact_id()")
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while flushed < end and time.monotonic() < deadline:
            self._session.pause(0.01)
            flushed = self._ends()[1]
        return end, flushed >= end
