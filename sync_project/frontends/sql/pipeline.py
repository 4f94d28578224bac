"""Turns the statements of a sync script into the steps of a pipeline."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from sync_project.frontends.description import DropDefinition, QueryTransfer, Step
from sync_project.frontends.sql import statements as sql
from sync_project.frontends.sql.queries import branches_of, only_branch
from sync_project.model.errors import Place, SyncError


def steps_of(statements: Iterable[sql.Statement]) -> Iterator[Step]:
    for statement in statements:
        match statement:
            case sql.StatementSet():
                yield from steps_of(statement.statements)
            case sql.InsertSelect():
                yield from _query_transfers(statement)
            case sql.CreateView(name, columns, query, query_place, if_not_exists, place):
                view = only_branch(branches_of(query, query_place))
                select = replace(view.select, names=columns)
                yield replace(view, name=name, select=select, if_not_exists=if_not_exists, place=place)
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


def _query_transfers(insert: sql.InsertSelect) -> Iterator[QueryTransfer]:
    """INSERTs may share a table, so each part of a UNION ALL is an INSERT of its own."""
    for number, branch in enumerate(branches_of(insert.query, insert.query_place)):
        (source, hints), joined = branch.tables[0], branch.tables[1:]
        place = branch.place if number else insert.place
        yield QueryTransfer(
            insert.target, source, insert.options, hints, place, insert.columns, branch.select, joined
        )


def unalterable(place: Place) -> SyncError:
    return SyncError(
        "A catalog cannot be changed in place.",
        "Run DROP CATALOG and then CREATE CATALOG, with `sync-project sql`.",
        place,
    )
