"""Lets a Dagster project apply its own keys, groups and owners to the tables' assets."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

import dagster as dg

from sync_project.model.errors import SyncError
from sync_project.orchestration.discovery import SHARDS, Key
from sync_project.orchestration.names import plain_key, use_keys

_REPLACED = (
    "group_name",
    "description",
    "owners",
    "code_version",
    "automation_condition",
    "freshness_policy",
)


@dataclass(frozen=True)
class TableReference:
    """A source or synced table. With `shards`, it means all the shards of that logical table."""

    catalog: str
    database: str
    name: str
    shards: bool = False


class SyncTranslator:
    """Subclass it and override `get_asset_spec`."""

    def get_asset_spec(self, table: TableReference) -> dg.AssetSpec:
        """Returns the table's key and the attributes to set on its asset. It must depend on `table` alone."""
        parts = (table.catalog, table.database, table.name)
        return dg.AssetSpec(plain_key((SHARDS, *parts) if table.shards else parts))


class Translation:
    """Caches a translator's answers. Calling it gives a table's key, even for a table found after loading."""

    def __init__(self, translator: SyncTranslator, tables: Iterable[Key]) -> None:
        self._translator = translator
        self._is_default = type(translator) is SyncTranslator
        self._keys: dict[Key, dg.AssetKey] = {}
        self._specs: dict[dg.AssetKey, dg.AssetSpec] = {}
        owners: dict[dg.AssetKey, Key] = {}
        for table in sorted(tables):
            spec = self._spec(table)
            if (other := owners.setdefault(spec.key, table)) != table:
                raise SyncError(
                    f"The translator gives {'.'.join(other)} and {'.'.join(table)} "
                    f"the same asset key, {spec.key.to_user_string()}.",
                    "Have get_asset_spec give each table a key of its own.",
                )
            self._keys[table], self._specs[spec.key] = spec.key, spec

    def __call__(self, table: Key) -> dg.AssetKey:
        if table not in self._keys:
            key = self._spec(table).key
            # The next loading reports the clash. Until then, the other table's history is kept clean.
            self._keys[table] = plain_key(table) if key in list(self._keys.values()) else key
        return self._keys[table]

    def install(self, project: str) -> None:
        """Makes this process use the translator's keys from now on."""
        use_keys(project, plain_key if self._is_default else self, list(self._keys))

    def applied_to(self, definitions: dg.Definitions) -> dg.Definitions:
        """Sets the translator's other attributes on definitions that already have its keys."""
        if self._is_default:
            return definitions
        assets = cast(Iterable[dg.AssetsDefinition | dg.AssetSpec], definitions.assets)
        # Definitions.map_asset_specs is a preview, and warns at every loading.
        return dg.Definitions(
            assets=dg.map_asset_specs(self._overlaid, assets),
            asset_checks=definitions.asset_checks,
            jobs=definitions.jobs,
            schedules=definitions.schedules,
            sensors=definitions.sensors,
            resources=definitions.resources,
        )

    def _overlaid(self, spec: dg.AssetSpec) -> dg.AssetSpec:
        if (own := self._specs.get(spec.key)) is None:
            return spec
        chosen = {name: value for name in _REPLACED if (value := getattr(own, name))}
        return spec.replace_attributes(**chosen).merge_attributes(metadata=own.metadata, tags=own.tags)

    def _spec(self, table: Key) -> dg.AssetSpec:
        catalog, database, name = table[-3:]
        spec = self._translator.get_asset_spec(TableReference(catalog, database, name, len(table) > 3))
        if not isinstance(spec, dg.AssetSpec):
            raise SyncError(
                f"The translator gives {'.'.join(table)} a {type(spec).__name__}.",
                "Have get_asset_spec return an AssetSpec.",
            )
        if spec.deps or spec.partitions_def:
            raise SyncError(
                f"The translator gives {'.'.join(table)} dependencies or partitions.",
                "Leave out deps and partitions_def: the script decides those.",
            )
        return spec
