"""Turns a slot's messages into batches of whole transactions."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from sync_project.connectors.common.lock_waits import LockWaits
from sync_project.connectors.postgres.source import pgoutput
from sync_project.connectors.postgres.source.definitions import read_definition
from sync_project.connectors.postgres.source.events import Presentation
from sync_project.connectors.postgres.source.identity import followed
from sync_project.connectors.postgres.source.pgoutput import Begin, Cell, Omitted
from sync_project.connectors.postgres.source.position import WalPosition
from sync_project.connectors.postgres.source.replication import Replication
from sync_project.connectors.postgres.source.row_buffer import RowBuffer
from sync_project.connectors.postgres.source.session import SourceSession
from sync_project.connectors.postgres.source.slot import Slot
from sync_project.interfaces.source import Cursor
from sync_project.model.changes import Batch, ChangeEvent, SelfWrites, SnapshotNeeded, TableDropped, Truncate
from sync_project.model.errors import BusyError, TableError, UnreadableLogError

MOST_IDLE_BYTES = 16 << 20  # of others' log that a slot may hold on to before it is moved on
SLOT_LOST = "its replication slot is gone, or no longer has the log"
_GAP = "the log may lack changes, since its publication, its key or a partition was altered"
_POLL_SECONDS = 0.01
_REVIEW_SECONDS = 2
_DATA_HEADER = 25


class WalStream:
    """With no changes, it yields a batch only to reach `awaited()` or to let the slot release much log.

    Otherwise a checkpoint stored on the same server would lead to the next, without end. A stream that is `aside`
    reads a temporary copy of the slot, which serves only one reader.
    """

    def __init__(
        self,
        session: SourceSession,
        origin: WalPosition,
        cursors: Sequence[Cursor],
        presentation: Presentation,
        awaited: Callable[[], int],
        waits: LockWaits,
        *,
        aside: bool = False,
    ) -> None:
        self._session, self._origin, self._aside = session, origin, aside
        self._presentation, self._awaited, self._waits = presentation, awaited, waits
        self._slot = Slot(session, origin.slot)
        self.replication = Replication(session)
        self._tasks = [RowBuffer(cursor, presentation) for cursor in cursors]
        self._readers: dict[int, list[tuple[RowBuffer, list[int] | None]]] = defaultdict(list)
        self._lsn = self._emitted_lsn = min(task.since for task in self._tasks)
        self._transaction: Begin | None = None
        self._committed_at: float | None = None
        self._bytes, self._gathering_since = 0, 0.0
        self._definitions, self._reviewed_at = "", 0.0

    def batches(self, wait_seconds: Callable[[], float], batch_bytes: int) -> Iterator[Batch]:
        with closing(self._session), closing(self.replication):
            slot, confirmed = self._slot.name, self._slot.confirmed()
            if self._aside and confirmed is not None:
                # The copy stands no further on than the slot does afterwards.
                slot, confirmed = self.replication.copy_slot(slot), self._slot.confirmed()
            if lost := [task for task in self._tasks if confirmed is None or task.since < confirmed]:
                yield Batch([SnapshotNeeded(task.cursor.task, SLOT_LOST) for task in lost], self._position())
                return
            self._review()
            if any(task.ending for task in self._tasks):  # the log before a new publication cannot be read
                yield self._batch()
            self.replication.start(slot, self._slot.name, self._lsn)
            in_step: int | None = max((task.since for task in self._tasks), default=None)
            while True:
                for message in self.replication.receive(_POLL_SECONDS if self._bytes else 5 * _POLL_SECONDS):
                    self._receive(message)
                    if self._bytes >= batch_bytes:
                        yield self._batch()
                if self._transaction is not None:
                    continue
                joined = in_step is not None and self._lsn >= in_step
                if joined or self._is_due(wait_seconds()):
                    in_step = None if joined else in_step
                    yield self._batch()

    def interrupt(self) -> None:
        self._session.interrupt()
        self.replication.interrupt()

    def _is_due(self, wait_seconds: float) -> bool:
        now = time.monotonic()
        if (
            self._emitted_lsn < self._awaited() <= self._lsn
            or self._lsn - self._emitted_lsn > MOST_IDLE_BYTES
        ):
            return True
        if self._gathering_since:
            return now - self._gathering_since >= wait_seconds
        if now - self._reviewed_at > _REVIEW_SECONDS:
            self._review()
        return any(task.ending for task in self._tasks)

    def _receive(self, message: bytes) -> None:
        if message[:1] == b"k":
            if self._transaction is None:
                self._lsn = max(self._lsn, int.from_bytes(message[1:9]))
            self.replication.report(received=int.from_bytes(message[1:9]))
            return
        message = message[_DATA_HEADER:]
        match message[:1]:
            case b"I" | b"U" | b"D":
                self._change(message)
            case b"B":
                self._transaction = pgoutput.begin(message)
            case b"C":
                self._transaction, self._lsn = None, max(self._lsn, pgoutput.commit_end(message))
            case b"R":
                oid, columns = pgoutput.relation_id(message), pgoutput.relation_columns(message)
                tasks = [task for task in self._tasks if str(oid) in task.definition.storage]
                self._readers[oid] = [(task, task.layout(*columns)) for task in tasks]
            case b"T":
                self._truncate(set(map(str, pgoutput.truncated(message))))
            case b"Y" | b"O":  # the name of a type, or of the server that a transaction came from
                pass
            case kind:
                raise UnreadableLogError(f"The log has a message of the unknown kind {kind!r}.")

    def _change(self, message: bytes) -> None:
        begin = self._note(len(message))
        old, new, whole = pgoutput.images(message)
        for task, layout in self._readers[pgoutput.relation_id(message)]:
            if begin.commit_lsn < task.since or task.ending:
                continue
            if layout is None:
                task.ending = SnapshotNeeded(
                    task.cursor.task, "its columns or its key have changed", by_ddl=True
                )
            else:
                task.add(
                    begin,
                    _reordered(old, layout),
                    _reordered(new, layout),
                    updates=message[:1] == b"U",
                    whole=whole,
                )

    def _truncate(self, oids: set[str]) -> None:
        begin = self._note(1)
        for task in self._tasks:
            holders, id = task.definition.storage.keys(), task.cursor.task
            if begin.commit_lsn >= task.since and holders & oids and not task.ending:
                task.ending = (
                    Truncate(id)
                    if holders <= oids
                    else SnapshotNeeded(id, "a partition was truncated", by_ddl=True)
                )

    def _note(self, size: int) -> Begin:
        assert self._transaction is not None
        self._bytes += size
        self._gathering_since = self._gathering_since or time.monotonic()
        self._committed_at = self._transaction.microseconds / 1e6
        return self._transaction

    def _batch(self) -> Batch:
        self._review()
        events: list[ChangeEvent] = []
        locks: list[BusyError] = []
        for task in self._tasks:
            try:
                events += (
                    [task.ending] if task.ending else task.take(self._session, self._waits, self._transaction)
                )
            except TableError as error:
                task.ending = SnapshotNeeded(task.cursor.task, error.cause, error.remedy)
                events.append(task.ending)
            except BusyError as error:
                error.task = task.cursor.task
                locks.append(error)
        if locks:
            locks[0].others = locks[1:]
            raise locks[0]
        # An INSERT removes its rows by a new snapshot, so the stream of a truncated table ends too.
        self._tasks = [task for task in self._tasks if not task.ending]
        committed_at, self._bytes = self._committed_at, 0
        if self._transaction is not None:
            return Batch(events, None, committed_at)
        self._emitted_lsn, self._gathering_since, self._committed_at = self._lsn, 0.0, None
        dropped = any(isinstance(event, TableDropped) for event in events)
        return (Batch if events or committed_at else SelfWrites)(
            events, self._position(), committed_at, dropped
        )

    def _position(self) -> WalPosition:
        return replace(self._origin, lsn=self._lsn, definitions=self._definitions)

    def _review(self) -> None:
        """Looks in the catalogs for DDL, which the log does not have."""
        publication = self._slot.publication
        self._reviewed_at = time.monotonic()
        if publication.definitions() != self._definitions:
            publication.maintain()
            self._definitions, memberships = publication.definitions(), publication.memberships()
            for task in self._tasks:
                task.ending = self._ending(task, memberships.get(task.cursor.table)) or task.ending

    def _ending(self, task: RowBuffer, membership: int | None) -> ChangeEvent | None:
        table, id = task.cursor.table, task.cursor.task
        now = read_definition(self._session, table)
        if now is None or now.oid != task.definition.oid:
            return TableDropped(id)
        try:
            now = followed(self._session, table, now, whole_rows=self._presentation.appends)
        except TableError as error:
            return SnapshotNeeded(id, error.cause, error.remedy, by_ddl=True)
        if change := task.definition.change_to(now):
            return SnapshotNeeded(id, change, by_ddl=True)
        if membership != task.definition.membership:
            return SnapshotNeeded(id, _GAP)
        task.definition = task.definition.extended_by(now)
        return None


def _reordered(cells: list[Cell] | None, layout: list[int]) -> list[Cell] | None:
    return cells and [cells[place] if place >= 0 else Omitted.VALUE for place in layout]
