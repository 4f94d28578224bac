"""A MERGE table holds the rows of its MyISAM members, but a write is logged only under the name that it used."""

from functools import lru_cache

from sync_project.connectors.mysql.client import RefusedError, naming_lock, table_sql
from sync_project.connectors.mysql.ddl.create_table import parse_members
from sync_project.connectors.mysql.definition import MERGE_ENGINE, TableDefinition
from sync_project.connectors.mysql.server import Server
from sync_project.model.schema import TableName


def overlapping_tables(
    server: Server, table: TableName, definition: TableDefinition
) -> tuple[TableName, ...]:
    """The other tables through which this one's rows can be written."""
    if definition.engine not in ("myisam", MERGE_ENGINE):
        return ()
    unions = _unions(server, server.positions_taken)
    stores = {table, *unions.get(table, ())}
    merges = {merge for merge, members in unions.items() if not stores.isdisjoint(members)}
    return tuple(sorted((stores | merges) - {table}))


@lru_cache(maxsize=8)
def _unions(server: Server, _positions_taken: int) -> dict[TableName, tuple[TableName, ...]]:
    """Asking opens every table, so it is done once for each start position. The log tells of later changes."""
    rows = server.table_list(
        """SELECT table_schema, table_name FROM information_schema.tables
           WHERE table_schema NOT IN ('information_schema', 'performance_schema', 'sys') AND LOWER(engine) = %s""",
        [MERGE_ENGINE],
    )
    unions = {}
    for merge in (TableName(*row) for row in rows):
        try:
            with naming_lock(merge):
                text = server.raw_row(f"SHOW CREATE TABLE {table_sql(merge)}")[1].decode(errors="replace")
        except RefusedError:  # It was dropped meanwhile, or the user may not read it.
            continue
        unions[merge] = parse_members(text, merge.namespace, server.dialect)
    return unions
