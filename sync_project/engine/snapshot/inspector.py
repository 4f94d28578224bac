"""Asks a source what a snapshot has to know before it begins. A lock there can make that take long."""

import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import cache, partial

from sync_project.engine.rules.former_names import KnownTable, known_table, trace_names
from sync_project.engine.tasks.task import TableTask
from sync_project.interfaces.source import Source
from sync_project.model.errors import BusyError, SyncError, TableError, blaming_table
from sync_project.model.schema import FormerName, SourceSchema
from sync_project.model.settings import Startup


@dataclass(frozen=True)
class Inspection:
    """`schema` is None if the table is gone. `has_rows` is asked only for a table that had some."""

    position: str
    schema: SourceSchema | None
    estimate: int
    has_rows: bool
    former_names: tuple[FormerName, ...] = ()


@dataclass(frozen=True)
class _Question:
    """What the thread needs of a task's state. `earlier` are the tables whose column rules it may inherit."""

    task: TableTask
    startup: Startup
    rows: int
    earlier: Sequence[KnownTable]
    accepts_new_columns: bool

    @classmethod
    def about(cls, task: TableTask) -> "_Question":
        state, settings = task.state, task.mapping.settings
        startup = settings.startup if state.lifecycle.from_log else Startup()
        earlier = _earlier_tables(task) if settings.column_rules.patterns else []
        return cls(task, startup, state.counters.rows, earlier, state.lifecycle.interruption.was_parked)


Inspections = dict[TableTask, Inspection | SyncError]


class Inspector:
    def __init__(self, source: Source, wake: Callable[[], None]) -> None:
        self._source, self._wake = source, wake
        self._answer: Future[Inspections] | None = None

    @property
    def is_busy(self) -> bool:
        return self._answer is not None

    def ask(self, tasks: Collection[TableTask], *, aside: bool) -> None:
        """With `aside`, on a thread and a connection of its own."""
        questions = list(map(_Question.about, tasks))
        answer = self._answer = Future()
        forked = self._source.fork() if aside else None

        def work() -> None:
            try:
                with closing(forked) if forked else nullcontext(self._source) as source:
                    answer.set_result(_inspect(source, questions))
            except Exception as error:
                answer.set_exception(error)
            self._wake()

        if forked:
            threading.Thread(target=work, name="inspect", daemon=True).start()
        else:
            work()

    def take(self) -> Inspections:
        """Empty until the answer has come."""
        if self._answer is None or not self._answer.done():
            return {}
        answer, self._answer = self._answer, None
        return answer.result()


def _earlier_tables(task: TableTask) -> list[KnownTable]:
    """A table that is new to us may be one that was renamed."""
    peers = (peer for peer in task.peers.values() if peer.mapping.source == task.mapping.source)
    states = (
        [task.state] if task.state.source_schema else [peer.state for peer in peers if peer.state.published]
    )
    checkpoints = (
        task.cache.positions[state.checkpoint or ""] if state.is_streaming else "" for state in states
    )
    return list(filter(None, map(partial(known_table, task.source), states, checkpoints)))


def _inspect(source: Source, questions: Iterable[_Question]) -> Inspections:
    """The position is taken before the definitions, so any DDL in between is met again in the log."""
    position = cache(lambda startup: source.start_position(startup).dump())
    found: Inspections = {}
    for asked in questions:
        task, table = asked.task, asked.task.mapping.table
        try:
            with blaming_table():
                start, schema = position(asked.startup), source.describe(table)
                found[task] = Inspection(start, None, 0, False)
                if schema:
                    names = trace_names(
                        task.mapping, source, schema, asked.earlier, accept=asked.accepts_new_columns
                    )
                    has_rows = bool(asked.rows and source.has_rows(table))
                    found[task] = Inspection(start, schema, source.estimate_rows(table), has_rows, names)
        except TableError as error:
            found[task] = error
        except BusyError as error:
            found[task] = error
            break  # the others need not wait for more locks than this one
    return found
