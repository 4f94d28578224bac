"""A recursive-descent parser, with one method for each rule of the grammar."""

from sync_project.frontends.description import (
    ColumnList,
    ComputedColumn,
    CreateCatalog,
    DatabaseTransfer,
    Option,
    Pattern,
    TableTransfer,
    UseCatalog,
    UseDatabase,
)
from sync_project.frontends.sql import statements as sql
from sync_project.frontends.sql.cursor import Cursor
from sync_project.frontends.sql.table_ddl import TableDdlParser
from sync_project.frontends.sql.tokens import TokenKind
from sync_project.model.errors import Place, SyncError

MAX_SCRIPT_SIZE = 1024 * 1024

_CATALOG = "Write CREATE CATALOG name WITH ('type' = '...', ...)."
_CTAS = (
    "Write CREATE TABLE [IF NOT EXISTS] name [COMMENT '...'] [WITH (...)] AS TABLE source "
    "[/*+ OPTIONS(...) */]."
)
_CDAS = (
    "Write CREATE DATABASE [IF NOT EXISTS] name [WITH (...)] AS DATABASE source [INCLUDING ALL TABLES | "
    "INCLUDING TABLE 'pattern', ...] [EXCLUDING TABLE 'pattern', ...] [/*+ OPTIONS(...) */]."
)
_HINT = "Write a hint as /*+ OPTIONS('key' = 'value', ...) */."
_KEY = "Write a key as (PRIMARY KEY (column, ...) NOT ENFORCED)."
_COLUMN = "Write ADD COLUMN name AS expression [COMMENT '...'] [FIRST | AFTER column]."
_INSERT = "Write INSERT INTO name [/*+ OPTIONS(...) */] [(column, ...)] and then SELECT ... or VALUES ..."
_SHOW = (
    "Write SHOW CATALOGS, SHOW DATABASES [FROM catalog] or SHOW TABLES [FROM [catalog.]database], each with an "
    "optional [NOT] LIKE 'pattern', or SHOW CURRENT CATALOG or SHOW CURRENT DATABASE."
)
_SET = "Write SET 'key' = 'value', with both in single quotes."
_STATEMENT_SET = "Write BEGIN STATEMENT SET; then the statements, then END;"

_OBJECTS = ("CATALOG", "DATABASE", "TABLE", "VIEW", "FUNCTION")
_OTHER_STATEMENTS = (  # Longer names must come before their prefixes.
    *(f"{verb} {kind}" for verb in ("ALTER", "DROP") for kind in _OBJECTS),
    *(f"CREATE TEMPORARY {kind}" for kind in _OBJECTS),
    *("CREATE VIEW", "CREATE FUNCTION", "CREATE MATERIALIZED TABLE", "CREATE OR REPLACE", "DROP TEMPORARY"),
    *("INSERT OVERWRITE", "EXECUTE INSERT OVERWRITE", "ADD JAR", "USE MODULES", "LOAD MODULE"),
    *("WITH", "VALUES", "EXPLAIN", "RESET", "UPDATE", "DELETE"),
    *("TRUNCATE", "REPLACE", "ANALYZE", "CALL", "GRANT"),
)


def parse_script(text: str, file: str) -> list[sql.Statement]:
    """`file` is the script's name in error messages."""
    if len(text) > MAX_SCRIPT_SIZE:
        raise SyncError(
            f"The script is longer than the limit of {MAX_SCRIPT_SIZE:,} characters.",
            "Split it into several scripts.",
            Place(file, 1, 1),
        )
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return _Parser(Cursor(text, file)).parse_script()


def parse_hint(comment: str, place: Place) -> tuple[Option, ...]:
    """Parses a hint that was found inside a SELECT."""
    padding = "\n" * (place.line - 1) + " " * (place.column - 1)
    return _Parser(Cursor(padding + comment, place.file)).parse_lone_hint()


class _Parser(TableDdlParser):
    def parse_script(self) -> list[sql.Statement]:
        statements: list[sql.Statement] = []
        while self._has_more():
            statements.append(self._parse_statement_set() or self._parse_statement())
        return statements

    def parse_lone_hint(self) -> tuple[Option, ...]:
        options = self._parse_hint()
        self._parse_end(_HINT)
        return options

    def _has_more(self) -> bool:
        while self._cursor.accept(";"):
            pass
        return not self._cursor.at_end

    def _parse_statement_set(self) -> sql.StatementSet | None:
        cursor, place = self._cursor, self._cursor.place
        if cursor.accept("BEGIN"):
            cursor.expect("STATEMENT", "SET", remedy=_STATEMENT_SET)
        elif cursor.accept("EXECUTE", "STATEMENT"):
            cursor.expect("SET", "BEGIN", remedy=_STATEMENT_SET)
        else:
            return None
        statements: list[sql.Statement] = []
        while self._has_more():
            if cursor.accept("END"):
                self._parse_end(_STATEMENT_SET)
                return sql.StatementSet(tuple(statements), place)
            if cursor.at("BEGIN") or cursor.at("EXECUTE", "STATEMENT"):
                raise SyncError("Statement sets do not nest.", "Close the first one with END;", cursor.place)
            statements.append(self._parse_statement())
        raise SyncError("This statement set is never closed.", "Add END; after its last statement.", place)

    def _parse_statement(self) -> sql.Statement:
        cursor, place = self._cursor, self._cursor.place
        if cursor.accept("CREATE", "CATALOG"):
            return self._parse_create_catalog(place)
        if cursor.accept("CREATE", "TABLE"):
            return self._parse_create_table(place)
        if cursor.accept("CREATE", "DATABASE"):
            return self._parse_create_database(place)
        if cursor.accept("INSERT", "INTO") or cursor.accept("EXECUTE", "INSERT", "INTO"):
            return self._parse_insert(place)
        if cursor.at("SELECT"):
            return sql.SelectText(self._parse_query(), place)
        if cursor.accept("SET"):
            option = self._parse_option(_SET)
            self._parse_end(_SET)
            return option
        if statement := self._parse_console_statement(place):
            return statement
        for name in _OTHER_STATEMENTS:
            if cursor.at(*name.split()):
                return self._skip_statement(name, place)
        if cursor.accept("USE"):
            return self._parse_use(place)
        if cursor.accept("CREATE"):
            raise cursor.unexpected("CATALOG, TABLE or DATABASE", "Check the spelling.")
        raise cursor.unexpected(
            "a statement", "Start with a keyword such as CREATE, USE, SET or SHOW, or with -- for a comment."
        )

    def _parse_console_statement(self, place: Place) -> sql.Statement | None:
        cursor = self._cursor
        if cursor.accept("SHOW"):
            return self._parse_show(place)
        if cursor.accept("ALTER", "TABLE"):
            return self._parse_alter_table(place)
        if cursor.accept("DROP", "TABLE"):
            return self._parse_drop_table(place)
        if cursor.accept("DROP", "CATALOG"):
            remedy = "Write DROP CATALOG [IF EXISTS] name."
            if_exists = self._parse_if_exists(remedy)
            name = self._parse_name(1, remedy)
            self._parse_end(remedy)
            return sql.DropCatalog(name, if_exists, place)
        if cursor.accept("DESCRIBE") or cursor.accept("DESC"):
            name = self._parse_table_name()
            hints = self._parse_hint()
            self._parse_end("Write DESCRIBE table.")
            return sql.Describe(name, hints, place)
        return None

    def _parse_insert(self, place: Place) -> sql.InsertSelect | sql.InsertValues | sql.OtherStatement:
        cursor = self._cursor
        target = self._parse_table_name()
        options = self._parse_hint()
        if cursor.at("PARTITION"):
            return self._skip_statement("INSERT INTO ... PARTITION", place)
        columns: tuple[str, ...] = ()
        if not cursor.at("(", "SELECT") and cursor.accept("("):
            start, columns = cursor.place, self._parse_list(self._parse_identifier)
            cursor.expect(")", remedy=_INSERT)
            if len(set(columns)) < len(columns):
                raise SyncError("This list names a column twice.", "Name each column once.", start)
        options = options or self._parse_hint()
        start = cursor.place
        if cursor.at("VALUES"):
            return sql.InsertValues(target, options, columns, self._parse_query(), start, place)
        if not (cursor.at("SELECT") or cursor.at("(", "SELECT") or cursor.at("WITH")):
            raise cursor.unexpected("SELECT or VALUES", _INSERT)
        return sql.InsertSelect(target, options, columns, sql.SelectText(self._parse_query(), start), place)

    def _parse_query(self) -> str:
        """Returns the query's text without parsing it."""
        cursor, first = self._cursor, self._cursor.token
        while not (cursor.at_end or cursor.at(";") or cursor.at("INSERT", "INTO") or cursor.at("CREATE")):
            cursor.advance()
        text = cursor.text[first.start : cursor.previous.end]
        self._parse_end(_INSERT)
        return text

    def _parse_show(self, place: Place) -> sql.Show:
        cursor = self._cursor
        what = next((each for each in sql.Shown if cursor.accept(*each.split())), None)
        if what is None:
            raise cursor.unexpected("CATALOGS, DATABASES, TABLES or CURRENT", _SHOW)
        parts = {sql.Shown.DATABASES: 1, sql.Shown.TABLES: 2}.get(what)
        inside = parts and (cursor.accept("FROM") or cursor.accept("IN"))
        within = self._parse_name(parts, _SHOW) if parts and inside else None
        negated = cursor.accept("NOT", "LIKE")
        like = self._parse_string("a pattern", _SHOW) if negated or cursor.accept("LIKE") else None
        self._parse_end(_SHOW)
        return sql.Show(what, within, like, negated, place)

    def _parse_use(self, place: Place) -> UseCatalog | UseDatabase:
        remedy = "Write USE CATALOG catalog, USE database or USE catalog.database."
        statement: UseCatalog | UseDatabase
        if self._cursor.accept("CATALOG"):
            statement = UseCatalog(self._parse_name(1, remedy), place)
        else:
            statement = UseDatabase(self._parse_name(2, remedy), place)
        self._parse_end(remedy)
        return statement

    def _parse_create_catalog(self, place: Place) -> CreateCatalog:
        if_not_exists = self._parse_if_not_exists(_CATALOG)
        name = self._parse_name(1, _CATALOG)
        comment = self._parse_comment()
        self._cursor.expect("WITH", remedy=_CATALOG)
        options = self._parse_options()
        self._parse_end(_CATALOG)
        return CreateCatalog(name, options, if_not_exists, place, comment)

    def _parse_create_table(self, place: Place) -> TableTransfer | sql.CreateTable | sql.OtherStatement:
        cursor = self._cursor
        if_not_exists = self._parse_if_not_exists(_CTAS)
        target = self._parse_table_name()
        if cursor.at("(") and not (cursor.at("(", "PRIMARY") or cursor.at("(", "CONSTRAINT")):
            return self._parse_table_definition(target, if_not_exists, place)
        key = self._parse_key() if cursor.at("(") else None
        comment = self._parse_comment()
        partitioned_by = self._parse_partitioning()
        options = self._parse_options() if cursor.accept("WITH") else ()
        if cursor.at("LIKE"):
            return self._skip_statement("CREATE TABLE ... LIKE", place)
        if cursor.at("AS", "SELECT") or cursor.at("AS", "(", "SELECT"):
            return self._skip_statement("CREATE TABLE ... AS SELECT", place)
        cursor.expect("AS", "TABLE", remedy=_CTAS)
        source = self._parse_table_name()
        hints = self._parse_hint()
        computed = self._parse_computed_columns()
        self._parse_end(_COLUMN if computed else _CTAS)
        return TableTransfer(target, source, options, hints, place, comment, key, partitioned_by, computed)

    def _parse_create_database(self, place: Place) -> DatabaseTransfer | sql.OtherStatement:
        cursor = self._cursor
        naming = "Name a database as catalog.database, and a schema in WITH ('schemaname' = '...')."
        self._parse_if_not_exists(_CDAS)
        target = self._parse_name(2, naming)
        self._parse_comment()
        options = self._parse_options() if cursor.accept("WITH") else ()
        if cursor.at(";") or cursor.at_end:
            return sql.OtherStatement("CREATE DATABASE without AS DATABASE", place)
        cursor.expect("AS", "DATABASE", remedy=_CDAS)
        source = self._parse_name(2, naming)
        including: tuple[Pattern, ...] = ()
        if cursor.accept("INCLUDING", "ALL"):
            cursor.expect("TABLES", remedy=_CDAS)
        elif cursor.accept("INCLUDING"):
            including = self._parse_patterns()
        excluding = self._parse_patterns() if cursor.accept("EXCLUDING") else ()
        hints = self._parse_hint()
        self._parse_end(_CDAS)
        return DatabaseTransfer(target, source, options, hints, place, including, excluding)

    def _parse_patterns(self) -> tuple[Pattern, ...]:
        self._cursor.expect("TABLE", remedy=_CDAS)
        return self._parse_list(self._parse_pattern)

    def _parse_pattern(self) -> Pattern:
        place = self._cursor.place
        return Pattern(self._parse_string("a table name or pattern", _CDAS), place)

    def _parse_key(self) -> ColumnList:
        cursor = self._cursor
        cursor.expect("(", remedy=_KEY)
        key = self._parse_primary_key(_KEY)
        cursor.expect("NOT", "ENFORCED", ")", remedy=_KEY)
        return key

    def _parse_computed_columns(self) -> tuple[ComputedColumn, ...]:
        cursor = self._cursor
        if not cursor.accept("ADD"):
            return ()
        cursor.expect("COLUMN", remedy=_COLUMN)
        return self._parse_one_or_many(self._parse_computed_column, _COLUMN)

    def _parse_computed_column(self) -> ComputedColumn:
        cursor, place = self._cursor, self._cursor.place
        name = self._parse_identifier()
        cursor.expect("AS", remedy=_COLUMN)
        start, expression = cursor.place, self._parse_expression()
        comment = self._parse_comment()
        first = cursor.accept("FIRST")
        after = self._parse_identifier() if not first and cursor.accept("AFTER") else None
        return ComputedColumn(name, expression, comment, first, after, place, start)

    def _parse_expression(self) -> str:
        """Returns the expression's text without parsing it."""
        cursor, first = self._cursor, self._cursor.token
        closers: list[str] = []
        after_operand = False  # Where an operand is expected, FIRST, AFTER and COMMENT are column names.
        while not (cursor.at_end or cursor.spelling in (";", "/*+", "CREATE")):
            spelling = cursor.spelling
            if spelling in ("(", "["):
                closers.append(")" if spelling == "(" else "]")
            elif spelling in (")", "]"):
                if closers[-1:] != [spelling]:
                    break
                closers.pop()
            elif not closers and (
                spelling == "," or (after_operand and spelling in ("COMMENT", "FIRST", "AFTER"))
            ):
                break
            after_operand = cursor.advance().kind is not TokenKind.SYMBOL or spelling in (")", "]")
        if closers:
            raise cursor.unexpected(f'"{closers[-1]}"', "Close every bracket of the expression.")
        if cursor.token is first:
            raise cursor.unexpected("an expression", _COLUMN)
        return cursor.text[first.start : cursor.previous.end]

    def _parse_hint(self) -> tuple[Option, ...]:
        if not self._cursor.accept("/*+"):
            return ()
        self._cursor.expect("OPTIONS", remedy=_HINT)
        options = self._parse_options()
        self._cursor.expect("*/", remedy=_HINT)
        return options
