"""What a script asks for, with every name and option resolved."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Protocol
from zoneinfo import ZoneInfo

from sync_project.model.audit import AuditSettings
from sync_project.model.errors import Place, SyncError
from sync_project.model.schema import Listing, TableName
from sync_project.model.settings import MappingSettings

if TYPE_CHECKING:
    from sync_project.interfaces.query import Query
    from sync_project.interfaces.sink import Sink
    from sync_project.interfaces.source import Source


@dataclass(frozen=True)
class SourceEndpoint:
    """A server and a log-in. Endpoints with one `key` share a log reader. The key holds no secret."""

    key: str
    catalog: str = field(compare=False)
    connect: Callable[[], "Source"] = field(compare=False, repr=False)
    catalog_type: str = field(default="", compare=False, kw_only=True)


@dataclass(frozen=True)
class DatabaseEndpoint(SourceEndpoint):
    """A source that is one database of its server. Its tables' namespaces are schemas."""

    database: str = field(compare=False)
    default_namespace: str = field(compare=False)


@dataclass(frozen=True)
class TargetEndpoint:
    """One database of a server. Endpoints with one `key` share transactions. The key holds no secret."""

    key: str
    catalog: str = field(compare=False)
    database: str = field(compare=False)
    default_namespace: str = field(compare=False)
    connect: Callable[[], "Sink"] = field(compare=False, repr=False)
    catalog_type: str = field(default="", compare=False, kw_only=True)


@dataclass(frozen=True)
class TableMapping:
    """One source table feeding one target table.

    `shard` pairs each extra key column of a logical table with its value for this source table. Shards
    belong together only if they have one `merged_name`, which 'sink.lower-case-names' has not yet changed.
    """

    source: SourceEndpoint
    table: TableName
    target: TargetEndpoint
    target_table: TableName
    settings: MappingSettings
    place: Place
    shard: tuple[tuple[str, str], ...] = ()
    query: "Query | None" = field(default=None, compare=False)
    merged_name: str = field(default="", compare=False)

    @property
    def label(self) -> tuple[str, str, str]:
        """Catalog, database and table of the target, as a script spells them."""
        table, target = self.target_table, self.target
        name = table.name if table.namespace == target.default_namespace else str(table)
        return target.catalog, target.database, name

    @property
    def source_label(self) -> tuple[str, str, str]:
        source, table = self.source, self.table
        if not isinstance(source, DatabaseEndpoint):
            return source.catalog, table.namespace, table.name
        name = table.name if table.namespace == source.default_namespace else str(table)
        return source.catalog, source.database, name

    @property
    def partition(self) -> str:
        return ".".join(value for _, value in self.shard)


class Route(Protocol):
    """One statement of a script. Which tables it feeds depends on what its sources hold."""

    @property
    def sources(self) -> tuple[SourceEndpoint, ...]: ...

    @property
    def target(self) -> TargetEndpoint: ...

    @property
    def settings(self) -> MappingSettings: ...

    def mappings(self, source: SourceEndpoint, tables: Collection[TableName]) -> list[TableMapping]:
        """The mappings for one of `sources`, given all the tables that it has."""

    def missing(self, listings: Mapping[SourceEndpoint, Listing]) -> SyncError | None:
        """The error to give if the statement names something that none of its sources has."""

    def warnings(self, listings: Mapping[SourceEndpoint, Listing]) -> list[str]:
        """About what may be a mistake, or may be meant for tables that are yet to come."""


@dataclass(frozen=True)
class Schedules:
    """Cron expressions, each empty if there is none. Dagster follows a sync that has no `materialize`.

    It starts helpers until the sync has as many runs as its `parallelism`.
    """

    materialize: str = ""
    verify: str = ""
    time_zone: str = "UTC"
    audit: AuditSettings = field(default_factory=AuditSettings)
    parallelism: int = 1

    def next_materialization(self, after: float) -> float:
        from cronsim import CronSim

        start = datetime.fromtimestamp(after, ZoneInfo(self.time_zone))
        return next(CronSim(self.materialize, start)).timestamp()


@dataclass(frozen=True)
class IdleOption:
    """An option of Flink's that a script gives, and that has no effect here."""

    key: str
    place: Place
    reason: str


@dataclass(frozen=True)
class SyncPlan:
    """`fingerprint` changes with the meaning of the script and its catalogs, and tells nothing of secrets."""

    name: str
    routes: tuple[Route, ...]
    fingerprint: str
    schedules: Schedules = Schedules()
    idle_options: tuple[IdleOption, ...] = ()

    @property
    def sources(self) -> list[SourceEndpoint]:
        return list(dict.fromkeys(source for route in self.routes for source in route.sources))

    @property
    def targets(self) -> list[TargetEndpoint]:
        return list(dict.fromkeys(route.target for route in self.routes))
