"""Finds the columns that were renamed while a table was out of the stream."""

from collections.abc import Collection, Iterator
from contextlib import closing

from sync_project.connectors.mysql.ddl import statements as ddl
from sync_project.connectors.mysql.ddl.clauses import DropColumn, PutColumn, RenameColumn
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source.binlog import events, statements
from sync_project.connectors.mysql.source.binlog.dump import Dump
from sync_project.connectors.mysql.source.position import LogPoint
from sync_project.model.schema import TableName

_KEEP_COLUMNS = (ddl.Truncate, ddl.Rewrite, ddl.Optimize)


def renames_between(
    server: Server, table: TableName, names: Collection[str], start: LogPoint, end: LogPoint, now: TableName
) -> dict[str, str]:
    """See `Source.renames`."""
    current = {name: name for name in names}
    for statement in _statements(server, start, end):
        if isinstance(statement, ddl.AlterTable) and statement.table == table:
            fates, table = dict(_new_names(statement)), statement.renamed_to or table
            current = {first: fates.get(name.lower(), name) for first, name in current.items()}
        elif isinstance(statement, ddl.RenameTables):
            for old, new in statement.pairs:
                table = new if old == table else table
        elif statements.concerns(statement, table) and not isinstance(statement, _KEEP_COLUMNS):
            return {}
    return current if table == now else {}


def _new_names(alter: ddl.AlterTable) -> Iterator[tuple[str, str]]:
    """The new name of a dropped column is empty."""
    for clause in alter.clauses:
        if isinstance(clause, DropColumn):
            yield clause.old.lower(), ""
        elif isinstance(clause, RenameColumn):
            yield clause.old.lower(), clause.new
        elif isinstance(clause, PutColumn) and clause.old is not None:
            yield clause.old.lower(), clause.spec.name


def _statements(server: Server, start: LogPoint, end: LogPoint) -> Iterator[ddl.Statement]:
    with closing(Dump(server, start, follow=False)) as dump:
        for offset, event in dump.read_to_end():
            if event[4] in (events.QUERY, events.COMPRESSED_QUERY) and events.query_text(event) != b"BEGIN":
                order = LogPoint(dump.file, offset).order
                if order > end.order:
                    return
                if order > start.order:
                    yield statements.read_statement(server, event)[0]
