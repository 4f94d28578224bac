"""Plans a pipeline: one source, one target server, and rules for each table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from sync_project.frontends.description import Option, PipelineTransfer, TransformRule
from sync_project.model.errors import Place, SyncError
from sync_project.model.schema import TableName
from sync_project.model.settings import MappingSettings
from sync_project.planning.configuration import Configurer
from sync_project.planning.endpoints import Endpoints
from sync_project.planning.option_keys import own_options, tuning_options, unknown_option
from sync_project.planning.patterns import NamePattern
from sync_project.planning.pipeline_route import PipelineRoute, PipelineRules
from sync_project.planning.resolution import ResolvedTransfer
from sync_project.planning.routes import Origin
from sync_project.planning.set_statement import local_time_zone
from sync_project.planning.table_ids import Router, Selection, can_merge, listed_names
from sync_project.planning.table_rules import Naming, Shaping, with_layout
from sync_project.planning.translation import translate

_FOR_ALL_TABLES = ("schemaname", "sink.table-name", "sink.lower-case-names", "jdbc-url", "table-name")


class PipelinePlanner:
    def __init__(self, resolved: ResolvedTransfer, configurer: Configurer) -> None:
        transfer = resolved.transfer
        assert isinstance(transfer, PipelineTransfer)
        source, target = resolved.sources[0].catalog, resolved.target.catalog
        reading, writing = source.connector.options, target.connector.options
        assert source.connector.source is not None
        assert target.connector.target is not None
        self._transfer, self._configurer = transfer, configurer
        self._reader, self._writer = source.connector.source, target.connector.target
        self._zone = local_time_zone(resolved.settings)
        own = own_options(transfer.source_options, reading, writing)
        self.source = configurer.configure(source, [*tuning_options(resolved.settings, reading), *own])
        self._layers = tuning_options(resolved.settings, writing)
        self._layers += own_options(transfer.target_options, writing, reading)
        self.target = configurer.configure(target, self._layers)
        self._rules = self._read_rules()

    def meaning(self) -> list[object]:
        """All that the rules say, without their places."""
        transfer, any_table = self._transfer, TableName("database", "table")
        shapings = [
            [
                (rule.tables.text, own.settings.comment, own.settings.key, own.settings.partitioned_by),
                sorted((option.key, option.value) for option in rule.options),
                (query := own.query_of(any_table)) and query.fingerprint,
            ]
            for rule, (_, own) in zip(transfer.transforms, self._rules.shapings, strict=True)
        ]
        routes = [(rule.tables.text, rule.target.text, rule.symbol) for rule in transfer.routes]
        selection = [each and each.text for each in (transfer.including, transfer.excluding)]
        return [selection, shapings, routes, transfer.first_route_only, self._rules.home, self._databases()]

    def routes(self, endpoints: Endpoints) -> list[PipelineRoute]:
        place, writer = self._transfer.place, self._writer
        source = endpoints.source(self.source, self._reader, "")
        origin = Origin(
            source, NamePattern(".+", place), Shaping(self._settings(())), self._reader.system_databases
        )
        return [
            PipelineRoute(
                (origin,),
                endpoints.target(self.target, writer, database),
                "" if writer.namespace_key else database,
                place,
                self._transfer.including.place,
                self._rules,
                writer.reserved_namespaces,
            )
            for database in self._databases()
        ]

    def _read_rules(self) -> PipelineRules:
        transfer, options = self._transfer, self.target.options
        including = Selection(transfer.including)
        named = [name for selector in including.selectors for name in listed_names(selector.database)]
        for name in named:
            if name.lower() in self._reader.system_databases:
                cause = f"`{name}` is a system database, which a pipeline never syncs."
                raise SyncError(cause, "Name one of your own databases.", including.place)
        routers, by_target = list(map(Router, transfer.routes)), defaultdict(list)
        for router in routers:
            by_target[router.rule.target.text].append(router)
        merges = {
            text: can_merge(own, one_database=including.has_one_database) for text, own in by_target.items()
        }
        key = self._writer.namespace_key or options.database_keys[-1]
        return PipelineRules(
            including,
            Selection(transfer.excluding) if transfer.excluding else None,
            tuple((Selection(rule.tables), self._shaping(rule)) for rule in transfer.transforms),
            {router: merges[router.rule.target.text] for router in routers},
            transfer.first_route_only,
            Naming.of(self.target, many_tables=True),
            options.value_of(key) if key in self.target.written else "",
            options.value_of(key) or "",
            {} if self._writer.namespace_key else {name.lower(): name for name in reversed(named)},
        )

    def _settings(self, options: Sequence[Option]) -> MappingSettings:
        target = self._configurer.configure(self.target.catalog, [*self._layers, *options])
        stated = MappingSettings(creates_database=True)
        return target.options.apply_as_target(self.source.options.apply_as_source(stated))

    def _shaping(self, rule: TransformRule) -> Shaping:
        model = self.target.catalog.connector.options
        known = model.fields_by_key().keys() - {
            *model.connection_keys(),
            *model.database_keys,
            *_FOR_ALL_TABLES,
        }
        options = translate(rule.options, self.target.catalog.type)
        for option in options:
            if option.key not in known:
                raise unknown_option(option, known)
        settings = with_layout(self._settings(options), rule.comment, rule.key, rule.partitioned_by)
        if (transform := rule.transform) is None:
            return Shaping(settings)

        from sync_project.query import TransformQuery

        hidden = [stamp for stamp in transform.stamps if stamp not in settings.metadata]
        zone, lower_case = self._zone or settings.time_zone, settings.lower_case_names
        return Shaping(
            replace(settings, metadata=(*settings.metadata, *hidden)),
            cache(lambda table: TransformQuery(transform, table, zone, hidden, lower_case=lower_case)),
        )

    def _databases(self) -> list[str]:
        """Each target database has its own lease and state, so the plan must know them all."""
        rules, options = self._rules, self.target.options
        places: dict[str, Place] = {}
        for router in rules.routers:
            namespace = router.fixed_namespace
            if namespace or (namespace == "" and rules.default_namespace):
                places[rules.naming.cased(namespace or rules.default_namespace)] = router.rule.target.place
            elif not self._writer.namespace_key:
                raise self._unknown_database(
                    "Write database.table, with a fixed database.", router.rule.target.place
                )
        for selector in rules.including.selectors:
            if any(router.covers(selector) for router in rules.routers):
                continue
            named = [rules.spellings.get(name.lower(), name) for name in listed_names(selector.database)]
            for name in [rules.home] if rules.home else named:
                places[rules.naming.cased(name)] = rules.including.place
            if not (rules.home or named or self._writer.namespace_key):
                remedy = f"Name each database of `{selector}`, or add a route with that very 'source-table'."
                raise self._unknown_database(remedy, rules.including.place)
        for name, place in places.items():
            if self._writer.reserved_namespaces.fullmatch(name):
                cause = f"`{name}` is kept for the state of syncs or for the server itself."
                raise SyncError(cause, "Route the tables elsewhere.", place)
        return [options.value_of(options.database_keys[0])] if self._writer.namespace_key else sorted(places)

    def _unknown_database(self, remedy: str, place: Place) -> SyncError:
        kind = self.target.catalog.type
        cause = f"The databases of a {kind} sink must be plain from the file, since each holds the state of its tables."
        return SyncError(cause, remedy, place)
