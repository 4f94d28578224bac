"""Groups events into transactions, and returns only those that commit."""

import tempfile
import unicodedata
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import IO

from sync_project.connectors.mysql.ddl.statements import (
    Rollback,
    RollbackTo,
    Savepoint,
    Statement,
    Xa,
)
from sync_project.connectors.mysql.decoding._kernel import ROWS_EVENT_TYPES, is_partial_update
from sync_project.connectors.mysql.source.binlog import events
from sync_project.connectors.mysql.source.binlog.events import Gtid
from sync_project.connectors.mysql.source.position import LogPoint
from sync_project.model.schema import TableName

_MEMORY_BYTES = 16 << 20
_TABLE_ID = slice(events.BODY, events.BODY + 6)
STATEMENT_FORMAT = "a write was logged as a statement, not as rows"
_DOUBTS = {
    events.EXECUTE_LOAD_QUERY: STATEMENT_FORMAT,
    events.INCIDENT: "the server reported that its binlog misses some changes",
}
_NO_HEADER = bytes(events.BODY)


class Transaction:
    """The events of interest, on disk once they are many.

    `tables` are those whose rows it has. `undone` has the numbers of events that were rolled back. `doubt` says why
    any table may have changed. An XA transaction has its events when it commits, and none when it is prepared.
    An annotation is kept only ahead of a partial image that a REPLACE wrote.
    """

    __slots__ = (
        "_events",
        "_size",
        "_spill",
        "count",
        "doubt",
        "end",
        "gtid",
        "length",
        "start",
        "tables",
        "time",
        "undone",
    )

    def __init__(self, start: int, gtid: Gtid | None) -> None:
        self.start = start
        self.gtid = gtid
        self.end = self.time = self.count = self.length = self._size = 0
        self.doubt = ""
        self.tables: set[TableName] = set()
        self.undone: tuple[range, ...] = ()
        self._events: list[bytes] = []
        self._spill: IO[bytes] | None = None

    def add(self, event: bytes) -> None:
        self._events.append(event)
        self.count += 1
        self.length += len(event)
        self._size += len(event)
        if self._size > _MEMORY_BYTES:
            self._spill = self._spill or tempfile.TemporaryFile(prefix="sync-project-")  # noqa: SIM115
            for held in self._events:
                self._spill.write(len(held).to_bytes(4, "little"))
                self._spill.write(held)
            self._events, self._size = [], 0

    def __iter__(self) -> Iterator[bytes]:
        return self._spilled(self._spill) if self._spill else iter(self._events)

    def _spilled(self, spill: IO[bytes]) -> Iterator[bytes]:
        with spill:
            spill.seek(0)
            while size := spill.read(4):
                yield spill.read(int.from_bytes(size, "little"))
        yield from self._events


class Assembler:
    """`watches` says which tables' rows to keep; `parse` reads a query event."""

    def __init__(self, watches: Callable[[TableName], bool], parse: Callable[[bytes], Statement]) -> None:
        self._watched_table = lru_cache(maxsize=8192)(
            lambda body: table if watches(table := events.mapped_table(body)) else None
        )
        self._parse = parse
        self._open: Transaction | None = None
        self._explicit = False  # it ends with a commit, not with its first statement
        self._savepoints: dict[str, int] = {}
        self._watched: dict[bytes, bool] = {}
        self._replace: bytes | None = None  # the annotation of the statement at hand, if that is a REPLACE
        self._prepared: dict[str, tuple[LogPoint, Transaction]] = {}
        self._is_running = False  # whether a file has begun, and has no stop event so far
        self.file = LogPoint("", 0)

    @property
    def oldest_prepared(self) -> LogPoint | None:
        return next((point for point, _ in self._prepared.values()), None)

    @property
    def is_idle(self) -> bool:
        """Whether the log stands between two transactions."""
        return self._open is None

    def watched_table(self, table_map: bytes) -> TableName | None:
        return self._watched_table(_NO_HEADER + table_map[events.BODY :])

    def take(self, offset: int, event: bytes) -> Transaction | None:
        """Returns a transaction if the log stands between two after this event, which ends at `offset`."""
        kind, current = event[4], self._open
        if kind in ROWS_EVENT_TYPES or kind == events.TABLE_MAP:
            current = current or self._begin(offset, event, None)
            if kind == events.TABLE_MAP:
                if table := self.watched_table(event):
                    current.tables.add(table)
                self._watched[event[_TABLE_ID]] = table is not None
            watched = self._watched.get(event[_TABLE_ID])
            if watched:
                if self._replace and kind != events.TABLE_MAP and is_partial_update(event):
                    current.add(self._replace)
                current.add(event)
            elif watched is None:
                current.doubt = "the binlog has rows of a table that it does not name"
            return None
        if kind == events.XID:
            return self._end(offset, event)
        if kind == events.ANNOTATION:
            self._replace = event if events.announces_replace(event) else None
        elif kind in events.GTIDS:
            self._begin(offset, event, events.gtid(event))
            self._explicit = events.needs_commit(event)
        elif kind in (events.QUERY, events.COMPRESSED_QUERY):
            return self._query(offset, event)
        else:
            return self._rare(offset, event)
        return None

    def _begin(self, offset: int, event: bytes, gtid: Gtid | None) -> Transaction:
        """One that is still open was cut short by a crash, and never committed."""
        self._open = Transaction(offset - int.from_bytes(event[9:13], "little"), gtid)
        self._explicit = False
        if self._savepoints:
            self._savepoints = {}
        self._watched, self._replace = {}, None
        return self._open

    def _end(self, offset: int, event: bytes, instead: Transaction | None = None) -> Transaction:
        ended = self._open or Transaction(offset, None)
        if instead is not None:
            instead.gtid, ended = ended.gtid, instead
        ended.end, ended.time, self._open = offset, int.from_bytes(event[:4], "little"), None
        return ended

    def _query(self, offset: int, event: bytes) -> Transaction | None:
        current, text = self._open or self._begin(offset, event, None), events.query_text(event)
        if text == b"BEGIN":
            self._explicit = True
            return None
        match Xa("commit", "", True) if text == b"COMMIT" else self._parse(event):
            case Xa(action="start" | "end"):
                self._explicit = True
            case Xa(action="commit", one_phase=True):
                return self._end(offset, event)
            case Xa(action=action, xid=xid):
                _, decided = self._prepared.pop(xid, (None, None))
                if action == "commit" and decided is None:
                    current.doubt = (
                        "an XA transaction was prepared before the sync's position and then committed"
                    )
                return self._end(offset, event, decided if action == "commit" else None)
            case Savepoint(name=name):
                self._savepoints[_folded(name)] = current.count
            case RollbackTo(name=name) if _folded(name) in self._savepoints:
                current.undone += (range(self._savepoints[_folded(name)], current.count),)
            case RollbackTo():
                current.doubt = "a transaction was rolled back to a savepoint that the binlog does not have"
            case Rollback():
                current.undone += (range(current.count),)
                return self._end(offset, event)
            case _:
                current.add(event)
        return None if self._explicit else self._end(offset, event)

    def _rare(self, offset: int, event: bytes) -> Transaction | None:
        kind, current = event[4], self._open
        if kind == events.TRANSACTION_PAYLOAD:
            ended = [self.take(offset, inner) for inner in events.payload_events(event) if inner[4] != kind]
            return ended[-1] if ended else None
        if kind == events.XA_PREPARE:
            xid = events.prepared_xid(event)
            if xid is None or current is None:
                return self._end(offset, event)
            self._prepared[xid] = LogPoint(self.file.file, current.start, self.file.created), current
            return self._end(offset, event, Transaction(offset, None))
        if kind == events.STOP:  # No position lies after it, so a reader that resumes meets it again.
            self._is_running = False
            return None
        if kind == events.FORMAT_DESCRIPTION:
            return self._begin_file(offset, event)
        if kind not in events.WITHOUT_EFFECT and not event[17] & events.IGNORABLE:
            current = current or self._begin(offset, event, None)
            current.doubt = _DOUBTS.get(kind, f"the binlog has an event of unknown type {kind}")
            return None if self._explicit else self._end(offset, event)
        return None if current else self._end(offset, event)

    def _begin_file(self, offset: int, event: bytes) -> Transaction:
        """After a crash, the tables may lack commits that the log has, or have some that it lacks."""
        self._open = Transaction(offset, None)
        if self._is_running and events.follows_start(event):
            self._open.doubt = "the source restarted without a clean shutdown"
        self._is_running = True
        return self._end(offset, event)


def _folded(savepoint: str) -> str:
    """The server compares these names without regard to accents."""
    return "".join(c for c in unicodedata.normalize("NFD", savepoint) if not unicodedata.combining(c))
