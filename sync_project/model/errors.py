"""Errors that are told to the user, sorted by what the engine does about them."""

import traceback
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePath


@dataclass(frozen=True)
class Place:
    """A spot in a script. Lines and columns count from 1."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class SyncError(Exception):
    """A fault with a known cause. It is shown without a traceback and never holds a secret."""

    def __init__(self, cause: str, remedy: str = "", place: Place | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.place = place

    def __str__(self) -> str:
        prefix = f"{self.place}: " if self.place else ""
        return f"{prefix}{self.cause} {self.remedy}".rstrip()


class UnavailableError(SyncError):
    """A server cannot be used right now. Trying again later may work."""


class TargetUnavailableError(UnavailableError):
    """The server that cannot be used is a target, so the lease must be taken anew."""


class LeaseLostError(TargetUnavailableError):
    """Another worker has taken over. Nothing more may be written under the old lease."""


class BusyError(TargetUnavailableError):
    """A lock was not granted in time, at the target or at the source. The same work can be tried again.

    The cause says what holds the lock, if the server tells. A source's log names the `task` that it was for,
    and so does a write that was put off. `others` are the locks that further tasks met in the same try.
    """

    task = ""
    others: Sequence["BusyError"] = ()
    awaited = "a lock"


class CompactionDueError(BusyError):
    """The target takes no more writes to a table until it has merged the earlier ones."""

    awaited = "compaction"


class SlowWriteError(BusyError):
    """A statement was stopped at the limit that `Sink.limit_writes` had set."""


class TooManyLocksError(BusyError):
    """The transaction has touched more tables than the target can lock at once."""


class TargetInUseError(TargetUnavailableError):
    """Another program has an embedded target open. A run waits for as long as that lasts."""


class DiskFullError(TargetUnavailableError):
    """A target has no room. It may take small writes all the same, so those are no sign that it is well."""


class UnreadableLogError(UnavailableError):
    """The log cannot be read past some point. If that happens twice, only a new copy gets past it."""


class TableError(SyncError):
    """One table cannot go on. The others can."""


def unforeseen(error: Exception) -> TableError:
    """The error's own text may hold a secret, so only its kind and its place are told."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return TableError(
        f"sync-project failed on this table: {type(error).__name__} in {frame.name} "
        f"({PurePath(frame.filename).name}, line {frame.lineno}).",
        "Please report this with the table's definition. The other tables go on.",
    )


@contextmanager
def blaming_table() -> Iterator[None]:
    """Around the work on one table, whose odd definition or rows must not end the whole sync."""
    try:
        yield
    except (
        ArithmeticError,
        AssertionError,
        LookupError,
        NotImplementedError,
        TypeError,
        ValueError,
    ) as error:
        raise unforeseen(error) from error


class HistoryLostError(SyncError):
    """The source no longer has its log from a stored position on."""

    def __init__(self, cause: str, *, same_server: bool) -> None:
        super().__init__(cause)
        self.same_server = same_server


class DriftError(TableError):
    """The target table is not as we left it: someone else has changed it."""


class RejectedWriteError(SyncError):
    """A write that was put off has failed. The fault is with these tasks, not with the call that raises it."""

    def __init__(self, tasks: Collection[str], error: TableError) -> None:
        super().__init__(error.cause, error.remedy)
        self.tasks = tasks


def violated_constraint(cause: str) -> TableError:
    return TableError(cause, "Drop that constraint or index at the target, or mend those rows at the source.")


def not_unique(table: object, key: str) -> TableError:
    return TableError(
        f"The key of {table} is not unique: several source rows give {key}.",
        "Use a key that tells the source's rows apart.",
    )


def not_adoptable(table: object, faults: Collection[str]) -> TableError:
    return TableError(
        f"{table} exists and cannot take the source's rows: {'; '.join(faults)}.",
        "Alter it or drop it, or sync into another name.",
    )
