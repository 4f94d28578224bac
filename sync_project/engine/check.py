"""Tests all that a run needs, and writes nothing."""

from collections import defaultdict
from contextlib import closing

from sync_project.engine.layouts import shard_clash, union_of, unmergeable
from sync_project.engine.ownership import supersedes, usurpations, verify_unclaimed, verify_vacant
from sync_project.engine.roster import home, missing_database, unit_id
from sync_project.engine.shaping import planned_destination
from sync_project.engine.survey import Sources, listed_sources, survey_sources
from sync_project.model.errors import SyncError, TableError
from sync_project.model.plan import SyncPlan, TargetEndpoint
from sync_project.model.reports import CheckReport, SurveyedFeed
from sync_project.model.schema import TableName
from sync_project.model.state import StoredState
from sync_project.model.target import Target


def check(plan: SyncPlan) -> CheckReport:
    with listed_sources(plan) as sources:
        checking = _Checking(plan, sources)
        for source in sources.connected.values():
            try:
                checking.passed += source.verify()
            except SyncError as error:
                checking.problems.append(error)
        found = survey_sources(plan, sources)
        checking.problems += found.problems
        for endpoint in plan.targets:
            try:
                with closing(endpoint.connect()) as target:
                    checking.target(
                        endpoint, target, [each for each in found.feeds if each.feed.target == endpoint]
                    )
            except SyncError as error:
                checking.problems.append(error)
    return CheckReport(
        found.feeds, tuple(checking.passed), tuple(checking.statements), tuple(checking.problems)
    )


class _Checking:
    def __init__(self, plan: SyncPlan, sources: Sources) -> None:
        self._plan, self._sources = plan, sources
        self.passed: list[str] = []
        self.statements: list[str] = []
        self.problems: list[SyncError] = []

    def target(self, endpoint: TargetEndpoint, target: Target, feeds: list[SurveyedFeed]) -> None:
        tables: dict[TableName, list[SurveyedFeed]] = defaultdict(list)
        for each in feeds:
            if not each.feed.settings.inserts:  # the survey has checked those against their tables
                tables[each.feed.target_table].append(each)
        stored, occupancy = StoredState(), {}
        if target.exists():
            self.passed += target.verify({table.namespace for table in tables})
            by_unit = {unit_id(each.feed): each.feed for each in feeds}
            stored = target.state.load({home(feed, id) for id, feed in by_unit.items()})
            occupancy = target.occupancy(tables)
            self.problems += usurpations(self._plan.name, by_unit, stored, self._sources.connected).values()
        elif error := missing_database(endpoint, self._plan):
            raise error
        else:
            self.passed += target.verify({table.namespace for table in tables})
            self.passed.append(f"Database {endpoint.database} of catalog {endpoint.catalog} will be created.")
        for table, shards in tables.items():
            try:
                _verify_shards(shards)
                layout = union_of([shard.target_schema for shard in shards])
                self.statements += target.create_statements(planned_destination(shards[0].feed, layout))
                if table in occupancy and not (table in stored.tables and stored.tables[table].layout):
                    verify_vacant(target, shards[0].feed, layout, occupancy[table])
                elif occupancy.get(table):
                    self._verify_unclaimed(shards, stored)
            except TableError as error:
                self.problems.append(error)

    def _verify_unclaimed(self, shards: list[SurveyedFeed], stored: StoredState) -> None:
        feed, own = shards[0].feed, {unit_id(shard.feed) for shard in shards}
        for other in stored.units.values():
            if other.target_table == feed.target_table and other.id not in own and supersedes(feed, other):
                verify_unclaimed(feed, other, stored.tables[feed.target_table], self._plan.name)


def _verify_shards(shards: list[SurveyedFeed]) -> None:
    distinct = list({shard.source_schema: shard for shard in shards if shard.feed.shard}.values())
    for index, shard in enumerate(distinct):
        for other in distinct[:index]:
            if clash := shard_clash(other.source_schema, shard.source_schema):
                raise unmergeable(other.feed.partition, shard.feed.partition, clash)
