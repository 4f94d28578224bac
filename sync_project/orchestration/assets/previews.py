"""Some rows of a table, less the values that column rules keep out of Dagster."""

import re
from pathlib import Path

from sync_project.console import Console, Table
from sync_project.console.describing import find_tables
from sync_project.frontends.description import Name
from sync_project.model.errors import SyncError
from sync_project.model.schema import TableName
from sync_project.operations.concealed import concealed_columns
from sync_project.planning import Project
from sync_project.planning.files import sql_files
from sync_project.planning.text_files import read_text

HIDDEN = "(hidden)"
_RULE_KEY = re.compile(r"columns?\.(exclude|include|hash)", re.IGNORECASE)


def masked_preview(console: Console, name: Name, limit: int) -> Table:
    concealed = _concealed(console, name) if limit else set()
    preview = console.preview(name, limit)
    hidden = [column in concealed for column in preview.columns]
    return Table(
        preview.columns,
        [
            tuple(HIDDEN if hide else value for hide, value in zip(hidden, row, strict=True))
            for row in preview.rows
        ],
    )


def _concealed(console: Console, name: Name) -> set[str]:
    with console.scope(name.place) as scope:
        connection, database, table = find_tables(scope, name).tables[0]
        schema = connection.existing(database, table).schema
        if not connection.catalog.has_logical_tables:  # only such a source has column rules
            return set()
        # The server may have taken the name in another letter case than the scripts do.
        spellings = {table} | {
            TableName(each, listed)
            for each in connection.databases
            if each.lower() == database.lower()
            for listed in connection.table_names(each)
            if listed.lower() == table.name.lower()
        }
    project, concealed = console.project, set[str]()
    for script in project.scripts():
        try:
            concealed |= concealed_columns(project.plan(script), spellings, schema)
        except SyncError as error:
            if _may_have_rules(project, script):
                raise SyncError(
                    f"No rows are shown, since the columns that sync {script.stem} hides are not known. {error}",
                    "Mend that, or set rows to 0.",
                ) from None
    return concealed


def _may_have_rules(project: Project, script: Path) -> bool:
    files = [script, *sql_files(project.root / "catalogs")]
    return any(_RULE_KEY.search(read_text(path, project.root)) for path in files)
