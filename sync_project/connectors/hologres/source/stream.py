"""Polls each shard of each table for the events after its last."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter

import pyarrow as pa

from sync_project.connectors.hologres.source import bounds
from sync_project.connectors.hologres.source.position import BinlogPosition, Mark
from sync_project.connectors.hologres.source.reader import read_events
from sync_project.connectors.postgres.names import table_sql
from sync_project.connectors.postgres.source import events
from sync_project.connectors.postgres.source.definitions import Definition, read_definition
from sync_project.connectors.postgres.source.session import SourceSession
from sync_project.interfaces.source import Cursor
from sync_project.model.changes import Batch, ChangeEvent, SnapshotNeeded, TableDropped
from sync_project.model.errors import TableError
from sync_project.model.schema import TableName

_POLL_SECONDS = 0.5
_EVENTS_AT_ONCE = 100_000


@dataclass
class _Task:
    cursor: Cursor
    mark: Mark


class BinlogStream:
    def __init__(
        self, session: SourceSession, cursors: Sequence[Cursor], presentation: events.Presentation
    ) -> None:
        self._session, self._cursors, self._presentation = session, cursors, presentation
        self._tasks: list[_Task] = []

    def batches(self, wait_seconds: Callable[[], float], batch_bytes: int) -> Iterator[Batch]:
        events: list[ChangeEvent] = []
        for cursor in self._cursors:
            assert isinstance(cursor.position, BinlogPosition)
            if mark := dict(cursor.position.marks).get(cursor.table):
                self._tasks.append(_Task(cursor, mark))
            else:
                events.append(SnapshotNeeded(cursor.task, "it had no binlog when its copy began"))
        first = True
        with closing(self._session):
            while True:
                ends = bounds.ends(self._session, {task.cursor.table for task in self._tasks})
                due = {
                    table
                    for task in self._tasks
                    if (table := task.cursor.table) not in ends or first or not _is_at(task.mark, ends[table])
                }
                for table in sorted(due):
                    events += self._poll(table, ends.get(table))
                if due or events:
                    dropped = any(isinstance(event, TableDropped) for event in events)
                    yield Batch(events, self._position(), None, dropped)
                else:
                    self._session.pause(_POLL_SECONDS)
                events, first = [], False

    def interrupt(self) -> None:
        self._session.interrupt()

    def _position(self) -> BinlogPosition:
        marks: dict[TableName, Mark] = {}
        for task in self._tasks:
            other = marks.get(task.cursor.table, task.mark)
            marks[task.cursor.table] = replace(task.mark, lsns=tuple(map(min, task.mark.lsns, other.lsns)))
        return BinlogPosition.of(marks)

    def _poll(self, table: TableName, end: Mark | None) -> list[ChangeEvent]:
        tasks, events = [task for task in self._tasks if task.cursor.table == table], []
        now, until = read_definition(self._session, table), None
        for task in tasks:
            try:
                with self._session.about(table):
                    ending = _changed(task, now, end)
                    if ending is None and end is not None:
                        until = until or self._reach(table, [t.mark for t in tasks if t.mark.is_of(end)], end)
                        read = list(self._read(task, until))
                        ending = self._expired(task, end)  # asked last, since it may happen during the read
            except TableError as error:
                ending = SnapshotNeeded(task.cursor.task, error.cause, error.remedy)
            if ending is None and until is not None:
                events += read
                task.mark = replace(until, lsns=tuple(map(max, until.lsns, task.mark.lsns)))
            elif ending is not None:
                events.append(ending)
                self._tasks.remove(task)
        return events

    def _reach(self, table: TableName, marks: Sequence[Mark], end: Mark) -> Mark:
        """How far to read this time. The two events of an update stay together, even as a delete and an insert."""
        lsns, limit = list(end.lsns), max(1000, _EVENTS_AT_ONCE // len(end.lsns))
        for shard, latest in enumerate(end.lsns):
            if (since := min(mark.lsns[shard] for mark in marks)) < latest:
                whole, last, count = self._session.rows(
                    f"""SELECT max(CASE WHEN hg_binlog_event_type NOT IN ({events.BEFORE_UPDATE}, {events.DELETE})
                                   THEN hg_binlog_lsn END), max(hg_binlog_lsn), count(*) FROM (
                            SELECT hg_binlog_lsn, hg_binlog_event_type FROM {table_sql(table)}
                            WHERE hg_shard_id = $1 AND hg_binlog_lsn > $2 AND hg_binlog_lsn <= $3
                            ORDER BY hg_binlog_lsn LIMIT {limit}
                        ) AS events""",
                    [shard, since, latest],
                )[0]
                lsns[shard] = whole or (last - 1 if count == limit else latest)
        read_at = end.read_at if tuple(lsns) == end.lsns else min(mark.read_at for mark in marks)
        return replace(end, lsns=tuple(lsns), read_at=read_at)

    def _read(self, task: _Task, until: Mark) -> Iterator[ChangeEvent]:
        cursor = task.cursor
        blocks = read_events(self._session, cursor.table, cursor.schema, task.mark, until)
        for shard, own in groupby(blocks, itemgetter(0)):  # a block may end inside an update
            yield self._presentation.changes(cursor, pa.concat_tables(rows for _, rows in own), shard)

    def _expired(self, task: _Task, end: Mark) -> ChangeEvent | None:
        """LSNs have gaps, so after a long pause only the presence of the last event read proves that none expired."""
        if end.read_at - task.mark.read_at < end.ttl / 2 and end.version == task.mark.version:
            return None
        oldest = bounds.edge(self._session, task.cursor.table, end, "OLDEST")
        recent = end.read_at - task.mark.read_at < end.ttl
        if all(
            0 < first <= last if last else recent for first, last in zip(oldest, task.mark.lsns, strict=True)
        ):
            return None
        return SnapshotNeeded(
            task.cursor.task, "its binlog has expired", "Raise 'table_property.binlog.ttl'."
        )


def _has_gone_back(mark: Mark, end: Mark) -> bool:
    return any(0 < latest < last for latest, last in zip(end.lsns, mark.lsns, strict=True))


def _is_at(mark: Mark, end: Mark) -> bool:
    return mark.is_current(end) and not _has_gone_back(mark, end)


def _changed(task: _Task, now: Definition | None, end: Mark | None) -> ChangeEvent | None:
    id = task.cursor.task
    if now is None or (end is not None and not task.mark.is_of(end)):
        return TableDropped(id)
    if end is None:
        return SnapshotNeeded(id, "its binlog can no longer be read")
    if _has_gone_back(task.mark, end):
        return SnapshotNeeded(id, "its binlog has gone back")
    change = Definition.of(task.cursor.schema).change_to(now)
    return SnapshotNeeded(id, change, by_ddl=True) if change else None
