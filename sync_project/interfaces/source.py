"""What the engine needs of a source."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import pyarrow as pa

from sync_project.model.changes import Batch, Position
from sync_project.model.rows import Rows
from sync_project.model.schema import Index, Listing, SourceSchema, TableName
from sync_project.model.settings import Startup


@dataclass(frozen=True)
class Chunk:
    """The keys above `lower`, up to and including `upper`. Bounds are the source's own text; None is open."""

    number: int
    lower: str | None
    upper: str | None


@dataclass(frozen=True)
class Snapshot:
    """A whole table. If `exact`, it holds all that came before `position` and nothing else."""

    position: Position
    exact: bool
    rows: Iterator[Rows]


@dataclass(frozen=True)
class Cursor:
    """Where a task stands in the log, and its table's schema there. If `stamped`, it wants `STAMP_COLUMNS`.

    `schema_key` is the one that `Source.concealing` was given.
    """

    task: str
    table: TableName
    schema: SourceSchema
    position: Position
    stamped: bool = False
    schema_key: bytes = field(default=b"", repr=False)


class TableReader(Protocol):
    """One connection for copying, used by one thread. It takes no locks."""

    def splitter(self, table: TableName, schema: SourceSchema, rows: int, estimate: int) -> object:
        """A way to cut the table into chunks of at most so many rows, which any reader can then use."""

    def bound_after(self, table: TableName, splitter: object, lower: str | None) -> str | None:
        """Where the chunk that starts above `lower` ends, or None if it is the last."""

    def read(self, table: TableName, schema: SourceSchema, chunk: Chunk) -> Iterator[Rows]:
        """The chunk as it is now, or at least the schema's `selection` of it."""

    def snapshot(self, table: TableName, schema: SourceSchema) -> Snapshot: ...

    def interrupt(self) -> None:
        """From another thread: make a read fail now."""

    def close(self) -> None: ...


class ChangeStream(Protocol):
    def batches(self, wait_seconds: Callable[[], float], batch_bytes: int) -> Iterator[Batch]:
        """Committed changes without end, each held back for at most `wait_seconds()` to fill its batch."""

    def interrupt(self) -> None:
        """From another thread: make `batches` end now."""


@runtime_checkable
class Rereader(Protocol):
    """A reader that can look again at single rows, and at the log, beside the stream that follows it."""

    def lookup(self, table: TableName, schema: SourceSchema, keys: pa.Table) -> Iterator[Rows]:
        """The rows that the source holds equal to one of `keys`, as they are now."""

    def reread(self, cursors: Sequence[Cursor]) -> ChangeStream:
        """A stream that ends where the log does."""


class Source(Protocol):
    """A server that is only ever read. It connects when first used.

    It stays with one server: if the address leads elsewhere, it is unavailable.
    """

    copy_connections: int
    rows_per_second: int | None = None  # the limit for all its readers together
    has_cheap_end: bool = False  # whether `end_position` may be asked several times a second

    def check_access(self) -> list[str]:
        """Raise unless changes can be captured; return a line for each thing that was tested."""

    def listing(self) -> Listing: ...

    def describe(self, table: TableName) -> SourceSchema | None:
        """The schema now, or None if the table is known not to exist.

        Raises TableError if it cannot be read, or if the log would not have its changes.
        """

    def indexes(self, table: TableName) -> list[Index]:
        """The table's secondary indexes now."""
        return []

    def respelt(self, schema: SourceSchema, names: Collection[str]) -> SourceSchema:
        """The schema, with each column spelt as in `names` if the source takes the two for one name."""

    def concealing(
        self, schema: SourceSchema, excluded: Collection[str], hashed: Collection[str], key: bytes = b""
    ) -> SourceSchema:
        """The schema with all its columns, but such that no error or default shows a value of these.

        A reader gives NULL for those that are excluded. Values that it needs for the log are encrypted under `key`.
        """
        return schema

    def renames(
        self, table: TableName, names: Collection[str], since: Position, until: Position, now: TableName
    ) -> dict[str, str]:
        """What these columns are called at `until`, or '' if dropped.

        Empty unless the log still shows that the table, whatever became of its name, is `now` that one.
        """
        return {}

    def sort_keys(self, collation: str, texts: Sequence[str]) -> Sequence[object]:
        """A key for each text. Texts that the collation finds equal have equal keys."""
        return texts

    def fork(self) -> "Source":
        """Another connection to the same server, with a stream of its own. It never releases any log."""

    def server_identity(self) -> str:
        """Tells this server from its replicas. Empty if other workers cannot read chunks for this one."""
        return ""

    def seconds_owed_for(self, rows: int) -> float:
        """Counts rows that another worker has read against the limit. Returns how long to wait for them."""
        return 0

    def has_spare_reader(self) -> bool:
        """Whether the server has room for the stream of one more fork."""
        return True

    def chained_tables(self, schema: SourceSchema) -> Collection[TableName]:
        """The tables whose rows are needed to follow foreign key actions down to a table with this schema."""
        return ()

    def check_logged(self, table: TableName) -> None:
        """After `check_access`: raise TableError if the log leaves this table out."""

    def check_zone(self, zone: str) -> None:
        """Raises TableError if the server shows its instants in another zone."""
        return

    def estimate_rows(self, table: TableName) -> int: ...

    def has_rows(self, table: TableName) -> bool: ...

    def load_position(self, text: str) -> Position: ...

    def end_position(self) -> Position:
        """Covers all that is committed now. It serves for comparing, not for reading from."""

    def start_position(self, startup: Startup) -> Position:
        """Where to read from. For the present, all before it is visible to any read that starts later."""

    def locate(self, position: Position) -> Position:
        """The position on this server, which may be a promoted replica. Raises HistoryLostError."""

    def retain(self, positions: Collection[Position]) -> None:
        """These are all the positions that are stored, so the log before them may go."""

    def reader(self) -> TableReader: ...

    def stream(self, cursors: Sequence[Cursor]) -> ChangeStream:
        """Each cursor's changes after its position."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Backlog:
    """The log after a position. `ages` has the age of the first change there, for each table with one.

    If only a part was read, any table may have a change as old as `unread_age`.
    The source keeps its log for `kept_seconds`, and may purge this position in `seconds_left`.
    Both are None while no purge is in sight.
    """

    ages: Mapping[TableName, float] = field(default_factory=dict)
    unread_age: float = 0.0
    kept_seconds: float | None = None
    seconds_left: float | None = None


@dataclass(frozen=True)
class RetentionNote:
    """`at_risk` says that the log may be purged before we read it, and that the user can mend that."""

    message: str
    at_risk: bool = False


@runtime_checkable
class PurgingSource(Protocol):
    """A source that purges its log, whoever still needs it."""

    def retention_note(self) -> RetentionNote | None:
        """None if the log is kept for a known time, or for ever."""


@runtime_checkable
class DatingSource(Protocol):
    """A source that can tell the age of what its log holds."""

    def backlog(self, position: Position, tables: Mapping[TableName, SourceSchema]) -> Backlog:
        """An age may be too high, but never too low. Raises HistoryLostError."""


@runtime_checkable
class RememberingSource(Protocol):
    """A source whose server keeps a place in its log for the sync."""

    def forget_reader(self) -> None: ...


@runtime_checkable
class SelfWritingSource(Protocol):
    """A source whose log also holds the state that syncs keep in a target on the same server."""

    def has_only_self_writes(self, since: Position, until: Position) -> bool: ...
