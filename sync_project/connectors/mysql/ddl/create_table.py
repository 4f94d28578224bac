"""Reads the output of SHOW CREATE TABLE."""

from collections.abc import Collection
from dataclasses import replace

from sync_project.connectors.mysql.ddl import charsets
from sync_project.connectors.mysql.ddl.clauses import EXPRESSION, AddForeignKey, AddUnique, ColumnSpec
from sync_project.connectors.mysql.ddl.column_parser import parse_attribute, parse_column
from sync_project.connectors.mysql.ddl.columns import printed_column
from sync_project.connectors.mysql.ddl.cursor import Cursor
from sync_project.connectors.mysql.ddl.dialect import Dialect
from sync_project.connectors.mysql.ddl.errors import NotReplayableError, NotUnderstoodError
from sync_project.connectors.mysql.ddl.foreign_keys import in_order
from sync_project.connectors.mysql.ddl.key_parser import at_key, parse_key
from sync_project.connectors.mysql.ddl.option_parser import parse_option
from sync_project.connectors.mysql.ddl.unique_indexes import choose_key, may_hash
from sync_project.connectors.mysql.definition import MERGE_ENGINE, ROW_END, TableDefinition, UniqueIndex
from sync_project.model.errors import TableError
from sync_project.model.schema import TableName

_LEAVE_OUT = "Leave the table out of the sync, for example with EXCLUDING TABLE."


def parse_create_table(text: str, database: str, dialect: Dialect) -> TableDefinition:
    """The text is what a utf8mb4 session in UTC gets, with quoted names and no sql_mode that changes syntax.

    Raises TableError for a table that cannot be synced.
    """
    cursor = Cursor(
        text, database, replace(dialect, sql_mode=0, time_zone="+00:00", client_charset="utf8mb4")
    )
    subject = f"a table in {database}"
    try:
        cursor.expect("CREATE TABLE", "CREATE TEMPORARY TABLE")
        cursor.accept("IF NOT EXISTS")
        table = cursor.table()
        subject = f"table {table}"
        return _definition(cursor, table)
    except (NotUnderstoodError, NotReplayableError):
        raise TableError(f"The definition of {subject} is not understood.", _LEAVE_OUT) from None


def parse_members(text: str, database: str, dialect: Dialect) -> tuple[TableName, ...]:
    """The tables that a CREATE TABLE or ALTER TABLE names in the UNION option of a MERGE table."""
    cursor, members = Cursor(text, database, dialect), []
    while not cursor.at_end():
        if not cursor.accept("UNION = (", "UNION ("):
            cursor.skip()
            continue
        while not cursor.accept(")"):
            members.append(cursor.table())
            cursor.accept(",")
    return tuple(members)


def _definition(cursor: Cursor, table: TableName) -> TableDefinition:
    specs: list[ColumnSpec] = []
    keys: list[AddUnique | AddForeignKey] = []
    cursor.expect("(")
    while True:
        if at_key(cursor):
            keys += parse_key(cursor, table.namespace)
        elif cursor.at("PERIOD FOR"):
            cursor.skip_item(1)
        else:
            specs.append(_column(cursor, table))
            keys += specs[-1].keys
        if cursor.expect(",", ")") == ")":
            break
    options = _options(cursor)
    dialect, engine = cursor.dialect, options.get("engine", "innodb")
    encoding = charsets.resolve(
        options.get("charset", ""), options.get("collation", ""), charsets.Encoding("", ""), dialect
    )
    names = {spec.name.lower() for spec in specs}
    row_ends = [spec.name for spec in specs if spec.period == ROW_END]
    indexes = tuple(
        replace(
            _among_current_rows(key.index, row_ends),
            hashed=key.index.hashed and may_hash(key.index, engine, dialect),
        )
        for key in keys
        if isinstance(key, AddUnique) and engine != MERGE_ENGINE  # Its members may hold equal keys.
    )
    if any(name.lower() not in names for index in indexes for name in index.columns):
        raise NotUnderstoodError
    primary = {name.lower() for index in indexes if index.name == "PRIMARY" for name in index.columns}
    for spec in specs:
        if spec.name.lower() in primary:
            spec.nullable = False
    columns = tuple(printed_column(spec, encoding, names, dialect) for spec in specs)
    return TableDefinition(
        columns=columns,
        key=choose_key(indexes, columns),
        charset=encoding.charset,
        collation=encoding.collation,
        engine=engine,
        comment=options.get("comment", ""),
        foreign_keys=in_order(key.key for key in keys if isinstance(key, AddForeignKey)),
        hidden_columns=sum(index.hashed for index in indexes),
        unique_indexes=indexes,
        versioned="versioned" in options,
    )


def _column(cursor: Cursor, table: TableName) -> ColumnSpec:
    name = cursor.name()
    type_word = cursor.peek()
    try:
        spec = parse_column(cursor, name, table.namespace)
    except NotUnderstoodError:
        if cursor.peek() is type_word:
            cause = f"Column {name} of table {table} has the type {type_word.text}, which is not supported."
            raise TableError(cause, _LEAVE_OUT) from None
        raise
    # What is left is an engine's own attribute, or the rest of a default that MariaDB left unbracketed.
    while not cursor.at_item_end():
        if spec.default is not None:
            spec.default = EXPRESSION
        cursor.skip()
        if cursor.at("COMMENT"):
            parse_attribute(cursor, spec, table.namespace)
    if spec.length is not None and spec.type in ("bit", "binary") and spec.length > 255:
        raise NotUnderstoodError
    if spec.scale > 38 or (spec.type in ("datetime", "timestamp", "time") and (spec.length or 0) > 6):
        raise NotUnderstoodError
    return spec


def _options(cursor: Cursor) -> dict[str, str]:
    options = {}
    while not cursor.at_end() and not cursor.at("PARTITION BY"):
        if cursor.accept("WITH SYSTEM VERSIONING"):
            options["versioned"] = ""
        elif cursor.at("ENGINE", "DEFAULT", "CHARSET", "CHARACTER SET", "COLLATE", "COMMENT"):
            options.update({option.name: option.value for option in parse_option(cursor)})
        else:
            cursor.accept("=")
            cursor.skip()
    return options


def _among_current_rows(index: UniqueIndex, row_ends: Collection[str]) -> UniqueIndex:
    """The server ends each unique index with the ROW END column, which is the same in all current rows."""
    if len(index.columns) == 1 or index.columns[-1] not in row_ends:
        return index
    return replace(index, columns=index.columns[:-1], prefixes=index.prefixes[:-1])
