"""Asks a source what a snapshot has to know before it begins. A lock there can make that take long."""

import threading
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import cache

from sync_project.engine.tasks.task import TableTask
from sync_project.interfaces.source import Source
from sync_project.model.errors import BusyError, SyncError, TableError, blaming_table
from sync_project.model.schema import SourceSchema
from sync_project.model.settings import Startup


@dataclass(frozen=True)
class Inspection:
    """`schema` is None if the table is gone. `has_rows` is asked only for a table that had some."""

    position: str
    schema: SourceSchema | None
    estimate: int
    has_rows: bool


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
        questions = [
            (
                task,
                task.mapping.settings.startup if task.state.lifecycle.from_log else Startup(),
                task.state.counters.rows,
            )
            for task in tasks
        ]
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


def _inspect(source: Source, questions: Iterable[tuple[TableTask, Startup, int]]) -> Inspections:
    """The position is taken before the definitions, so any DDL in between is met again in the log."""
    position = cache(lambda startup: source.start_position(startup).dump())
    found: Inspections = {}
    for task, startup, rows in questions:
        table = task.mapping.table
        try:
            with blaming_table():
                start, schema = position(startup), source.describe(table)
                estimate = source.estimate_rows(table) if schema else 0
                found[task] = Inspection(
                    start, schema, estimate, bool(schema and rows and source.has_rows(table))
                )
        except TableError as error:
            found[task] = error
        except BusyError as error:
            found[task] = error
            break  # the others need not wait for more locks than this one
    return found
