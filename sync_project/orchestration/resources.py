"""Catalogs as Dagster resources."""

import keyword
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import dagster as dg
import pyarrow as pa
from pydantic import Field

from sync_project.console.connection import Connection, no_column
from sync_project.model.errors import SyncError
from sync_project.model.rows import no_rows
from sync_project.orchestration.names import digest, identifiers
from sync_project.planning import CatalogDeclaration
from sync_project.planning.configuration import Configurer
from sync_project.planning.secrets import sole_variable

if TYPE_CHECKING:
    import pandas as pd

_DAGSTERS_OWN = {"io_manager"}


class CatalogResource(dg.ConfigurableResource["CatalogResource"]):
    """A catalog. Runs connect with these options, and take any that is missing here from the script."""

    type: str = Field(description="The kind of server.")
    options: dict[str, str] = Field(description="The options of CREATE CATALOG that hold no secret.")
    secrets: dict[str, str] = Field(description="The options that come from the environment.", repr=False)

    def overrides(self) -> dict[str, str]:
        # Outside a run or a tick, a secret is still its variable's name. The script then supplies it.
        secrets = {key: value for key, value in self.secrets.items() if not isinstance(value, dg.EnvVar)}
        return {"type": self.type, **self.options, **secrets}

    def read_table(
        self, table: str, *, database: str | None = None, columns: Sequence[str] | None = None
    ) -> "pd.DataFrame":
        """All rows, in memory. The columns are Arrow-backed, so integers with NULLs and decimals stay exact.

        Args:
            table: The name, or `schema.table` where the server has schemas.
            database: By default, the catalog's default one.
            columns: By default, all.
        """
        import pandas as pd

        if isinstance(columns, str) or (columns is not None and not 0 < len(set(columns)) == len(columns)):
            raise SyncError(
                "`columns` is not a list of distinct names.", "Give one, or leave it out for all."
            )
        with closing(self._connect()) as connection:
            database = database or connection.default_database
            connection.require_database(database)
            name = connection.table_name(database, table)
            schema = connection.existing(database, name).readable
            wanted = list(columns or schema.names)
            for column in wanted:
                if column not in schema.names:
                    raise no_column(f"`{table}`", column, schema)
            batches = list(connection.client.scan(database, name, wanted))
        empty = no_rows(map(schema.column, wanted))
        return pa.concat_tables(batches or [empty]).to_pandas(types_mapper=pd.ArrowDtype)

    def _connect(self) -> Connection:
        raise SyncError(
            "This resource belongs to no project.", "Use one of those that load_sync_definitions returns."
        )


def catalog_resources(
    catalogs: Mapping[str, Iterable[CatalogDeclaration]], root: Path, prefix: str
) -> tuple[dict[str, CatalogResource], dict[str, dict[str, str]]]:
    """Takes each sync's catalogs, and returns the resources by key and each sync's keys by catalog name.

    There is one resource per distinct catalog. If two have the same name, the later key includes its sync.
    """
    resources: dict[str, CatalogResource] = {}
    keys: dict[tuple[object, ...], str] = {}
    pairs = [(sync, catalog) for sync, own in catalogs.items() for catalog in own]
    names = identifiers({catalog.name for _, catalog in pairs})
    for sync, catalog in pairs:
        if (meaning := _meaning(catalog)) not in keys:
            name = _as_attribute(prefix + names[catalog.name])
            choices = (name, f"{name}_in_{sync}", f"{name}_{digest(repr(meaning))}")
            key = keys[meaning] = next(key for key in choices if key not in resources)
            resources[key] = _resource(catalog, root)
    return resources, {sync: {c.name: keys[_meaning(c)] for c in own} for sync, own in catalogs.items()}


def _split(catalog: CatalogDeclaration) -> tuple[dict[str, str], dict[str, str]]:
    """Returns plain values and variables. A literal password is left out, because Dagster would store it."""
    plain = {key: value for key, value in catalog.options.items() if not catalog.is_secret(key)}
    variables = {key: name for key, value in catalog.options.items() if (name := sole_variable(value))}
    return plain, variables


def _meaning(catalog: CatalogDeclaration) -> tuple[object, ...]:
    return catalog.name, catalog.type, *(tuple(sorted(options.items())) for options in _split(catalog))


def _resource(catalog: CatalogDeclaration, root: Path) -> CatalogResource:
    # Dagster stores a resource's fields, and the declaration may hold a password, so a closure holds it.
    class ProjectCatalog(CatalogResource):
        """A catalog. Runs connect with these options, and take any that is missing here from the script."""

        def _connect(self) -> Connection:
            return Connection(catalog, Configurer(root, {catalog.name: self.overrides()}), ())

    plain, variables = _split(catalog)
    secrets: dict[str, str] = {key: dg.EnvVar(variable) for key, variable in variables.items()}
    return ProjectCatalog(type=catalog.type, options=plain, secrets=secrets)


def _as_attribute(name: str) -> str:
    fit = name[0].isalpha() and not keyword.iskeyword(name) and name not in _DAGSTERS_OWN
    return name if fit else f"catalog_{name}"
