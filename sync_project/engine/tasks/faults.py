"""What undoes a batch, and the task whose fault it is."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sync_project.engine.tasks.task import TableTask
from sync_project.model.changes import SnapshotNeeded
from sync_project.model.errors import BusyError, TableError, blaming_table


class SpoiledBatchError(Exception):
    """Some tasks need a new snapshot. The batch is undone, so that they stay at the end of a transaction."""

    def __init__(self, events: Iterable[SnapshotNeeded], *, needs_whole_read: bool = False) -> None:
        self.events = list(events)
        self.needs_whole_read = needs_whole_read


class LockedOutError(Exception):
    def __init__(self, task: TableTask, error: BusyError) -> None:
        self.task = task
        self.error = error


@contextmanager
def blaming(task: TableTask) -> Iterator[None]:
    try:
        with blaming_table():
            yield
    except TableError as error:
        raise SpoiledBatchError([SnapshotNeeded(task.handle, error.cause, error.remedy)]) from error
    except BusyError as error:
        raise LockedOutError(task, error) from error
