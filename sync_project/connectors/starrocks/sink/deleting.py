"""Deletes rows by reading their keys and loading those back, since only loads can be fenced."""

from contextlib import closing

import pyarrow as pa

from sync_project.connectors.mysql.client import quoted
from sync_project.connectors.starrocks.names import destination_name, scope_sql, table_name
from sync_project.connectors.starrocks.options import TableOptions
from sync_project.connectors.starrocks.sink.database import Database
from sync_project.connectors.starrocks.sink.encoding import TEXT
from sync_project.connectors.starrocks.sink.loading import OPERATION, Load
from sync_project.model.destination import Destination


def delete_rows(database: Database, into: Destination, origin: str) -> None:
    """`origin` follows FROM, and picks rows of the table `t`. A delete needs a value wherever NULL is refused."""
    table, options = table_name(into.table.name), TableOptions.read(into.options)
    names = [column.name for column in database.inspect(table).values() if not column.nullable]
    query = f"SELECT {', '.join(f't.{quoted(name)}' for name in names)} FROM {origin}"
    with closing(database.session.blocks(query, options.max_rows)) as blocks:
        for block in blocks:
            columns = [pa.array(values, TEXT) for values in (*zip(*block, strict=True), ["1"] * len(block))]
            database.load(Load(table, pa.table(columns, [*names, OPERATION]), options))


def clear(database: Database, into: Destination) -> int:
    table = destination_name(into)
    if not database.inspect(table):
        return 0
    count = database.count(table, scope_sql(into))
    if into.scope and not into.staged:
        delete_rows(database, into, f"{database.sql(table)} t WHERE {scope_sql(into)}")
    else:
        database.await_job(table)
        database.define(f"TRUNCATE TABLE {database.sql(table)}")
    return count
