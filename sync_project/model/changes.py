"""What a source's log says happened, as one ordered stream. Every event names its task by id."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

import pyarrow as pa

from sync_project.model.foreign_keys import Cascade
from sync_project.model.rows import Rows
from sync_project.model.schema import SourceSchema

# No source has a NUL in a column's name. The kinds are Flink's: +I, -U, +U and -D.
CHANGE_TIME = "\0time"
CHANGE_KIND = "\0kind"
COMMIT_NUMBER = "\0commit"
COMMIT_TIME = "\0commit time"
STAMP_COLUMNS = frozenset({CHANGE_TIME, CHANGE_KIND, COMMIT_NUMBER, COMMIT_TIME})


class Commit(NamedTuple):
    """`number` tells a transaction from the others of its stream. `time` is in seconds since 1970."""

    number: int = 0
    time: int = 0


_UNKNOWN_COMMIT = Commit()


class Position(Protocol):
    """A point between two transactions in a source's log."""

    def covers(self, other: Self) -> bool:
        """Whether all that came before `other` also came before this."""

    def advanced_to(self, other: Self) -> Self:
        """The earliest position that covers both."""

    def dump(self) -> str:
        """The text that `Source.load_position` reads."""


@dataclass(frozen=True)
class RowChanges:
    """Whole row images in log order. An update is the row as it was, then the row as it is (`after`).

    For a cursor that is `stamped`, rows also have the `STAMP_COLUMNS`. A repair's rows are not from the log: it has
    the keys that were wrong, and then the rows that the source has for them.
    """

    task: str
    rows: Rows
    after: pa.BooleanArray
    is_repair: bool = False


@dataclass(frozen=True)
class UpdateWhere:
    """Rows that equal a row of `match` take the values in the same row of `assign`, or go if there is none.

    No row is matched twice. An update that is not `repeatable` does harm to rows that already have it.
    A column with one of the source's `collations` also matches the other spellings that this finds equal.
    """

    task: str
    match: pa.Table
    assign: Rows | None
    repeatable: bool = True
    cascade: Cascade | None = None
    collations: Mapping[str, str] = field(default_factory=dict)
    time: int = 0
    commit: Commit = _UNKNOWN_COMMIT


@dataclass(frozen=True)
class SchemaChanged:
    """A change that left every stored value as it was. `added` is one row: what old rows hold in new columns."""

    task: str
    schema: SourceSchema
    renames: Mapping[str, str] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()
    added: Rows | None = None


@dataclass(frozen=True)
class Truncate:
    task: str
    commit: Commit = _UNKNOWN_COMMIT


@dataclass(frozen=True)
class TableDropped:
    """The table was dropped, or renamed away. The stream says no more of it."""

    task: str


@dataclass(frozen=True)
class SnapshotNeeded:
    """Something that cannot be replayed exactly. The stream says no more of this table.

    `remedy` tells how to keep it from recurring. `by_ddl` marks changes that `SchemaChangeBehavior` governs.
    """

    task: str
    reason: str
    remedy: str = ""
    by_ddl: bool = False


@dataclass(frozen=True)
class Doubted:
    """The table may have changed in a way that the log does not tell. The stream goes on."""

    task: str
    reason: str


ChangeEvent = RowChanges | UpdateWhere | SchemaChanged | Truncate | TableDropped | SnapshotNeeded | Doubted


@dataclass(frozen=True)
class HugeTransaction:
    """`tasks` are all that it may change. `size` is an estimate of the whole, measured as batches are."""

    tasks: frozenset[str]
    size: int


@dataclass(frozen=True)
class Batch:
    """Whole transactions up to `position`. If that is None, a huge transaction goes on in the next batch.

    A source that has seen the end of that transaction describes it in `unfinished`.
    """

    events: list[ChangeEvent]
    position: Position | None
    committed_at: float | None = None
    tables_changed: bool = False
    unfinished: HugeTransaction | None = None


class SelfWrites(Batch):
    """A stretch of log that holds only what syncs wrote about themselves."""
