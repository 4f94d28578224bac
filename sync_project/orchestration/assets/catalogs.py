"""A stored catalog as an asset, whose metadata shows its databases, tables, columns and some rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from sync_project.console import Console, Table
from sync_project.console.catalogs import stored_catalogs_by_script
from sync_project.console.results import Cell
from sync_project.frontends.description import Name
from sync_project.frontends.sql.statements import Describe
from sync_project.model.errors import SyncError
from sync_project.orchestration.assets.previews import masked_preview
from sync_project.orchestration.catalog_jobs import CATALOG_FIELD, FORM, editing_jobs, failing_plainly
from sync_project.orchestration.discovery import DiscoveryCache
from sync_project.orchestration.jobs import as_job
from sync_project.orchestration.names import as_markdown, asset_key, digest
from sync_project.planning import CatalogDeclaration, Project

GROUP = "catalogs"
MOST_LISTED = 2000
MOST_PREVIEWED = 100
MOST_SIDE_BY_SIDE = 6


def catalog_definitions(project: Project, stored: Sequence[CatalogDeclaration]) -> dg.Definitions:
    return dg.Definitions(
        assets=[_catalog_asset(project, catalog) for catalog in stored],
        jobs=[*editing_jobs(project), _refresh_job(project), _browse_job(project)],
    )


def _key(project: Project, catalog: CatalogDeclaration) -> dg.AssetKey:
    return asset_key([GROUP, project.qualified(catalog.name)])


def _catalog_asset(project: Project, catalog: CatalogDeclaration) -> dg.AssetsDefinition:
    spec = dg.AssetSpec(
        _key(project, catalog),
        description=f"The {catalog.type} catalog {as_markdown(catalog.name)}. Materialize it to list its "
        f"databases and tables. The job `{project.qualified('browse_catalog')}` shows a table's columns and rows.",
        group_name=GROUP,
        kinds={catalog.type},
    )

    @dg.multi_asset(name=f"list_catalog_{digest(project.qualified(catalog.name))}", specs=[spec])
    def listing(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        with failing_plainly():
            return dg.MaterializeResult(metadata=_refreshed(project, catalog.name, context.log)[1])

    return listing


def _refresh_job(project: Project) -> dg.JobDefinition:
    @dg.op(name=project.qualified("list_catalog"), config_schema={"name": CATALOG_FIELD})
    def list_catalog(context: dg.OpExecutionContext) -> None:
        """Lists a catalog's databases and tables anew, also for the assets of the syncs that use it."""
        with failing_plainly():
            key, metadata = _refreshed(project, context.op_config["name"].strip(), context.log)
        context.log_event(dg.AssetMaterialization(key, metadata=metadata))

    return as_job(list_catalog, project.qualified("refresh_catalog"))


def _browse_job(project: Project) -> dg.JobDefinition:
    form = {
        "catalog": CATALOG_FIELD,
        "database": dg.Field(str, default_value="", description="If empty, the catalog's default one."),
        "table": dg.Field(str, default_value="", description="If empty, the database's tables are listed."),
        "rows": dg.Field(
            int, default_value=10, description=f"Rows to show, 0 to {MOST_PREVIEWED}. Dagster stores them."
        ),
    }

    @dg.op(name=project.qualified("look_at_catalog"), config_schema=form)
    def look_at_catalog(context: dg.OpExecutionContext) -> None:
        """Shows a database's tables, or a table's columns and some of its rows."""
        with failing_plainly():
            key, metadata = _browsed(Console(project), context.op_config)
        context.log_event(dg.AssetObservation(key, metadata=metadata))

    return as_job(look_at_catalog, project.qualified("browse_catalog"))


def _refreshed(project: Project, name: str, log: dg.DagsterLogManager) -> tuple[dg.AssetKey, dict[str, Any]]:
    databases: list[tuple[Cell, ...]] = []
    tables: list[tuple[Cell, ...]] = []
    with Console(project).scope() as scope:
        connection = scope.connect(catalog := scope.catalog(name))
        for database in connection.databases:
            try:
                names = connection.table_names(database)
            except SyncError as error:  # A database that we may not read must not hide the others.
                databases.append((database, str(error)))
            else:
                databases.append((database, f"{len(names):,}"))
                tables += [(database, table) for table in names]
            if not catalog.has_logical_tables:
                connection.close()  # On such a server, each database takes its own connection.
    for script, used in stored_catalogs_by_script(project).items():
        if catalog.name.lower() in used:
            try:
                DiscoveryCache(project.root, script.stem).refresh(project.plan(script))
            except SyncError as error:
                log.warning(str(error))
    return _key(project, catalog), {
        **_shown("databases", Table(("database", "tables"), databases)),
        **_shown("tables", Table(("database", "table"), tables)),
    }


def _browsed(console: Console, config: Mapping[str, Any]) -> tuple[dg.AssetKey, dict[str, Any]]:
    if not 0 <= config["rows"] <= MOST_PREVIEWED:
        raise SyncError("That many rows cannot be shown.", f"Set rows to 0 to {MOST_PREVIEWED}.")
    with console.scope() as scope:
        connection = scope.connect(catalog := scope.catalog(config["catalog"].strip()))
        key, database = _key(console.project, catalog), config["database"] or connection.default_database
        if not config["table"]:
            connection.require_database(database)
            tables = [(database, name) for name in connection.table_names(database)]
            return key, _shown("tables", Table(("database", "table"), tables))
    name = Name((catalog.name, database, config["table"]), FORM)
    columns = console.execute(Describe(name, (), FORM))
    assert isinstance(columns, Table)
    return key, {
        "table": dg.MetadataValue.text(".".join(name.parts)),
        **_shown("columns", columns),
        **_shown("preview", _legible(masked_preview(console, name, config["rows"]))),
    }


def _legible(preview: Table) -> Table:
    """Dagster squeezes all columns into the page's width, so a wide table gets a line for each value."""
    rows: list[tuple[Cell, ...]] = [tuple(map(_unmistakable, row)) for row in preview.rows]
    if len(preview.columns) <= MOST_SIDE_BY_SIDE:
        return Table(preview.columns, rows)
    values: list[tuple[Cell, ...]] = [
        (str(number), column, value)
        for number, row in enumerate(rows, 1)
        for column, value in zip(preview.columns, row, strict=True)
    ]
    return Table(("row", "column", "value"), values)


def _unmistakable(value: Cell) -> str:
    """Dagster shows NULL, empty text and spaces alike. Text that could be mistaken is put in quotes."""
    if value is None:
        return "NULL"
    text = str(value)
    return f"'{text}'" if text in ("", "NULL") or text != text.strip() or text[0] == "'" else text


def _shown(label: str, table: Table) -> dict[str, Any]:
    """Dagster shows the cells of table metadata as plain text, where Markdown would load a row's images."""
    records = [dg.TableRecord(dict(zip(table.columns, row, strict=True))) for row in table.rows[:MOST_LISTED]]
    schema = dg.TableSchema([dg.TableColumn(name) for name in table.columns])
    left_out = len(table.rows) - len(records)
    return {label: dg.MetadataValue.table(records, schema)} | (
        {f"{label}_left_out": left_out} if left_out else {}
    )
