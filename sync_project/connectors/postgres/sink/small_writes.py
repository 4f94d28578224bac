"""Writes a few rows to each of many tables in one round trip, by prepared statements over arrays.

If the server refuses any of them, all are undone and written one by one through COPY. So an error names its
table and its row, and a table that only COPY can write still gets its rows.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.postgres.binary_format import binary_array
from sync_project.connectors.postgres.client import RefusedError
from sync_project.connectors.postgres.encoding import array_text
from sync_project.connectors.postgres.names import column_sql, destination_sql
from sync_project.connectors.postgres.sink.altered_values import forgetting_sql
from sync_project.connectors.postgres.sink.loading import BINARY_FROM_BYTES, key_order, scratch_columns
from sync_project.connectors.postgres.sink.pipelining import Statement
from sync_project.connectors.postgres.sink.row_statements import RowStatements, row_statements
from sync_project.connectors.postgres.sink.session import SinkSession
from sync_project.connectors.postgres.types import type_sql
from sync_project.model.destination import Destination, NetChanges, TableKind, Written
from sync_project.model.errors import BusyError, RejectedWriteError, TableError

# COPY is cheaper for each row, but takes about six round trips for each table. So "few" grows with the distance.
_FEW_ROWS_NEARBY, _FEW_ROWS_FAR_AWAY, _ROWS_PER_SECOND_OF_DISTANCE = 500, 10_000, 250_000
_FEW_BINARY_ROWS = 2000
_BYTES_PER_ROW = 512
# A plan that was made for a small table may read all of it, so plans are made anew once a table has grown.
# Others may fill a shared table unseen.
_GROWTH_PER_PLAN, _SECONDS_PER_PLAN, _SECONDS_PER_SHARED_PLAN = 1000, 300, 10


@dataclass
class _Write:
    """`sent` has each statement, with what one of its rows adds to the table's rows and to the originals.

    If it has `unchecked` rows, those were only updated, since the log says that the table has them.
    """

    into: Destination
    changes: NetChanges
    defaulted: Sequence[str]
    sent: list[tuple[Statement, int, int]] = field(default_factory=list)
    written: Written | None = None
    unchecked: tuple[Statement, int] | None = None

    @cached_property
    def place(self) -> tuple[str, str]:
        return self.into.task, destination_sql(self.into)


class SmallWrites:
    """`by_copy` is the other way to write. `seconds` is the time that writes which were put off have taken."""

    def __init__(self, session: SinkSession, by_copy: Callable[[Destination, NetChanges], Written]) -> None:
        self._session, self._by_copy = session, by_copy
        self._waiting: list[_Write] = []
        self._statements: dict[tuple[str, str], tuple[object, RowStatements, str]] = {}
        self._refused: set[str] = set()
        self._text_only: set[str] = (
            set()
        )  # tables that refused binary, as they do if a user chose their types
        self._incomplete: set[tuple[str, str]] = set()  # places that lacked a row which the log updated
        self._growth: dict[str, int] = {}
        self._planned_at, self._has_outgrown_plans = time.monotonic(), False
        self._is_stale = False
        self.seconds = 0.0

    def takes(self, into: Destination, changes: NetChanges) -> bool:
        rows = changes.rows
        self._note_growth(into, changes)
        if not self._session.is_pipelining:
            return False
        worth = self._session.pipeline.round_trip_seconds * _ROWS_PER_SECOND_OF_DISTANCE
        nearby = _FEW_BINARY_ROWS if self._goes_in_binary(into, changes) else _FEW_ROWS_NEARBY
        few = min(max(nearby, worth), _FEW_ROWS_FAR_AWAY)
        return (
            len(rows) <= few
            and rows.size <= few * _BYTES_PER_ROW
            and bool(into.schema.key or changes.fresh.true_count == len(rows))
            and destination_sql(into) not in self._refused
        )

    def write(self, into: Destination, changes: NetChanges, defaulted: Sequence[str]) -> Written:
        self._session.flush()
        write = _Write(into, changes, defaulted)
        self._run([write], late=False)
        return self._outcome(write)

    def put_off(
        self, into: Destination, changes: NetChanges, defaulted: Sequence[str]
    ) -> Callable[[], Written]:
        """Until the session's next statement, or until the outcome is asked for."""
        session, write = self._session, _Write(into, changes, defaulted)
        if any(each.unchecked and each.place == write.place for each in self._waiting):
            session.flush()
        self._waiting.append(write)
        if self._goes_in_binary(into, changes):  # The server works on it while the next is made ready.
            session.put_off = None
            with session.waiting_briefly(), session.errors():
                self._send_all(self._waiting)
                session.pipeline.start()
        session.put_off = self._run_waiting
        return lambda: self._outcome(write)

    def forget(self) -> None:
        """A prepared statement keeps the types that its table's columns had."""
        self._statements.clear()
        self._refused.clear()
        self._text_only.clear()
        self._is_stale = True

    def reset(self) -> None:
        """After a rollback."""
        self._waiting = []
        self.forget()

    def _goes_in_binary(self, into: Destination, changes: NetChanges) -> bool:
        return changes.rows.size >= BINARY_FROM_BYTES and destination_sql(into) not in self._text_only

    def _note_growth(self, into: Destination, changes: NetChanges) -> None:
        table, growth = destination_sql(into), changes.fresh.true_count - changes.gone.true_count
        self._growth[table] = max(0, self._growth.get(table, 0) + growth)
        seconds = _SECONDS_PER_SHARED_PLAN if into.kind is TableKind.SHARED else _SECONDS_PER_PLAN
        if self._growth[table] > _GROWTH_PER_PLAN or time.monotonic() - self._planned_at > seconds:
            self._has_outgrown_plans = True

    def _outcome(self, write: _Write) -> Written:
        if write.written is None:
            self._session.flush()
        assert write.written is not None
        return write.written

    def _run_waiting(self) -> None:
        writes, self._waiting, began = self._waiting, [], time.monotonic()
        self._run(writes, late=True)
        self.seconds += time.monotonic() - began

    def _run(self, writes: Sequence[_Write], *, late: bool) -> None:
        session = self._session
        try:
            with session.waiting_briefly():
                self._send_all(writes)
                session.send("RELEASE small_writes")
                session.flush()
        except (BusyError, RefusedError) as error:
            failed = next((w for w in writes if any(sent.has_failed for sent, *_ in w.sent)), None)
            if failed is None:
                raise
            if isinstance(error, BusyError):
                with self._blaming(failed.into) if late else nullcontext():
                    raise
            in_binary = self._goes_in_binary(failed.into, failed.changes)
            (self._text_only if in_binary else self._refused).add(destination_sql(failed.into))
            self._is_stale = True
            session.execute("ROLLBACK TO small_writes; RELEASE small_writes")
            for write in writes:
                began = time.monotonic()
                with self._blaming(write.into) if late else nullcontext():
                    written = self._by_copy(write.into, write.changes)
                write.written = replace(written, seconds=time.monotonic() - began)
            return
        for write in writes:
            write.written = Written(
                sum(sent.rowcount * rows for sent, rows, _ in write.sent),
                sum(sent.rowcount * originals for sent, _, originals in write.sent),
                seconds=sum(sent.seconds for sent, *_ in write.sent),
            )
        for write in writes:
            if write.unchecked and write.unchecked[0].rowcount != write.unchecked[1]:
                with self._blaming(write.into) if late else nullcontext():
                    self._add_missing_rows(write)

    def _add_missing_rows(self, write: _Write) -> None:
        """It raises if the table has a key twice, which it can once someone has dropped its constraint."""
        assert write.written is not None
        self._incomplete.add(write.place)
        updates = write.changes.only(pc.invert(pc.or_(write.changes.gone, write.changes.fresh)))
        added = self._by_copy(write.into, updates)
        write.written = replace(write.written, rows=write.written.rows + added.rows)

    @contextmanager
    def _blaming(self, into: Destination) -> Iterator[None]:
        try:
            with self._session.about(into.table):
                yield
        except BusyError as error:
            error.task = into.task
            raise
        except TableError as error:
            raise RejectedWriteError({into.task}, error) from error

    def _send_all(self, writes: Sequence[_Write]) -> None:
        """Those that are not under way yet. A missing row is added later, so nothing may follow its write."""
        if not any(write.sent for write in writes):
            self._begin()
        last = {write.place: write for write in writes}
        for write in (write for write in writes if not write.sent):
            self._send(write, trusts_log=last[write.place] is write and write.place not in self._incomplete)

    def _begin(self) -> None:
        session = self._session
        if self._is_stale:
            session.pipeline.forget_prepared()
            self._is_stale = False
        elif self._has_outgrown_plans:
            session.send("DISCARD PLANS")
            self._growth, self._planned_at, self._has_outgrown_plans = {}, time.monotonic(), False
        session.send("SAVEPOINT small_writes")

    def _send(self, write: _Write, *, trusts_log: bool) -> None:
        into, changes = write.into, write.changes
        in_binary = self._goes_in_binary(into, changes)
        if in_binary and into.schema.key:
            changes = changes.take(key_order(changes.rows.table.select(into.schema.key)))
        table, gone = changes.rows.table, changes.gone.to_pylist()
        is_direct = into.lacks_fresh_keys or not into.schema.key
        new = changes.fresh.to_pylist() if is_direct else [False] * len(gone)
        types = (into.layout.column(name).type for name in table.column_names)
        spell = binary_array if in_binary else array_text
        arrays, new_flags = [*map(spell, table.columns, types)], _flags(new)
        statements, forget = self._statements_for(write, table)

        def send(
            text: str, flags: Sequence[bool], *more: object, rows: int = 0, originals: int = 0
        ) -> Statement:
            sent = self._session.send(text, [*arrays, _flags(flags), new_flags, *more], prepare=True)
            write.sent.append((sent, rows, originals))
            return sent

        if into.has_altered_values and not all(new):
            send(forget, gone, into.snapshot_id, None, originals=-1)
        if any(gone):
            send(statements.remove, gone, rows=-1)
        left_out = gone
        if into.overwrites and (updates := len(gone) - sum(gone) - sum(new)):
            update = send(statements.update, gone)
            if trusts_log and into.lacks_fresh_keys:
                write.unchecked, left_out = (update, updates), [not each for each in new]
        if not all(left_out):
            send(statements.insert, left_out, rows=1)

    def _statements_for(self, write: _Write, rows: pa.Table) -> tuple[RowStatements, str]:
        into, names = write.into, rows.column_names
        place, shape = write.place, (into, names, write.defaulted)
        if place not in self._statements or self._statements[place][0] != shape:
            relation, columns = _arrays_sql(into, names), scratch_columns(names)
            self._statements[place] = (
                shape,
                row_statements(into, relation, columns, write.defaulted, "s.is_new"),
                forgetting_sql(into, relation, columns, len(names) + 2),
            )
        return self._statements[place][1:]


def _flags(values: Sequence[bool]) -> str:
    return "{" + ",".join(["t" if value else "f" for value in values]) + "}"


def _arrays_sql(into: Destination, names: Sequence[str]) -> str:
    """A relation like a scratch table, from one parameter for each column and two for the flags.

    COALESCE gives an array the type of its column, but not the length, to which a cast would cut values silently.
    The subquery hides the number of rows, or the server would plan each run anew. The comment makes this another
    statement once our types change.
    """
    table, count = destination_sql(into), len(names)
    arrays = [f"COALESCE(${n}, ARRAY[(NULL::{table}).{column_sql(name)}])" for n, name in enumerate(names, 1)]
    arrays += [f"(SELECT ${count + 1}::boolean[])", f"${count + 2}::boolean[]"]
    columns = ", ".join(f"c{n}" for n in range(count))
    types = ", ".join(type_sql(into.layout.column(name).type) for name in names)
    return (
        f"ROWS FROM ({', '.join(f'unnest({a})' for a in arrays)}) s ({columns}, flag, is_new) /* {types} */"
    )
