"""SHOW."""

import fnmatch
import glob

from sync_project.console.results import Table
from sync_project.console.scope import Scope
from sync_project.frontends.sql.statements import Show, Shown


def show(scope: Scope, statement: Show) -> Table:
    names = _names(scope, statement.what, statement.within.parts if statement.within else ())
    if statement.like is not None:
        pattern = _as_glob(statement.like)
        names = [name for name in names if fnmatch.fnmatchcase(name, pattern) != statement.negated]
    return Table((f"{statement.what.lower().removesuffix('s')} name",), [(name,) for name in names])


def _names(scope: Scope, what: Shown, within: tuple[str, ...]) -> list[str]:
    match what:
        case "CATALOGS":
            return sorted(scope.catalogs.stored_names)
        case "CURRENT CATALOG":
            return [scope.in_use.catalog] if scope.in_use.catalog else []
        case "CURRENT DATABASE":
            return [scope.database(())[1]] if scope.in_use.catalog else []
        case "DATABASES":
            return scope.connect(scope.catalog(within[0] if within else None)).databases
        case "TABLES":
            catalog, database = scope.database(within)
            connection = scope.connect(catalog)
            connection.require_database(database)
            return connection.table_names(database)


def _as_glob(like: str) -> str:
    """A backslash makes the next character an ordinary one."""
    characters = iter(like)
    wildcards = {"%": "*", "_": "?"}
    return "".join(
        glob.escape(next(characters, "\\")) if each == "\\" else wildcards.get(each) or glob.escape(each)
        for each in characters
    )
