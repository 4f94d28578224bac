"""Tells what a query event does, reading no further than it takes."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from sync_project.connectors.mysql.ddl import statements as ddl
from sync_project.connectors.mysql.ddl.alter_parser import parse_alter_table, parse_create_index
from sync_project.connectors.mysql.ddl.clauses import DropIndex, Refusal
from sync_project.connectors.mysql.ddl.create_table import parse_members
from sync_project.connectors.mysql.ddl.cursor import Cursor
from sync_project.connectors.mysql.ddl.dialect import ANSI_QUOTES, MSSQL, NO_BACKSLASH_ESCAPES, Dialect
from sync_project.connectors.mysql.ddl.errors import NotUnderstoodError
from sync_project.connectors.mysql.ddl.statements import Statement
from sync_project.connectors.mysql.ddl.tokens import WORD, Token, TokenKind, tokenize
from sync_project.connectors.mysql.ddl.write_parser import parse_write
from sync_project.model.schema import TableName

_NAMES = (TokenKind.WORD, TokenKind.NAME)
_WRITES = (
    *("INSERT", "UPDATE", "DELETE", "REPLACE", "LOAD DATA", "LOAD XML", "SELECT", "WITH", "VALUES", "("),
    *("DO", "CALL", "EXECUTE", "BINLOG", "BEGIN NOT ATOMIC"),
)
_HARMLESS = (
    *("GRANT", "REVOKE", "SET PASSWORD", "SET DEFAULT ROLE", "SET ROLE", "RENAME USER", "RELEASE SAVEPOINT"),
    *("FLUSH", "INSTALL", "UNINSTALL", "CACHE INDEX", "LOAD INDEX"),
)
# What may follow CREATE, ALTER or DROP. Only views and stored programs start with the first three.
_NOT_TABLES = (
    *("DEFINER", "ALGORITHM", "SQL SECURITY", "VIEW", "JSON", "TRIGGER", "EVENT", "PROCEDURE", "FUNCTION"),
    *("AGGREGATE", "PACKAGE", "LIBRARY", "USER", "ROLE", "SERVER", "INSTANCE", "SEQUENCE", "TABLESPACE"),
    *("UNDO TABLESPACE", "LOGFILE GROUP", "RESOURCE GROUP", "SPATIAL REFERENCE SYSTEM"),
)
# After these, `.t` is a table of the default database.
_BEFORE_TABLE = ("TABLE", "TABLES", "TRUNCATE", "EXISTS", "ON", "TO", "AS", "RENAME")
_XA_ACTIONS: dict[str, Literal["start", "end", "commit", "rollback"]] = {
    "START": "start",
    "BEGIN": "start",
    "END": "end",
    "COMMIT": "commit",
    "ROLLBACK": "rollback",
}


def parse_statement(text: str, database: str, dialect: Dialect) -> Statement:
    """`database` is the session's default. Never raises."""
    cursor = Cursor(text, database, dialect)
    quoting_known = True
    try:
        # The event then carries the statement's own sql_mode, but the server read it under the session's.
        own_mode = _skip_settings(cursor)
        quoting_known = not own_mode or not ('"' in text or "\\" in text)
        statement = parse_write(cursor, len(text)) if cursor.at(*_WRITES) else _statement(cursor)
        if isinstance(statement, ddl.CreateTable | ddl.AlterTable):
            statement = replace(statement, members=parse_members(text, database, dialect))
    except NotUnderstoodError:
        return _unknown(text, database, dialect, quoting_known)
    if not quoting_known and not isinstance(statement, ddl.Harmless):
        return (
            ddl.Write()
            if isinstance(statement, ddl.Write)
            else _unknown(text, database, dialect, quoting_known)
        )
    if own_mode and isinstance(statement, ddl.AlterTable):
        return replace(statement, clauses=(*statement.clauses, Refusal("an ALTER with its own sql_mode")))
    return statement


def _unknown(text: str, database: str, dialect: Dialect, quoting_known: bool) -> ddl.Unknown:
    all_quotings = (0, ANSI_QUOTES, NO_BACKSLASH_ESCAPES, ANSI_QUOTES | NO_BACKSLASH_ESCAPES)
    # In this mode MariaDB takes names in square brackets.
    words = set(re.findall(r"\[([^][]*)]", text.lower()) if dialect.has(MSSQL) else ())
    names = set()
    for mode in (dialect.sql_mode,) if quoting_known else all_quotings:
        first = second = Token(TokenKind.END, "")
        for token in tokenize(text, replace(dialect, sql_mode=mode)):
            if token.kind in _NAMES:
                qualified = second.key == "." and first.kind in _NAMES and first.key not in _BEFORE_TABLE
                names.add(TableName((first.text if qualified else database).lower(), token.text.lower()))
            elif token.kind is TokenKind.BROKEN:
                words.update(WORD.findall(token.text.lower()))
            first, second = second, token
    return ddl.Unknown(frozenset(names | {TableName("", word) for word in words}))


def _skip_settings(cursor: Cursor) -> bool:
    """Pass MariaDB's SET STATEMENT ... FOR, and tell whether it sets sql_mode."""
    sets_mode = False
    while cursor.accept("SET STATEMENT"):
        while not cursor.accept("FOR"):
            sets_mode |= cursor.peek().text.lower() == "sql_mode"
            cursor.skip()
    return sets_mode


def _statement(cursor: Cursor) -> Statement:
    if cursor.at(*_HARMLESS) or cursor.peek().kind is TokenKind.END:
        return ddl.Harmless()
    return _RULES[cursor.expect(*_RULES)](cursor)


def _create(cursor: Cursor) -> Statement:
    replaces = bool(cursor.accept("OR REPLACE"))
    if replaces and cursor.accept("SEQUENCE"):  # Sequences and tables share their names.
        return ddl.DropTables((cursor.table(),))
    if cursor.accept("DATABASE", "SCHEMA"):
        return ddl.DropDatabase(cursor.dialect.fold(cursor.name())) if replaces else ddl.Harmless()
    temporary = cursor.accept("TEMPORARY")
    if cursor.at(*_NOT_TABLES):
        return ddl.Harmless()
    if not cursor.accept("TABLE"):
        return parse_create_index(cursor, replaces)
    if_not_exists = bool(cursor.accept("IF NOT EXISTS"))
    table = cursor.table()
    like = cursor.table() if cursor.accept("LIKE", "( LIKE") else None
    while not cursor.at_end():
        key = cursor.take().key
        if key in ("SELECT", "TABLE") or (key == "VALUES" and not cursor.at("LESS", "IN")):
            return ddl.Write() if temporary else ddl.Write((table,), deletes=True, updates=True)
    cursor.expect_end()
    return ddl.Harmless() if temporary else ddl.CreateTable(table, if_not_exists, like)


def _alter(cursor: Cursor) -> Statement:
    if cursor.at("DATABASE", "SCHEMA", *_NOT_TABLES):
        return ddl.Harmless()
    return parse_alter_table(cursor)


def _drop(cursor: Cursor) -> Statement:
    if cursor.at("TEMPORARY", *_NOT_TABLES):
        return ddl.Harmless(drops_trigger=bool(cursor.at("TRIGGER")))
    kind = cursor.expect("DATABASE", "SCHEMA", "INDEX", "TABLE", "TABLES")
    cursor.accept("IF EXISTS")
    statement: Statement
    if kind in ("DATABASE", "SCHEMA"):
        statement = ddl.DropDatabase(cursor.dialect.fold(cursor.name()))
    elif kind == "INDEX":
        index = cursor.name()
        cursor.expect("ON")
        statement = ddl.AlterTable(cursor.table(), (DropIndex(index),))
        cursor.skip_item(0)
    else:
        statement = ddl.DropTables(cursor.listed(cursor.table))
        cursor.skip_wait()
        cursor.accept("RESTRICT", "CASCADE")
    cursor.expect_end()
    return statement


def _rename(cursor: Cursor) -> Statement:
    cursor.expect("TABLE", "TABLES")
    cursor.accept("IF EXISTS")
    pairs: list[tuple[TableName, TableName]] = []
    while not pairs or cursor.accept(","):
        old = cursor.table()
        cursor.skip_wait()
        cursor.expect("TO")
        pairs.append((old, cursor.table()))
    cursor.expect_end()
    return ddl.RenameTables(tuple(pairs))


def _truncate(cursor: Cursor) -> Statement:
    cursor.accept("TABLE")
    table = cursor.table()
    cursor.skip_wait()
    cursor.accept("DROP STORAGE", "REUSE STORAGE")
    cursor.expect_end()
    return ddl.Truncate(table)


def _repair(cursor: Cursor) -> Statement:
    cursor.accept("NO_WRITE_TO_BINLOG", "LOCAL")
    if cursor.expect("TABLE", "TABLES", "VIEW") == "VIEW":
        return ddl.Harmless()
    tables = cursor.listed(cursor.table)
    while cursor.accept("QUICK", "EXTENDED", "USE_FRM", "FORCE"):
        pass
    cursor.expect_end()
    return ddl.Rewrite(tables, "REPAIR TABLE")


def _optimize(cursor: Cursor) -> Statement:
    cursor.accept("NO_WRITE_TO_BINLOG", "LOCAL")
    cursor.expect("TABLE", "TABLES")
    return ddl.Optimize(cursor.listed(cursor.table))


def _analyze(cursor: Cursor) -> Statement:
    """MariaDB's ANALYZE UPDATE runs the update."""
    cursor.accept("NO_WRITE_TO_BINLOG", "LOCAL")
    return ddl.Harmless() if cursor.at("TABLE", "TABLES") else ddl.Write()


def _savepoint(cursor: Cursor) -> Statement:
    name = cursor.name().lower()
    cursor.expect_end()
    return ddl.Savepoint(name)


def _rollback(cursor: Cursor) -> Statement:
    cursor.accept("WORK")
    statement: Statement = ddl.Rollback()
    if cursor.accept("TO SAVEPOINT", "TO"):
        statement = ddl.RollbackTo(cursor.name().lower())
    cursor.expect_end()
    return statement


def _xa(cursor: Cursor) -> Statement:
    action = _XA_ACTIONS[cursor.expect(*_XA_ACTIONS)]
    parts = []
    for _ in range(2):
        token = cursor.take()
        if token.kind is not TokenKind.HEX_STRING:
            raise NotUnderstoodError
        parts.append(f"x'{token.text.lower()}'")
        cursor.expect(",")
    parts.append(cursor.accept("-") + str(cursor.integer()))
    one_phase = bool(cursor.accept("ONE PHASE"))
    cursor.expect_end()
    return ddl.Xa(action, ",".join(parts), one_phase)


_RULES: dict[str, Callable[[Cursor], Statement]] = {
    "CREATE": _create,
    "ALTER": _alter,
    "DROP": _drop,
    "RENAME": _rename,
    "TRUNCATE": _truncate,
    "REPAIR": _repair,
    "OPTIMIZE": _optimize,
    "ANALYZE": _analyze,
    "SAVEPOINT": _savepoint,
    "ROLLBACK": _rollback,
    "XA": _xa,
}
