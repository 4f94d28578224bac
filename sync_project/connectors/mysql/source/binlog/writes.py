"""What a write that was logged as a statement can have changed."""

import time
from collections.abc import Callable, Iterable
from functools import cache, partial

from sync_project.connectors.mysql.client import RefusedError
from sync_project.connectors.mysql.ddl import statements as ddl
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source.binlog.foreign_keys import foreign_key_graph
from sync_project.connectors.mysql.source.binlog.statements import concerns
from sync_project.connectors.mysql.source.binlog.tracker import Tracker
from sync_project.connectors.mysql.source.triggers import may_see_triggers, tables_without_triggers
from sync_project.model.schema import TableName

_SYSTEM = "mysql"  # The server refuses to create a trigger in this database.
_ACCOUNTS = TableName(_SYSTEM, "user")  # On MariaDB this is a view of another system table.
_READ_ONLY = ("information_schema", "performance_schema")
_BUILT_IN_ERRORS = (1064, 1582, 1583)  # a syntax error, or wrong arguments to a native function
_CACHE_SECONDS = 10  # DDL that is not logged goes unnoticed for so long.


def written_directly(write: ddl.Write, trackers: Iterable[Tracker]) -> list[Tracker]:
    """The trackers of the written tables, and of those that MERGE or foreign key actions lead to from there."""
    written, found = set(write.written), []
    for tracker in trackers:
        if tracker.table in written or not written.isdisjoint(tracker.overlapping):
            found.append(tracker)
        elif parents := written.intersection(tracker.definitions):
            graph = foreign_key_graph(tracker.definitions, [tracker])
            if any(
                (write.deletes and graph.reached(parent, None))
                or (write.updates and graph.reached(parent, graph.referenced(parent)))
                for parent in parents
            ):
                found.append(tracker)
    return found


class SideEffects:
    """Rules out that a write reached other tables, through a trigger, a view or a stored function.

    The server can only tell how things are now, so DDL further on in the log may overturn an answer.
    `in_backlog` holds while the log at hand is older than the stream. An earlier stream may then have ruled out a
    trigger whose DROP it never reached.
    """

    def __init__(self, server: Server) -> None:
        self._server = server
        self._is_built_in: Callable[[str], bool] = cache(partial(_is_built_in, server))
        self._cleared: set[TableName] = set()
        self.in_backlog = True
        self._forget()

    def rule_out(self, write: ddl.Write) -> bool:
        if time.monotonic() > self._expiry:
            self._forget()
        named = {*write.written, *write.read}
        confined = (
            write.understood
            and all(map(self._has_no_triggers, write.written))
            and all(map(self._is_built_in, write.calls))
            and all(map(self._is_no_view, named))
        )
        if confined:
            self._cleared.update(table for table in named if table.namespace != _SYSTEM)
        return confined

    def overturned_by(self, statement: ddl.Statement) -> bool:
        """Takes each statement that is no write. Tells if it may have removed what an earlier write set off."""
        self._forget()
        if isinstance(statement, ddl.Harmless):
            overturned = statement.drops_trigger and (
                bool(self._cleared) or (self.in_backlog and self._may_see_triggers())
            )
        else:
            overturned = _replaces_tables(statement) and any(concerns(statement, t) for t in self._cleared)
        if overturned:
            self._cleared.clear()
        return overturned

    def _forget(self) -> None:
        server = self._server
        self._expiry = time.monotonic() + _CACHE_SECONDS
        self._is_no_view: Callable[[TableName], bool] = cache(partial(_is_no_view, server))
        self._may_see_triggers: Callable[[], bool] = cache(partial(may_see_triggers, server))
        self._without_triggers: Callable[[str], frozenset[str]] = cache(
            partial(tables_without_triggers, server)
        )

    def _has_no_triggers(self, table: TableName) -> bool:
        if table.namespace == _SYSTEM:
            return True
        return self._may_see_triggers() and table.name in self._without_triggers(table.namespace)


def _replaces_tables(statement: ddl.Statement) -> bool:
    if isinstance(statement, ddl.AlterTable):
        return statement.renamed_to is not None
    if isinstance(statement, ddl.CreateTable):
        return not statement.if_not_exists
    return isinstance(statement, ddl.DropTables | ddl.DropDatabase | ddl.RenameTables | ddl.Unknown)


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
    return "VIEW" not in kind if kind else table.namespace == _SYSTEM
