"""The tables of a sync as they were last seen, so that definitions load without a database."""

import os
import uuid
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from sync_project.connectors.type_names import source_types
from sync_project.engine.schema.merge import union_of
from sync_project.interfaces.plan import SyncPlan
from sync_project.interfaces.reports import Discovered, DiscoveredMapping
from sync_project.model.errors import SyncError, UnavailableError
from sync_project.model.schema import TableName, TableSchema
from sync_project.operations.discovery import discover
from sync_project.planning.routes import BaseRoute, TableRoute

Label = tuple[str, str, str]
Key = tuple[str, ...]

SHARDS = "shards"


@dataclass(frozen=True)
class KnownMapping:
    """A mapping's names and columns. `label` and `source` are catalog, database and table.

    `shard_columns` counts the columns that tell the shards of a logical table apart. `lineage` has, for
    a query, each output with a column that it is made from and that column's dimension table, if it has one.
    `pattern` is how the script names a shard. `source_types` pairs each column with the source's own type.
    """

    label: Label
    source: Label
    source_schema: TableSchema
    target_schema: TableSchema
    shard_columns: int
    table: TableName
    inserts: bool
    dimensions: tuple[Label, ...]
    lineage: tuple[tuple[str, tuple[str, ...], str], ...] | None
    source_kind: str = ""
    target_kind: str = ""
    pattern: str = ""
    source_types: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Upstream:
    """An asset that a table is made from. `catalog` names its group. A dimension's columns are not known."""

    key: Key
    catalog: str
    schema: TableSchema | None = None
    logical: bool = False
    kind: str = ""
    patterns: tuple[str, ...] = ()
    types: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class KnownTable:
    """What the definitions show of a synced table. Adding or dropping a shard does not change it.

    A `logical` table has a partition for each shard. A table that INSERTs fill is never logical.
    """

    label: Label
    logical: bool
    inserts: bool
    upstreams: tuple[Upstream, ...]
    target_schema: TableSchema
    lineage: tuple[tuple[str, Key, str], ...]
    kind: str


@dataclass(frozen=True)
class Discovery:
    """A file that lacks either field, as those of other versions may, counts as empty and is written anew."""

    fingerprint: str
    mappings: tuple[KnownMapping, ...]

    @cached_property
    def tables(self) -> list[KnownTable]:
        mappings: dict[Label, list[KnownMapping]] = {}
        for mapping in self.mappings:
            mappings.setdefault(mapping.label, []).append(mapping)
        return [known_table(own) for own in mappings.values()]


_JSON = TypeAdapter(Discovery)


class DiscoveryCache:
    """One sync's file in `.sync/discovery`. `loaded` is what this process builds its definitions from."""

    def __init__(self, root: Path, sync: str) -> None:
        self._path = root / ".sync" / "discovery" / f"{sync}.json"
        self._loaded_text = self._read()
        self.loaded = _parse(self._loaded_text)

    @property
    def changed(self) -> bool:
        """Whether the file would now give different definitions from `loaded`."""
        if (text := self._read()) in (self._loaded_text, b""):
            return False
        stored = _parse(text)
        if (stored.fingerprint, stored.tables) != (self.loaded.fingerprint, self.loaded.tables):
            return True
        self._loaded_text = text
        return False

    def load(self, plan: SyncPlan, found: Discovered) -> None:
        """Stores what was discovered, and makes it `loaded`."""
        self.loaded = self._merge(plan, found)
        text = _JSON.dump_json(self.loaded)
        if self._write(text):
            self._loaded_text = text

    def refresh(self, plan: SyncPlan) -> bool:
        """Stores what the sources hold now, and returns whether all of them answered."""
        found = try_discover(plan)
        if (text := _JSON.dump_json(self._merge(plan, found))) != self._read():
            self._write(text)
        return not _has_outage(found)

    def _merge(self, plan: SyncPlan, found: Discovered) -> Discovery:
        """A source that did not answer keeps the tables that it had."""
        routes = {each.place: each for each in plan.routes if isinstance(each, BaseRoute)}
        mappings = [_known(discovered, routes[discovered.mapping.place]) for discovered in found.mappings]
        if found.problems:
            # After an outage, even a source that listed some tables may not have listed all.
            answered = set() if _has_outage(found) else {mapping.source[0] for mapping in mappings}
            seen = {(mapping.label, mapping.source) for mapping in mappings}
            unseen = [old for old in _parse(self._read()).mappings if (old.label, old.source) not in seen]
            mappings += _still_wanted(plan, [old for old in unseen if old.source[0] not in answered])
        # Of the shards that share a catalog and have the same columns, only one is kept.
        distinct: dict[KnownMapping, KnownMapping] = {}
        for mapping in sorted(mappings, key=lambda mapping: (mapping.label, mapping.source)):
            nameless = replace(mapping, source=(mapping.source[0], "", ""), table=TableName("", ""))
            distinct.setdefault(nameless if mapping.shard_columns else mapping, mapping)
        return Discovery(plan.fingerprint, tuple(distinct.values()))

    def _read(self) -> bytes:
        with suppress(OSError):
            return self._path.read_bytes()
        return b""

    def _write(self, text: bytes) -> bool:
        """Errors are ignored, so that a project on a read-only disk still loads."""
        draft = self._path.with_name(f"{uuid.uuid4().hex}.tmp")
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(text)
            os.replace(draft, self._path)
            return True
        return False


def try_discover(plan: SyncPlan) -> Discovered:
    try:
        return discover(plan)
    except SyncError as error:
        return Discovered((), (error,))


def _has_outage(found: Discovered) -> bool:
    return any(isinstance(problem, UnavailableError) for problem in found.problems)


def _parse(text: bytes) -> Discovery:
    try:
        return _JSON.validate_json(text)
    except ValidationError:
        return Discovery("", ())


def _known(discovered: DiscoveredMapping, route: BaseRoute) -> KnownMapping:
    mapping, lineage = discovered.mapping, None
    kind = mapping.source.catalog_type
    if discovered.lineage is not None:
        made_from = discovered.lineage.items()
        lineage = tuple(sorted((name, each.table, each.column) for name, own in made_from for each in own))
    return KnownMapping(
        mapping.label,
        mapping.source_label,
        discovered.source_schema,
        discovered.target_schema,
        len(mapping.shard),
        mapping.table,
        mapping.settings.shares_table,
        route.dimensions if isinstance(route, TableRoute) else (),
        lineage,
        kind,
        mapping.target.catalog_type,
        f"{mapping.source.catalog}.{route.shard_pattern(mapping)}" if mapping.shard else "",
        tuple(source_types(kind, discovered.seen).items()),
    )


def known_table(mappings: list[KnownMapping]) -> KnownTable:
    """Combines all the mappings of one target table."""
    first = mappings[0]
    by_source: dict[Key, list[KnownMapping]] = defaultdict(list)
    for mapping in mappings:
        # The key of a set of shards has four parts, so it cannot clash with a table's key.
        by_source[(SHARDS, *mapping.label) if mapping.shard_columns else mapping.source].append(mapping)
    sources = [
        Upstream(
            key,
            SHARDS if own[0].shard_columns > 2 else own[0].source[0],
            union_of([mapping.source_schema for mapping in own]),
            own[0].shard_columns > 0,
            own[0].source_kind,
            tuple(sorted({mapping.pattern for mapping in own if mapping.pattern})),
            tuple(sorted({pair for mapping in own for pair in mapping.source_types})),
        )
        for key, own in by_source.items()
    ]
    dimensions = sorted({label for mapping in mappings for label in mapping.dimensions} - by_source.keys())
    lineage = {each for key, own in by_source.items() for mapping in own for each in _lineage(mapping, key)}
    return KnownTable(
        first.label,
        first.shard_columns > 0 and not first.inserts,
        first.inserts,
        (*sources, *(Upstream(label, label[0]) for label in dimensions)),
        union_of([mapping.target_schema for mapping in mappings]),
        tuple(sorted(lineage)),
        first.target_kind,
    )


def _lineage(mapping: KnownMapping, source: Key) -> list[tuple[str, Key, str]]:
    if mapping.lineage is None:
        return [
            (name, source, name) for name in mapping.source_schema.names if mapping.target_schema.find(name)
        ]
    return [
        (name, table or source, column)
        for name, table, column in mapping.lineage
        if table or mapping.source_schema.find(column)
    ]


def _still_wanted(plan: SyncPlan, earlier: list[KnownMapping]) -> list[KnownMapping]:
    """Returns the earlier mappings that the current script still selects."""
    tables: defaultdict[str, set[TableName]] = defaultdict(set)
    for known in earlier:
        tables[known.source[0]].add(known.table)
    wanted = {
        (mapping.label, mapping.source_label)
        for route in plan.routes
        for source in route.sources
        for mapping in route.mappings(source, tables[source.catalog])
    }
    return [mapping for mapping in earlier if (mapping.label, mapping.source) in wanted]
