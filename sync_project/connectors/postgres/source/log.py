"""The interface of a change log, and the empty log of a batch read."""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol

from sync_project.connectors.postgres.source.definitions import Definition
from sync_project.connectors.postgres.source.position import WalPosition
from sync_project.connectors.postgres.source.predecessors import Predecessors
from sync_project.connectors.postgres.source.session import SourceSession
from sync_project.interfaces.source import ChangeStream, Cursor
from sync_project.model.changes import Batch, Position
from sync_project.model.errors import HistoryLostError
from sync_project.model.schema import TableName
from sync_project.model.settings import Startup


class Log(Protocol):
    """Methods named as in `Source` mean the same. A log is given only positions of its own."""

    def fork(self, session: SourceSession) -> "Log": ...

    def has_spare_reader(self) -> bool: ...

    def check_access(self) -> list[str]: ...

    def followed(self, table: TableName, definition: Definition) -> Definition:
        """The definition as the log has it. Raises TableError if the table cannot be followed."""

    def keep(self, table: TableName) -> None:
        """The sync still reads this table."""

    def before_read(self, session: SourceSession, table: TableName, definition: Definition) -> None:
        """Makes sure that the log has every change that the next read lacks. It runs on a reader's thread."""

    def snapshot(
        self, session: SourceSession, table: TableName
    ) -> AbstractContextManager[tuple[Position, bool]]:
        """Gives the position of reads inside the block, and whether it is exact. It runs on a reader's thread."""

    def load(self, text: str) -> Position: ...

    def end(self) -> Position: ...

    def start(self, startup: Startup) -> Position: ...

    def locate(self, position: Any) -> Position: ...

    def retain(self, positions: Collection[Any]) -> None: ...

    def stream(self, cursors: Sequence[Cursor]) -> ChangeStream: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class BatchPosition:
    """The one position of a batch read. `foreign` is the text of one that a stream has left behind."""

    foreign: str = ""

    def covers(self, other: "BatchPosition") -> bool:
        return True

    def advanced_to(self, other: "BatchPosition") -> "BatchPosition":
        return self

    def dump(self) -> str:
        return "batch"

    def __str__(self) -> str:
        return "batch"


def read_mode_changed() -> HistoryLostError:
    return HistoryLostError("the script now reads it in another way", same_server=True)


class NoLog:
    def __init__(self, session: SourceSession, predecessors: Predecessors | None = None) -> None:
        self._session, self._predecessors = session, predecessors or Predecessors()

    def fork(self, session: SourceSession) -> "NoLog":
        return NoLog(session, self._predecessors)

    def has_spare_reader(self) -> bool:
        return True

    def check_access(self) -> list[str]:
        return ["tables are read whole, on request"]

    def followed(self, table: TableName, definition: Definition) -> Definition:
        return definition

    def keep(self, table: TableName) -> None:
        self._predecessors.take_over(self._session, table)

    def before_read(self, session: SourceSession, table: TableName, definition: Definition) -> None:
        pass

    def snapshot(
        self, session: SourceSession, table: TableName
    ) -> AbstractContextManager[tuple[Position, bool]]:
        return nullcontext((BatchPosition(), True))

    def load(self, text: str) -> BatchPosition:
        return BatchPosition(foreign="" if text == BatchPosition().dump() else text)

    def end(self) -> BatchPosition:
        return BatchPosition()

    def start(self, startup: Startup) -> BatchPosition:
        self._predecessors.begin()
        return BatchPosition()

    def locate(self, position: BatchPosition) -> BatchPosition:
        if slot := WalPosition.load(position.foreign).slot:
            self._predecessors.note(slot)
        if position.foreign:
            raise read_mode_changed()
        return position

    def retain(self, positions: Collection[BatchPosition]) -> None:
        self._predecessors.release(self._session)

    def stream(self, cursors: Sequence[Cursor]) -> ChangeStream:
        return _EmptyStream()

    def close(self) -> None:
        pass


class _EmptyStream:
    def __init__(self) -> None:
        self._ended = threading.Event()

    def batches(self, wait_seconds: Callable[[], float], batch_bytes: int) -> Iterator[Batch]:
        self._ended.wait()
        yield from ()

    def interrupt(self) -> None:
        self._ended.set()
