"""What a logged statement does to tables."""

from dataclasses import dataclass, field
from typing import Literal

from sync_project.connectors.mysql.ddl.clauses import Clause
from sync_project.model.schema import TableName


@dataclass(frozen=True)
class Harmless:
    """Changes neither the rows nor the shape of any lasting table."""

    drops_trigger: bool = False


@dataclass(frozen=True)
class Savepoint:
    name: str


@dataclass(frozen=True)
class RollbackTo:
    name: str


@dataclass(frozen=True)
class Rollback:
    pass


@dataclass(frozen=True)
class Xa:
    """`xid` is in the log's form and in lower case: `x'6e6f',x'',1`."""

    action: Literal["start", "end", "commit", "rollback"]
    xid: str
    one_phase: bool = False


@dataclass(frozen=True)
class CreateTable:
    """Without `if_not_exists` it may have replaced a table. `members` is the UNION of a MERGE table."""

    table: TableName
    if_not_exists: bool = False
    like: TableName | None = field(default=None, compare=False)
    members: tuple[TableName, ...] = ()


@dataclass(frozen=True)
class DropTables:
    tables: tuple[TableName, ...]


@dataclass(frozen=True)
class DropDatabase:
    name: str


@dataclass(frozen=True)
class RenameTables:
    """Pairs of old and new name, which take effect one after another."""

    pairs: tuple[tuple[TableName, TableName], ...]


@dataclass(frozen=True)
class Truncate:
    table: TableName


@dataclass(frozen=True)
class AlterTable:
    """`also_touches` are tables that gave rows to a partition, or got its rows.

    `clauses` are for `apply_alter`, and leave out those that matter to no definition.
    """

    table: TableName
    clauses: tuple[Clause, ...] = ()
    renamed_to: TableName | None = None
    also_touches: tuple[TableName, ...] = ()
    members: tuple[TableName, ...] = ()


@dataclass(frozen=True)
class Optimize:
    """The server may have copied these tables, and so computed their generated columns again."""

    tables: tuple[TableName, ...]


@dataclass(frozen=True)
class Rewrite:
    """The rows of these tables may have changed, with no row events."""

    tables: tuple[TableName, ...]
    reason: str


@dataclass(frozen=True)
class Write:
    """Logged as a statement. Through triggers, views and stored functions it may have changed any table.

    `written` has the tables that it is known to write. Unless it `deletes` or `updates` rows, it only adds some.
    `calls` holds the bare words that come before a bracket: functions and keywords.
    Unless it is `understood` to its end, it may name more tables and functions.
    """

    written: tuple[TableName, ...] = ()
    read: tuple[TableName, ...] = ()
    calls: frozenset[str] = frozenset()
    deletes: bool = False
    updates: bool = False
    understood: bool = False


@dataclass(frozen=True)
class Unknown:
    """`names` holds, in lower case, all that could be a table in it. An empty database stands for any."""

    names: frozenset[TableName]


Statement = (
    Harmless
    | Savepoint
    | RollbackTo
    | Rollback
    | Xa
    | CreateTable
    | DropTables
    | DropDatabase
    | RenameTables
    | Truncate
    | AlterTable
    | Optimize
    | Rewrite
    | Write
    | Unknown
)
