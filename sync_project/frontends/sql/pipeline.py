"""Turns the statements of a sync script into the steps of a pipeline."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from sync_project.frontends.description import DefineView, DropDefinition, Name, Option, QueryTransfer, Step
from sync_project.frontends.sql import statements as sql
from sync_project.frontends.sql.parser import parse_hint
from sync_project.model.errors import Place, SyncError

if TYPE_CHECKING:
    from sync_project.query import Select, TableReference


def steps_of(statements: Iterable[sql.Statement]) -> Iterator[Step]:
    for statement in statements:
        match statement:
            case sql.StatementSet():
                yield from steps_of(statement.statements)
            case sql.InsertSelect():
                yield _query_transfer(statement)
            case sql.CreateView(name, columns, query, query_place, if_not_exists, place):
                select, tables = _query(query, query_place)
                yield DefineView(name, replace(select, names=columns), tables, if_not_exists, place)
            case sql.DropTable(name, if_exists, place):
                yield DropDefinition(name, if_exists, place)
            case sql.OtherStatement("ADD JAR"):  # Connectors are built in, and functions are refused by name.
                pass
            case sql.OtherStatement("ALTER CATALOG", place):
                raise unalterable(place)
            case sql.OtherStatement(kind, place):
                raise SyncError(
                    f"{kind} is not supported in a sync script.",
                    "Use CREATE TABLE ... AS TABLE to sync a table, CREATE DATABASE ... AS DATABASE "
                    "to sync a database, or INSERT INTO ... SELECT to sync a query.",
                    place,
                )
            case _ if isinstance(statement, Step):
                yield statement
            case _:
                raise SyncError(
                    f"{statement.title} does not belong in a sync script, which is run again at every start.",
                    "Run it once with `sync-project sql`, and take it out of the script.",
                    statement.place,
                )


def _query(text: str, place: Place) -> "tuple[Select, tuple[tuple[Name, tuple[Option, ...]], ...]]":
    """Also returns the tables that it names, the source first."""
    from sync_project.query import parse_unresolved

    select = parse_unresolved(text, place)
    assert select.source is not None  # Only the console allows a SELECT without FROM.
    return select, tuple(map(name_and_hints, (select.source, *select.dimensions)))


def _query_transfer(insert: sql.InsertSelect) -> QueryTransfer:
    select, tables = _query(insert.query, insert.query_place)
    source, hints = tables[0]
    return QueryTransfer(
        insert.target, source, insert.options, hints, insert.place, insert.columns, select, tables[1:]
    )


def name_and_hints(table: "TableReference") -> tuple[Name, tuple[Option, ...]]:
    if len(table.parts) > 3:
        remedy = "Write catalog.database.table, or with a schema, catalog.database.`schema.table`."
        raise SyncError("This name has too many parts.", remedy, table.place)
    return Name(table.parts, table.place), parse_hint(*table.hint) if table.hint else ()


def unalterable(place: Place) -> SyncError:
    return SyncError(
        "A catalog cannot be changed in place.",
        "Run DROP CATALOG and then CREATE CATALOG, with `sync-project sql`.",
        place,
    )
