"""CREATE CATALOG and DROP CATALOG."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sync_project.connectors.common.options import SECRET_KEYS
from sync_project.console import storage
from sync_project.console.results import Done
from sync_project.console.scope import Scope
from sync_project.frontends.description import CreateCatalog
from sync_project.frontends.sql.statements import DropCatalog
from sync_project.model.errors import SyncError
from sync_project.planning import Project
from sync_project.planning.catalogs import CatalogScope, declare
from sync_project.planning.secrets import reference_to, sole_variable
from sync_project.planning.text_files import display_name


def create_catalog(project: Project, scope: Scope, statement: CreateCatalog) -> Done:
    catalog, root = declare(statement, stored=True), project.root
    if kept := _existing(root, statement):
        return kept
    connection = scope.connect(catalog)
    connection.client.tables(connection.default_database)
    options, notes = [], []
    with storage.editing(root):
        if kept := _existing(root, statement):  # Another process has created it in the meantime.
            return kept
        idle = {option.key for option in catalog.idle}
        for option in statement.options:
            if (
                option.key in idle and "access-key" in option.key
            ):  # Nothing reads it, so no file need hold it.
                continue
            if option.key in SECRET_KEYS and option.value and not sole_variable(option.value):
                value = connection.options.value_of(option.key).get_secret_value()
                reference = reference_to(storage.write_secret(root, catalog.name, value))
                option = replace(option, value=reference, template="")
                notes.append(f" Its {option.key} is in .env, as {sole_variable(option.value)}.")
            options.append(option)
        path = storage.write_catalog(root, replace(statement, options=tuple(options)))
    return Done(f"Created the catalog `{catalog.name}` in {display_name(path, root)}.{''.join(notes)}")


def drop_catalog(project: Project, scope: Scope, statement: DropCatalog) -> Done:
    (name,) = statement.name.parts
    with storage.editing(project.root):
        paths = scope.catalogs.stored_files(name)
        if not paths and statement.if_exists:
            return Done(f"There is no catalog `{name}`.")
        if not paths:
            raise scope.no_catalog(name)
        before = stored_catalogs_by_script(project)
        next((path for path in paths if path.stem == name), paths[0]).unlink()
        after = stored_catalogs_by_script(project)
    failing = [script for script in before if script not in after]
    changed = [script for script in before if after.get(script, before[script]) != before[script]]
    lines = [f"Dropped the catalog `{name}`."]
    if failing:
        lines.append(
            f"Running syncs go on, but these scripts will fail at their next start: {_listed(project, failing)}."
        )
    if changed:
        lines.append(f"These scripts go on without it: {_listed(project, changed)}.")
    return Done(" ".join(lines))


def stored_catalogs_by_script(project: Project) -> dict[Path, set[str]]:
    """The names are in lower case. Scripts with a mistake are left out."""
    used = {}
    for script in project.scripts():
        with suppress(SyncError):
            used[script] = {catalog.name.lower() for catalog in project.catalogs(script) if catalog.stored}
    return used


def _existing(root: Path, statement: CreateCatalog) -> Done | None:
    paths = CatalogScope(root).stored_files(statement.name.parts[0])
    if paths and not statement.if_not_exists:
        raise SyncError(
            f"There is already a catalog `{paths[0].stem}`, and a catalog cannot be changed in place.",
            "Run DROP CATALOG first, or choose another name.",
            statement.name.place,
        )
    return Done(f"The catalog `{paths[0].stem}` exists, and is left as it is.") if paths else None


def _listed(project: Project, scripts: list[Path]) -> str:
    return ", ".join(display_name(script, project.root) for script in scripts)
