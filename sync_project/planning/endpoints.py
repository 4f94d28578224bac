"""Gives all statements that reach one server under one log-in the same endpoint."""

import hashlib
import json
from collections.abc import Hashable
from dataclasses import dataclass, field

from sync_project.connectors.common.options import CatalogOptions
from sync_project.connectors.registry import SourceRole, TargetRole
from sync_project.interfaces.plan import DatabaseEndpoint, SourceEndpoint, TargetEndpoint
from sync_project.model.errors import Place, SyncError
from sync_project.planning.configuration import Configuration


def server_of(side: Configuration) -> Hashable:
    """Identifies a server. The value may hold secrets, so it must only be compared and never shown."""
    options = side.options
    return side.catalog.type, *map(options.value_of, (*options.address_keys, *options.bastion_keys))


@dataclass(repr=False)
class _Connection:
    """Merges the options of all statements that share a connection. They are read only on connecting."""

    key: str
    options: CatalogOptions
    secrets: frozenset[str] = frozenset()
    places: dict[str, Place] = field(default_factory=dict)

    def merge(self, side: Configuration) -> None:
        fields, changes = self.options.fields_by_key(), {}
        for key, rule in self.options.merge_rules.items():
            if fields[key] not in side.options.model_fields_set:
                continue
            value = side.options.value_of(key)
            place = side.written[key].place if key in side.written else side.catalog.place
            try:
                changes[fields[key]] = (
                    rule(self.options.value_of(key), value) if key in self.places else value
                )
            except ValueError:
                raise SyncError(
                    f"The option '{key}' has another value at {self.places[key]}.",
                    "Statements with one server and user share their connections, so give both one value.",
                    place,
                ) from None
            self.places.setdefault(key, place)
        self.options = self.options.model_copy(update=changes)
        self.secrets |= side.secrets


class Endpoints:
    """Makes the endpoints of one script. Equal endpoints may still carry different catalog names."""

    def __init__(self, sync: str) -> None:
        self._sync = sync
        self._targets: set[str] = set()
        self._connections: dict[Hashable, _Connection] = {}
        self._keys: set[str] = set()

    def source(self, side: Configuration, role: SourceRole, database: str) -> SourceEndpoint:
        catalog = side.catalog.name
        if not role.namespace_key:
            server = self._connection(side, "")
            return SourceEndpoint(
                server.key,
                catalog,
                lambda: role.connect(catalog, server.options, "", "", server.secrets),
                catalog_type=side.catalog.type,
            )
        given = (key for key in role.reading_keys if side.options.value_of(key))
        reading = "&".join(f"{key}={side.public_value(key)}" for key in given)
        shared = self._connection(side, f"/{database}?{reading}")
        return DatabaseEndpoint(
            shared.key,
            catalog,
            lambda: role.connect(catalog, shared.options, database, self._consumer(side), shared.secrets),
            database,
            role.default_namespace,
            catalog_type=side.catalog.type,
        )

    def target(self, side: Configuration, role: TargetRole, database: str) -> TargetEndpoint:
        shared, catalog = self._connection(side, f"/{database}"), side.catalog.name
        self._targets.add(shared.key)
        return TargetEndpoint(
            shared.key,
            catalog,
            database,
            role.default_namespace or database,
            lambda: role.connect(catalog, shared.options, database, shared.secrets),
            catalog_type=side.catalog.type,
        )

    def _consumer(self, side: Configuration) -> str:
        """Names the reader of one log-in. Call it only after every statement is planned."""
        identity = [self._sync, sorted(self._targets), side.public_value("username")]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]

    def _connection(self, side: Configuration, path: str) -> _Connection:
        identity = server_of(side), side.options.username, path
        if identity not in self._connections:
            address = ":".join(map(side.public_value, side.options.address_keys))
            if bastion := ":".join(map(side.public_value, side.options.bastion_keys)):
                address += f"(via {bastion})"
            key = f"{side.catalog.type}://{side.public_value('username')}@{address}{path}"
            if key in self._keys:  # Two catalogs override the same secret with different values.
                key += f"#{len(self._keys)}"
            self._keys.add(key)
            self._connections[identity] = _Connection(key, side.options)
        self._connections[identity].merge(side)
        return self._connections[identity]
