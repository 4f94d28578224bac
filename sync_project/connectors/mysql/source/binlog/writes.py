"""Recognizes statements that write only the system tables they name. Managed hosts log these often."""

from sync_project.connectors.mysql.client import RefusedError
from sync_project.connectors.mysql.ddl import statements as ddl
from sync_project.connectors.mysql.server import Server
from sync_project.model.schema import TableName

_ACCOUNTS = TableName("mysql", "user")  # On MariaDB this is a view of another system table.
_READ_ONLY = ("information_schema", "performance_schema")
_BUILT_IN_ERRORS = (1064, 1582, 1583)  # a syntax error, or wrong arguments to a native function


def is_confined(server: Server, write: ddl.Write) -> bool:
    """A view may stand for any table, and a stored function may write to any."""
    return (
        bool(write.written)
        and all(_is_built_in(server, name) for name in write.calls)
        and all(_is_no_view(server, table) for table in {*write.written, *write.read})
    )


def _is_built_in(server: Server, name: str) -> bool:
    """Our session has no default database, so it finds no stored function. Quotes would hide a keyword."""
    if not name.replace("_", "").isalnum():
        return False
    try:
        server.rows(f"SELECT {name}() LIMIT 0")
    except RefusedError as error:
        return error.code in _BUILT_IN_ERRORS
    return True


def _is_no_view(server: Server, table: TableName) -> bool:
    if table == _ACCOUNTS or table.namespace.lower() in _READ_ONLY:
        return True
    kind = server.value(
        "SELECT table_type FROM information_schema.tables WHERE table_schema = %s AND table_name = %s",
        [table.namespace, table.name],
    )
    # A user whose SELECT is limited to the synced tables sees no system table.
    return "VIEW" not in kind if kind else table.namespace == _ACCOUNTS.namespace
