"""One reader for all the tasks of a server, however far apart their positions are."""

import struct
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from sync_project.connectors.mysql.client import RefusedError
from sync_project.connectors.mysql.decoding._kernel import Events, Stretch
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source.anchoring import log_status
from sync_project.connectors.mysql.source.binlog import events
from sync_project.connectors.mysql.source.binlog.dump import UNREADABLE, Dump
from sync_project.connectors.mysql.source.binlog.events import Gtid
from sync_project.connectors.mysql.source.binlog.interpreter import Interpreter
from sync_project.connectors.mysql.source.binlog.self_writes import is_self_write
from sync_project.connectors.mysql.source.binlog.statements import read_statement
from sync_project.connectors.mysql.source.binlog.tracker import Tracker
from sync_project.connectors.mysql.source.binlog.transactions import Assembler, Transaction
from sync_project.connectors.mysql.source.gtids import GtidDomains, GtidSet
from sync_project.connectors.mysql.source.position import BinlogPosition, LogPoint
from sync_project.interfaces.source import Cursor
from sync_project.model.changes import Batch, HugeTransaction, SelfWrites
from sync_project.model.errors import SyncError, UnavailableError, UnreadableLogError

_POLL_SECONDS = 0.05
_BUSY_SECONDS = 0.005
_EMPTY_BATCH_SECONDS = 0.1  # so that traffic on other tables does not keep the writer busy
_LONGEST_FILLING_SECONDS = 0.25


class BinlogStream:
    def __init__(self, server: Server, cursors: Sequence[Cursor], *, follow: bool = True) -> None:
        self._server, self._follow = server, follow
        self._groups: dict[BinlogPosition, list[Tracker]] = {}
        for tracker in (Tracker(server, cursor) for cursor in cursors):
            self._groups.setdefault(tracker.position, []).append(tracker)
        self._start = start = min(self._groups, key=lambda position: position.point.order)
        self._ahead = set(self._groups)  # positions that the reader has yet to pass
        self._served: set[BinlogPosition] = set()
        self._gtid_set = None if start.gtid_set is None else GtidSet(start.gtids or "")
        self._domains = GtidDomains(start.gtids) if start.mariadb and start.gtids is not None else None
        trackers = [tracker for group in self._groups.values() for tracker in group]
        watched = {table for tracker in trackers for table in (*tracker.definitions, *tracker.overlapping)}
        self._assembler = Assembler(watched.__contains__, lambda event: read_statement(server, event)[0])
        self._interpreter = Interpreter(server)
        self._dump: Dump | None = None
        self._interrupted = self._only_self_writes = False
        self._point = start.point
        self._first_end: LogPoint | None = None
        self._backlog_end = start.point
        self._committed_at: float | None = None

    def batches(self, wait_seconds: Callable[[], float], batch_bytes: int) -> Iterator[Batch]:
        points = [position.prepared or position.point for position in self._groups]
        first = min([*points, self._start.point], key=lambda point: point.order)
        try:
            self._backlog_end = log_status(self._server).point
            if self._gtid_set is not None and len(self._groups) > 1:
                self._first_end = self._backlog_end
            with closing(Dump(self._server, first, follow=self._follow)) as self._dump:
                yield from self._read(self._dump, wait_seconds, batch_bytes)
        except RefusedError as error:
            catalog = self._server.address.catalog
            if error.code in UNREADABLE and "same server" not in error.detail:
                raise UnreadableLogError(
                    f"The binlog of catalog {catalog} cannot be read: {error.detail}"
                ) from None
            if error.code in (1045, 1227):
                remedy = "Run: GRANT REPLICATION SLAVE ON *.* TO that user."
                raise SyncError(f"The user of catalog {catalog} may not read the binlog.", remedy) from None
            raise UnavailableError(f"Catalog {catalog} ended replication: {error.detail}") from None
        except (ValueError, LookupError, struct.error, zlib.error) as error:
            place = f"{self._point.file}:{self._point.offset}"
            raise UnreadableLogError(f"The binlog has a malformed event after {place}: {error!r}.") from error
        finally:
            self._server.streamed_file = None

    def interrupt(self) -> None:
        self._interrupted = True
        if self._dump is not None:
            self._dump.interrupt()

    def _read(self, dump: Dump, wait_seconds: Callable[[], float], batch_bytes: int) -> Iterator[Batch]:
        interpreter = self._interpreter
        since: float | None = time.monotonic()  # when the batch began; the first may be empty
        heartbeats = 0
        while not self._interrupted:
            if dump.ended and not self._follow:
                yield self._batch()
                return
            if dump.ended:
                raise UnavailableError(
                    f"The server of catalog {self._server.address.catalog} is shutting down."
                )
            found = dump.read(_POLL_SECONDS if since is None else _BUSY_SECONDS)
            if dump.heartbeats != heartbeats and not found:
                heartbeats = dump.heartbeats
                self._check_not_reset()
            if found and self._assembler.file.file != dump.file:
                self._enter_file(dump)
            self._only_self_writes = self._only_self_writes and all(
                is_self_write(event) for _, event in found
            )
            interpreter.side_effects.in_backlog = self._point.order < self._backlog_end.order
            end, is_split = 0, False
            for reached in self._interpret(found, batch_bytes):
                if isinstance(reached, HugeTransaction):
                    yield Batch(interpreter.take_changes(), None, unfinished=reached)
                    is_split = True
                    continue
                end = reached
                # DDL and a huge transaction end a batch, so that trouble further on cannot undo them.
                if is_split or interpreter.saw_ddl or interpreter.size >= batch_bytes:
                    self._point = LogPoint(dump.file, end, dump.created)
                    yield self._batch()
                    since, is_split = None, False
            now = time.monotonic()
            if end:
                self._point = LogPoint(dump.file, end, dump.created)
                since = since or now
            if since is None or not dump.created:
                continue
            wait = wait_seconds() or (0 if interpreter.size else _EMPTY_BATCH_SECONDS)
            wait = max(wait, _LONGEST_FILLING_SECONDS) if dump.backlog else wait
            if now - since >= wait:
                yield self._batch()
                since = None

    def _interpret(self, found: Events, batch_bytes: int) -> Iterator[int | HugeTransaction]:
        """Yields offsets at which a batch may end, and a huge transaction whenever it has filled one."""
        assembler, interpreter = self._assembler, self._interpreter
        at = refused_until = 0
        while at < len(found):
            if assembler.is_idle and not self._ahead and at >= refused_until:
                stretch = Stretch(found, at, max(batch_bytes - interpreter.size, 1))
                if stretch.count and self._take_stretch(stretch, batch_bytes):
                    at = stretch.stop
                    yield found[at - 1][0]
                    continue
                refused_until = stretch.stop
            transaction, at = assembler.take(*found[at]), at + 1
            if transaction is None:
                continue
            if self._ahead:
                self._choose_trackers(transaction)
            if self._is_new(transaction) and (transaction.count or transaction.doubt):
                self._committed_at = transaction.time
                yield from interpreter.interpret(transaction, batch_bytes)
            yield transaction.end

    def _take_stretch(self, stretch: Stretch, batch_bytes: int) -> bool:
        """False if its transactions have to be taken one by one."""
        series = [(events.gtid(event), count) for event, count in stretch.gtids]
        tables = [rows for rows in stretch.tables if self._assembler.watched_table(rows.table_map)]
        if any(self._has_counted(*each) for each in series):
            return False
        if not self._interpreter.interpret_stretch(tables, stretch.count, batch_bytes):
            return False
        for each in series:
            self._count(*each)
        if tables:
            _, self._committed_at = max(rows.commits[-1] for rows in tables)
        return True

    def _check_not_reset(self) -> None:
        """The server goes on waiting at the old offset, until the new file is as long."""
        if log_status(self._server).point.order < self._point.order:
            raise self._was_reset()

    def _was_reset(self) -> UnavailableError:
        return UnavailableError(f"The binlog of catalog {self._server.address.catalog} was reset.")

    def _enter_file(self, dump: Dump) -> None:
        for position in self._groups:
            if position.point.file == dump.file and position.point.created != dump.created:
                raise self._was_reset()
        self._assembler.file = LogPoint(dump.file, 0, dump.created)
        self._server.streamed_file = (dump.file, dump.created)

    def _choose_trackers(self, transaction: Transaction) -> None:
        reached = LogPoint(self._assembler.file.file, transaction.end).order
        gtid = transaction.gtid
        served = set(self._groups) - self._ahead
        for position in list(self._ahead):
            if reached <= position.point.order:
                continue
            seen = position.gtid_set
            if seen is None or self._gtid_set is None or self._gtid_set.covers(seen):
                self._ahead.remove(position)
            elif gtid is not None and len(gtid) == 2 and seen.has(*gtid):
                continue
            served.add(position)
        if served != self._served:
            self._served = served
            self._interpreter.serve(tracker for position in served for tracker in self._groups[position])

    def _is_new(self, transaction: Transaction) -> bool:
        """Counts the transaction's GTID. One that is counted already was met on another server."""
        gtid = transaction.gtid
        if gtid is None or (self._ahead and self._start in self._ahead):  # hashing a position is slow
            return True
        if self._has_counted(gtid, 1):
            return False
        self._count(gtid, 1)
        return True

    def _has_counted(self, last: Gtid, count: int) -> bool:
        return len(last) == 2 and self._gtid_set is not None and self._gtid_set.has_any(*last, count)

    def _count(self, last: Gtid, count: int) -> None:
        if len(last) == 3:
            if self._domains is not None:
                self._domains.add(*last)
        elif not last[0]:
            self._gtid_set = None
        elif self._gtid_set is not None:
            self._gtid_set.add(*last, count)

    def _batch(self) -> Batch:
        interpreter, position = self._interpreter, self._start
        if self._first_end and self._gtid_set is not None and self._point.order >= self._first_end.order:
            # GTIDs that have not turned up by now never will: they were added with gtid_purged.
            sets = [str(self._gtid_set), *(other.gtids or "" for other in self._groups)]
            self._gtid_set, self._first_end = GtidSet(",".join(sets)), None
        if self._point.order >= position.point.order:
            known = self._domains or self._gtid_set
            gtids = None if known is None else str(known)
            prepared = self._assembler.oldest_prepared
            position = replace(position, point=self._point, gtids=gtids, prepared=prepared)
        changes = interpreter.take_changes()
        kind = (
            SelfWrites if self._only_self_writes and not changes and not interpreter.tables_changed else Batch
        )
        batch = kind(changes, position, self._committed_at, interpreter.tables_changed)
        interpreter.tables_changed, self._committed_at, self._only_self_writes = False, None, True
        return batch
