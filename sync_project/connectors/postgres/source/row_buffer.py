"""Collects one task's row images from the log."""

from bisect import bisect_left
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.common.lock_waits import LockWaits
from sync_project.connectors.postgres.names import quoted, table_sql
from sync_project.connectors.postgres.source import events
from sync_project.connectors.postgres.source.definitions import Definition
from sync_project.connectors.postgres.source.netting import net_order
from sync_project.connectors.postgres.source.pgoutput import Begin, Cell, Omitted
from sync_project.connectors.postgres.source.position import WalPosition
from sync_project.connectors.postgres.source.session import SourceSession
from sync_project.connectors.postgres.source.values import typed
from sync_project.interfaces.source import Cursor
from sync_project.model.changes import ChangeEvent, SchemaChanged, SnapshotNeeded
from sync_project.model.errors import TableError

_OMITTED = Omitted.VALUE
_NEW_ROWS = (events.INSERT, events.AFTER_UPDATE)
_MOST_HELD_BYTES = 64 << 20
_CELL_BYTES = 64  # about what Python adds to each value


class RowBuffer:
    """Once `ending` is set, it is the only event that the task still gets."""

    def __init__(self, cursor: Cursor, presentation: events.Presentation) -> None:
        assert isinstance(cursor.position, WalPosition)
        self.cursor, self.since, self.definition = cursor, cursor.position.lsn, Definition.of(cursor.schema)
        self.ending: ChangeEvent | None = None
        self._names = [attribute.name for attribute in self.definition.attributes]
        self._key = [self._names.index(name) for name in cursor.schema.table.key]
        self._presentation, self._emitted_definition = presentation, self.definition
        self._nets = not self._key and not presentation.appends
        self._emitted_in_part: Begin | None = None
        self._rows: list[list[Cell]] = []
        self._events: list[tuple[int, int, int]] = []
        self._incomplete: list[int] = []
        self._xids: set[int] = set()

    def layout(self, columns: list[tuple[str, int, int]], identity: set[str]) -> list[int] | None:
        """Where each of our columns is among these, with -1 for one that is omitted. None if they do not fit."""
        places = {column: place for place, column in enumerate(columns)}
        found = [
            places.get((each.name, each.type_oid, each.modifier), -1) for each in self.definition.attributes
        ]
        missing = {name for name, place in zip(self._names, found, strict=True) if place < 0}
        fits = missing <= set(self.definition.generated) and identity >= set(self.cursor.schema.table.key)
        return found if fits else None

    def add(
        self, begin: Begin, old: list[Cell] | None, new: list[Cell] | None, *, updates: bool, whole: bool
    ) -> None:
        if old and new:
            new = [o if n is _OMITTED and o is not None else n for o, n in zip(old, new, strict=True)]
        if old or updates:
            before = old or new or []
            if self._key:
                key, before = [(place, before[place]) for place in self._key], [None] * len(before)
                for place, value in key:
                    before[place] = value if isinstance(value, bytes) else _OMITTED
            if _OMITTED in before or not (self._key or whole):
                self.ending = SnapshotNeeded(
                    self.cursor.task, "its replica identity has changed", by_ddl=True
                )
            elif begin is self._emitted_in_part:
                self.ending = SnapshotNeeded(
                    self.cursor.task,
                    "one transaction changed too many rows to put them in order without a key",
                    "Give it a primary key that is not deferrable.",
                )
            self._append(begin, events.BEFORE_UPDATE if updates else events.DELETE, before)
        if new:
            if _OMITTED in new:
                self._incomplete.append(len(self._rows))
                self._xids.add(begin.xid)
            self._append(begin, events.AFTER_UPDATE if updates else events.INSERT, new)

    def take(self, session: SourceSession, waits: LockWaits, unfinished: Begin | None) -> list[ChangeEvent]:
        """`unfinished` is the transaction that has more to come. Raises TableError and BusyError."""
        if self._incomplete:
            self._await_commits(session)
            with session.reading(self.cursor.table, waits):
                self._complete(session)
        count = self._ready(unfinished)
        rows, stamps = self._rows[:count], self._events[:count]
        self._rows, self._events = self._rows[count:], self._events[count:]
        self._incomplete, self._xids = [], set()
        if self._nets:
            order = net_order(rows, [event in _NEW_ROWS for _, event, _ in stamps])
            rows, stamps = [rows[number] for number in order], [stamps[number] for number in order]
        events = [self._changes(rows, stamps)] if rows else []
        if self.definition != self._emitted_definition:
            events.append(
                SchemaChanged(self.cursor.task, replace(self.cursor.schema, native=self.definition.dump()))
            )
        self._emitted_definition = self.definition
        return events

    def _ready(self, unfinished: Begin | None) -> int:
        """Returns how many rows can be emitted. A transaction to be netted waits for its end, as memory allows."""
        if not self._nets or unfinished is None or unfinished is self._emitted_in_part:
            return len(self._rows)
        first = bisect_left(self._events, (unfinished.commit_lsn,))
        cells = (cell for row in self._rows[first:] for cell in row)
        if (
            sum(_CELL_BYTES + (len(cell) if isinstance(cell, bytes) else 0) for cell in cells)
            <= _MOST_HELD_BYTES
        ):
            return first
        if any(event in _NEW_ROWS for _, event, _ in self._events[first:]):
            self._emitted_in_part = unfinished
        return len(self._rows)

    def _changes(self, rows: list[list[Cell]], stamps: list[tuple[int, int, int]]) -> ChangeEvent:
        texts = pa.table(
            [pa.array(cells, pa.large_string()) for cells in zip(*rows, strict=True)], self._names
        )
        for name, labels in self.definition.labels.items():  # one may be added, used and renamed unseen
            if not labels.keys() >= set(pc.unique(texts.column(name)).drop_null().to_pylist()):
                raise TableError(f"a label of column {name} was renamed")
        columns = [attribute.column for attribute in self.definition.attributes]
        table = typed(texts, columns, self.cursor.table, self.definition.key)
        for column, values in zip(events.EVENT_COLUMNS, zip(*stamps, strict=True), strict=True):
            if column.name not in self._names:
                table = table.append_column(column.name, pa.array(values, pa.int64()))
        return self._presentation.changes(self.cursor, table, 0)

    def _append(self, begin: Begin, event: int, row: list[Cell]) -> None:
        self._rows.append(row)
        self._events.append((begin.commit_lsn, event, begin.microseconds))

    def _await_commits(self, session: SourceSession) -> None:
        """A commit is in the log before others can see it."""
        xids = [str(xid) for xid in self._xids]
        while session.rows("SELECT 1 FROM pg_locks WHERE transactionid::text = ANY($1)", [xids]):
            session.pause(0.01)

    def _complete(self, session: SourceSession) -> None:
        """Fetches omitted values as they are now. If they are newer, or the row is gone, the log will say so."""
        rows, attributes = [self._rows[number] for number in self._incomplete], self.definition.attributes
        wanted = sorted({place for row in rows for place, cell in enumerate(row) if cell is _OMITTED})
        keys = [
            [cell.decode() for row in rows if isinstance(cell := row[place], bytes)] for place in self._key
        ]
        arrays = ", ".join(f"${n}::text[]" for n, _ in enumerate(keys, 1))
        equal = " AND ".join(f"t.{quoted(self._names[p])} = k.c{p}::{attributes[p].spelt}" for p in self._key)
        result = session.execute(
            f"""SELECT k.n - 1, {", ".join(f"t.{quoted(self._names[place])}" for place in wanted)}
                FROM unnest({arrays}) WITH ORDINALITY AS k ({", ".join(f"c{p}" for p in self._key)}, n)
                JOIN {table_sql(self.cursor.table)} AS t ON {equal}""",
            keys,
        ).pgresult
        assert result is not None
        for found in range(result.ntuples):
            row = rows[int(result.get_value(found, 0) or 0)]
            for column, place in enumerate(wanted, 1):
                if row[place] is _OMITTED:
                    row[place] = result.get_value(found, column)
        for number in self._incomplete:
            row = self._rows[number]
            if _OMITTED in row:
                self._rows[number] = [cell if place in self._key else None for place, cell in enumerate(row)]
                lsn, _, time = self._events[number]
                self._events[number] = (lsn, events.DELETE, time)
