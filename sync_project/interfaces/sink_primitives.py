"""What a new sink has to implement, beside its record store and its lease.

A fault that concerns one table raises TableError and spoils the transaction. A lock that is not had in time
raises BusyError, and an outage TargetUnavailableError.

A sink that is not atomic keeps what was written before a failure, and may be sent it again. So a `write` with a
key must do no harm when repeated. Before any other change the engine puts the task in doubt, and a task that is
found in doubt gets a new snapshot.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import ClassVar, Self

import pyarrow as pa

from sync_project.interfaces.catalog import TableDescription
from sync_project.interfaces.lease import Lease
from sync_project.interfaces.records import RecordStore
from sync_project.model.destination import Destination, LayoutChange, NetChanges, Written
from sync_project.model.schema import TableName, TableSchema
from sync_project.model.settings import SinkCapabilities


class SinkPrimitives(ABC):
    """One connection to one database, for one thread. It connects when first used."""

    capabilities: ClassVar[SinkCapabilities]
    records: RecordStore
    lease: Lease

    @abstractmethod
    def exists(self) -> bool:
        """Whether the database is there. If not, only `check_access` and `creation_statements` may be called."""

    @abstractmethod
    def check_access(self, namespaces: Collection[str]) -> list[str]:
        """Raises unless we may write. Returns a line for each thing that was tested."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Its writes happen only under the lease. If the sink is atomic, rows and records commit together."""

    @abstractmethod
    def fork(self) -> Self:
        """Another connection under the same lease, for another thread."""

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread: makes the running call fail now."""

    @abstractmethod
    def close(self) -> None:
        """Gives up the lease too, unless this is a fork."""

    @abstractmethod
    def describe(self, table: TableName) -> TableDescription | None:
        """A type that we have nothing like is text. A number with no limits is a DECIMAL of over 76 digits."""

    @abstractmethod
    def occupancy(self, tables: Collection[TableName], /) -> dict[TableName, bool]:
        """Whether each table has rows. Tables that do not exist are left out."""

    @abstractmethod
    def stages(self) -> set[str]:
        """The names of our own tables, for every sync."""

    @abstractmethod
    def create_stage(self, stage: Destination) -> None:
        """Makes one of our own tables unless it is there. It checks the lease by itself."""

    @abstractmethod
    def drop_stage(self, name: str) -> None:
        """Outside a transaction. It checks the lease by itself, and the stage need not be there."""

    @abstractmethod
    def write(self, into: Destination, changes: NetChanges) -> Written:
        """Deletes and upserts, and keeps the rows' originals. It may be put off: see RejectedWriteError.

        With no key and `Deletes.MARK`, a gone row marks its live twin.
        """

    @abstractmethod
    def scan(
        self, into: Destination, columns: Sequence[str], match: pa.Table | None
    ) -> Generator[pa.Table, None, None]:
        """The task's live rows, a few megabytes at a time.

        They are all `within` the destination's range, or at least those that equal a row of `match`.
        """

    @abstractmethod
    def count(self, into: Destination, limit: int | None = None) -> int:
        """The task's rows, with those that are marked as deleted."""


class MirrorPrimitives(ABC):
    """What a sink adds if it `makes_tables`."""

    @abstractmethod
    def create_database(self) -> None: ...

    @abstractmethod
    def creation_statements(self, into: Destination) -> list[str]:
        """The DDL for a new table. Raises TableError if the layout or the options cannot be had."""

    @abstractmethod
    def publish(self, stage: Destination, into: Destination, old: TableSchema | None) -> None:
        """Makes the task's rows equal to those of the stage, which is used up.

        With no `old` layout the table is made or adopted. Otherwise it is altered from `old` in any way that is
        needed. A type that cannot hold the old values concerns no other task's rows. On a sink that is not
        atomic, an earlier attempt may have broken off anywhere.
        """

    @abstractmethod
    def alter(self, change: LayoutChange) -> None: ...

    @abstractmethod
    def rewrite_columns(self, into: Destination, moves: Mapping[str, str], values: pa.Table) -> None:
        """In all the task's live rows at once, copies columns (to: from) and sets others to the row `values`."""

    @abstractmethod
    def drop_table(self, table: TableName) -> None: ...
