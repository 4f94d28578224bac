"""What callers ask of the engine, and what it tells them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sync_project.interfaces.plan import SourceEndpoint, TableMapping
from sync_project.model.audit import Audit
from sync_project.model.errors import SyncError
from sync_project.model.schema import Index, SourceSchema, TableSchema
from sync_project.model.status import Holder, Phase

if TYPE_CHECKING:
    from sync_project.interfaces.query import Lineage


@dataclass(frozen=True)
class Selection:
    """A target table by `TableMapping.label`, or one shard of it by `TableMapping.partition`."""

    label: tuple[str, str, str]
    partition: str | None = None

    @classmethod
    def of(cls, mapping: TableMapping) -> "Selection":
        return cls(mapping.label, mapping.partition or None)

    def includes(self, mapping: TableMapping) -> bool:
        return mapping.label == self.label and self.partition in (None, mapping.partition)


@dataclass(frozen=True)
class Goal:
    """How far a run goes.

    By default it ends once the target holds all that was committed before it began. With `follow` it goes
    on until stopped, or until the source has been quiet for `idle_seconds`. `only` limits which tables are
    copied and waited for; tables that already follow always move together. `holder` is shown to other workers.
    `repair` names rows of the one selected task that are to be read again. If it `settles`, it also waits until
    the doubts about its tables are settled, and a run does its share of the rolling comparison.
    """

    follow: bool = False
    idle_seconds: float | None = None
    only: frozenset[Selection] | None = None
    copy_again: bool = False
    holder: str = ""
    repair: str = ""
    settles: bool = True

    def includes(self, mapping: TableMapping) -> bool:
        label = mapping.label
        return (
            self.only is None
            or Selection(label) in self.only
            or Selection(label, mapping.partition) in self.only
        )

    def is_met_by(self, mappings: Iterable[TableMapping]) -> bool:
        """Whether it asks for no more than these, so that other sources do not matter."""
        found = {Selection.of(mapping) for mapping in mappings}
        return self.only is not None and self.only <= found


@dataclass(frozen=True)
class TableStatus:
    """`schema` has the target's columns. `changes` counts the rows written or deleted by following.

    `lag_seconds` is how old the last applied change was when it was applied. `note` says why the table
    is parked, what it waits for, or why it is or last was copied again. A table that waits for a lock `is_blocked`.
    """

    mapping: TableMapping
    phase: Phase
    schema: TableSchema | None = None
    rows: int = 0
    changes: int = 0
    altered_values: int = 0
    zero_dates: int = 0
    position: str = ""
    lag_seconds: float | None = None
    note: str = ""
    is_blocked: bool = False
    audit: Audit = field(default_factory=Audit)


@dataclass(frozen=True)
class SyncStatus:
    """`work` says why a run is needed, and is empty if none is. `problems` has the servers not reached.

    `checkpoints` are the stored positions, each with its source.
    """

    mappings: tuple[TableStatus, ...]
    holder: Holder | None
    work: str
    problems: tuple[SyncError, ...] = ()
    checkpoints: frozenset[tuple[SourceEndpoint, str]] = frozenset()


@dataclass(frozen=True)
class DiscoveredMapping:
    """A mapping with the columns that its source table has now, and the columns that these become.

    `seen` is the source table under the mapping's column rules.
    """

    mapping: TableMapping
    source_schema: TableSchema
    target_schema: TableSchema
    lineage: "Mapping[str, frozenset[Lineage]] | None" = field(default=None, hash=False)  # if it has a query
    seen: SourceSchema = field(kw_only=True)


@dataclass(frozen=True)
class Discovered:
    mappings: tuple[DiscoveredMapping, ...]
    problems: tuple[SyncError, ...] = ()


@dataclass(frozen=True)
class CheckReport:
    """`passed` has a line for each test that passed, and `statements` the DDL that a run would send."""

    mappings: tuple[DiscoveredMapping, ...]
    passed: tuple[str, ...]
    statements: tuple[str, ...]
    problems: tuple[SyncError, ...]
    warnings: tuple[str, ...] = ()
    indexes: Mapping[TableMapping, list[Index]] = field(default_factory=dict, hash=False)


class Observer:
    """Hears how a run goes, always on the thread that started the run. The defaults do nothing."""

    def copying(self, mapping: TableMapping, rows: int, estimate: int) -> None:
        """A copy has `rows` so far, of about `estimate`."""

    def published(self, status: TableStatus) -> None:
        """A copy has become visible."""

    def applied(self, status: TableStatus) -> None:
        """Changes to this table were committed. This can happen many times a second."""

    def happened(self, status: TableStatus, event: str) -> None:
        """Something for the table's history: a schema change, a new copy and its reason, a stop."""

    def parked(self, status: TableStatus) -> None:
        """A fault has stopped the table. Unlike `happened`, this is told again after each try that fails."""

    def interrupted(self) -> None:
        """No copy goes on here, and another worker may finish them. One that is resumed here is reported again."""

    def notice(self, message: str) -> None:
        """Something about the run: it waits for a lease, or for a server to come back."""

    def tick(self) -> None:
        """Called several times a second while the run is not inside a long write."""
