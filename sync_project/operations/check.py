"""Tests all that a run needs, and writes nothing."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from sync_project.engine.audit.schedule import shortfall
from sync_project.engine.indexes.translation import translated
from sync_project.engine.materialize.mirror.columns import planned_destination
from sync_project.engine.materialize.mirror.ownership import check_unclaimed, check_vacant, supersedes
from sync_project.engine.runtime.overview import Sources, listed_sources
from sync_project.engine.schema.merge import check_shard_schemas, union_of
from sync_project.engine.state.store import StateStore
from sync_project.engine.state.task_state import StoredState
from sync_project.engine.tasks.ids import home, missing_database, route_warnings, task_id
from sync_project.engine.tasks.takeover import refused_takeovers
from sync_project.interfaces.plan import SyncPlan, TableMapping, TargetEndpoint
from sync_project.interfaces.reports import CheckReport, DiscoveredMapping
from sync_project.interfaces.sink import Sink, as_mirror
from sync_project.interfaces.source import PurgingSource
from sync_project.model.audit import Audit
from sync_project.model.errors import SyncError, TableError
from sync_project.model.schema import Index, TableName
from sync_project.model.settings import StartupMode
from sync_project.operations.discovery import discover_mappings


def check(plan: SyncPlan) -> CheckReport:
    with listed_sources(plan) as sources:
        checking = _Checking(plan, sources)
        for source in sources.connected.values():
            try:
                checking.passed += source.check_access()
                if isinstance(source, PurgingSource) and (note := source.retention_note()):
                    checking.warnings.append(note.message)
            except SyncError as error:
                checking.problems.append(error)
        found = discover_mappings(plan, sources)
        checking.problems += found.problems
        checking.warnings += route_warnings(plan, sources.listings)
        for endpoint in plan.targets:
            try:
                with closing(endpoint.connect()) as sink:
                    checking.target(
                        endpoint, sink, [each for each in found.mappings if each.mapping.target == endpoint]
                    )
            except SyncError as error:
                checking.problems.append(error)
        checking.warnings += checking.shortfalls([each.mapping for each in found.mappings])
    return CheckReport(
        found.mappings,
        tuple(checking.passed),
        tuple(checking.statements),
        tuple(checking.problems),
        tuple(checking.warnings),
        checking.indexes,
    )


class _Checking:
    def __init__(self, plan: SyncPlan, sources: Sources) -> None:
        self._plan, self._sources = plan, sources
        self.passed: list[str] = []
        self.warnings: list[str] = []
        self.statements: list[str] = []
        self.problems: list[SyncError] = []
        self.indexes: dict[TableMapping, list[Index]] = {}
        self._audits: dict[TableMapping, Audit] = defaultdict(Audit)

    def shortfalls(self, mappings: list[TableMapping]) -> Iterator[str]:
        """A warning for each source whose tables cannot be compared as often as the script asks."""
        settings = self._plan.schedules.audit
        followed = [
            each
            for each in mappings
            if not (each.settings.batch or each.settings.startup.mode is StartupMode.SNAPSHOT)
        ]
        for endpoint, source in self._sources.connected.items() if settings.interval else ():
            own = (each for each in followed if each.source == endpoint)
            try:
                tables = [(self._audits[each], source.estimate_rows(each.table)) for each in own]
            except SyncError as error:
                self.problems.append(error)
                continue
            if remedy := shortfall(settings, tables, source.rows_per_second):
                yield f"Catalog {endpoint.catalog}: {remedy}"

    def target(self, endpoint: TargetEndpoint, sink: Sink, mappings: list[DiscoveredMapping]) -> None:
        tables: dict[TableName, list[DiscoveredMapping]] = defaultdict(list)
        for each in mappings:
            if not each.mapping.settings.shares_table:  # discovery has checked those against their tables
                tables[each.mapping.target_table].append(each)
            if each.mapping.settings.mirrors_indexes:
                self.indexes[each.mapping] = self._indexes(each, sink)
        stored, occupancy = StoredState(), {}
        if sink.exists():
            self.passed += sink.check_access({table.namespace for table in tables})
            by_task = {task_id(each.mapping): each.mapping for each in mappings}
            stored = StateStore(sink).load({home(mapping, id) for id, mapping in by_task.items()})
            self._audits |= {by_task[id]: task.audit for id, task in stored.tasks.items() if id in by_task}
            occupancy = sink.occupancy(tables)
            self.problems += refused_takeovers(
                self._plan.name, by_task, stored, self._sources.connected
            ).values()
        elif error := missing_database(endpoint, self._plan):
            raise error
        else:
            self.passed += sink.check_access({table.namespace for table in tables})
            self.passed.append(f"Database {endpoint.database} of catalog {endpoint.catalog} will be created.")
        for table, shards in tables.items():
            try:
                check_shard_schemas({s.seen.table: s.mapping.partition for s in shards if s.mapping.shard})
                layout = union_of([shard.target_schema for shard in shards])
                self.statements += as_mirror(sink).creation_statements(
                    planned_destination(shards[0].mapping, layout)
                )
                if table in occupancy and not (table in stored.tables and stored.tables[table].layout):
                    check_vacant(as_mirror(sink), shards[0].mapping, layout, occupancy[table])
                elif occupancy.get(table):
                    self._check_unclaimed(shards, stored)
            except TableError as error:
                self.problems.append(error)

    def _indexes(self, found: DiscoveredMapping, sink: Sink) -> list[Index]:
        indexes = self._sources.connected[found.mapping.source].indexes(found.mapping.table)
        if not sink.capabilities.makes_indexes:
            return [replace(index, obstacle="this kind of target gets no indexes") for index in indexes]
        return translated(found.mapping, found.seen, indexes)

    def _check_unclaimed(self, shards: list[DiscoveredMapping], stored: StoredState) -> None:
        mapping, own = shards[0].mapping, {task_id(shard.mapping) for shard in shards}
        for other in stored.tasks.values():
            if (
                other.target_table == mapping.target_table
                and other.id not in own
                and supersedes(mapping, other)
            ):
                check_unclaimed(mapping, other, stored.tables[mapping.target_table], self._plan.name)
