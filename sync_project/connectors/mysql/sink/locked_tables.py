"""Finds all the locked tables of a batch in one try.

The server lists no locks for an ordinary user. So a batch that comes soon after a lock waits for no other: it notes
the table, leaves out its writes, and fails at its end.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeVar

from sync_project.connectors.mysql.sink.session import SinkSession
from sync_project.model.destination import Destination
from sync_project.model.errors import BusyError, TargetUnavailableError
from sync_project.model.schema import TableName

_Result = TypeVar("_Result")


class LockedTables:
    """`found` has those of the last batch. It outlasts the batch's transaction."""

    def __init__(self, session: SinkSession) -> None:
        self._session = session
        self.found: dict[TableName, BusyError] = {}
        self.is_searching = False

    def begin_batch(self) -> None:
        self.found, self.is_searching = {}, self._session.is_hurried

    def attempt(self, into: Destination, work: Callable[[], _Result]) -> _Result | None:
        """None if the work is left out."""
        if self.is_searching and into.table in self.found:
            return None
        try:
            with self._session.impatiently() if self.is_searching else nullcontext():
                return work()
        except BusyError as error:
            # A deadlock has undone the whole transaction, and further writes would commit by themselves.
            if not (self.is_searching and self._session.is_in_transaction()):
                raise
            error.task = into.task
            self.found[into.table] = error
            return None

    @contextmanager
    def failing_if_found(self) -> Iterator[None]:
        """Inside each transaction. A write that was left out may be the cause of a later error, so it comes first."""
        try:
            yield
        except Exception as error:
            if not (self.is_searching and self.found) or isinstance(error, TargetUnavailableError):
                raise
        finally:
            was_searching, self.is_searching = self.is_searching, False
        if was_searching and self.found:
            raise next(iter(self.found.values()))
