"""The grammar of ALTER TABLE and CREATE INDEX."""

from sync_project.connectors.mysql.ddl import clauses
from sync_project.connectors.mysql.ddl.charsets import normalize
from sync_project.connectors.mysql.ddl.clauses import Clause, Refusal
from sync_project.connectors.mysql.ddl.column_parser import parse_column, parse_default
from sync_project.connectors.mysql.ddl.cursor import Cursor
from sync_project.connectors.mysql.ddl.dialect import MAXDB, ORACLE
from sync_project.connectors.mysql.ddl.errors import NotUnderstoodError
from sync_project.connectors.mysql.ddl.key_parser import at_key, parse_index_type, parse_key, parse_unique
from sync_project.connectors.mysql.ddl.option_parser import parse_option
from sync_project.connectors.mysql.ddl.statements import AlterTable
from sync_project.model.schema import TableName

_NOT_UNDERSTOOD = Refusal("an ALTER clause that is not understood")
_NO_EFFECT = ("FORCE", "ENABLE KEYS", "DISABLE KEYS", "WITH VALIDATION", "WITHOUT VALIDATION")
_KEEPS_ROWS = (
    *("PARTITION BY", "REMOVE PARTITIONING", "UPGRADE PARTITIONING", "ADD PARTITION", "COALESCE PARTITION"),
    *("REBUILD PARTITION", "OPTIMIZE PARTITION", "ANALYZE PARTITION", "CHECK PARTITION"),
)
_REMOVES_ROWS = ("DROP PARTITION", "TRUNCATE PARTITION")
_REWRITES_ROWS = (
    *("REPAIR PARTITION", "DISCARD PARTITION", "IMPORT PARTITION", "DISCARD TABLESPACE", "IMPORT TABLESPACE"),
    *("ADD SYSTEM VERSIONING", "DROP SYSTEM VERSIONING"),
)
_MOVES_ROWS = ("EXCHANGE PARTITION", "CONVERT PARTITION", "CONVERT TABLE")


def parse_alter_table(cursor: Cursor) -> AlterTable:
    """Read what follows ALTER."""
    ignore = False
    while modifier := cursor.accept("ONLINE", "IGNORE"):
        ignore |= modifier == "IGNORE"
    cursor.expect("TABLE")
    cursor.accept("IF EXISTS")
    parser = _AlterParser(cursor, cursor.table())
    cursor.skip_wait()
    if ignore:
        parser.clauses.append(Refusal("ALTER IGNORE, which may drop rows"))
    if cursor.dialect.has(MAXDB) or (cursor.dialect.mariadb and cursor.dialect.has(ORACLE)):
        parser.clauses.append(Refusal("an ALTER under the sql_mode of another database system"))
    return parser.parse()


def parse_create_index(cursor: Cursor, replaces: bool) -> AlterTable:
    """Read what follows CREATE [OR REPLACE]."""
    kind = cursor.accept("UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR")
    cursor.expect("INDEX")
    if_not_exists = bool(cursor.accept("IF NOT EXISTS"))
    name = cursor.name()
    hashed = parse_index_type(cursor)
    cursor.expect("ON")
    table = cursor.table()
    found: list[Clause] = [clauses.DropIndex(name)] if replaces else []
    if kind == "UNIQUE":
        found += parse_unique(cursor, name, hashed, if_not_exists)
    cursor.skip_item(0)
    cursor.expect_end()
    return AlterTable(table, tuple(found))


class _AlterParser:
    def __init__(self, cursor: Cursor, table: TableName) -> None:
        self.cursor = cursor
        self.table = table
        self.clauses: list[Clause] = []
        self.renamed_to: TableName | None = None
        self.also_touches: list[TableName] = []

    def parse(self) -> AlterTable:
        cursor = self.cursor
        while not cursor.at_end():
            # An error in a clause that names another table makes the whole statement unknown.
            if not self._names_another_table():
                try:
                    self._clause()
                except NotUnderstoodError:
                    self.clauses.append(_NOT_UNDERSTOOD)
                    cursor.skip_item(0)
            if not cursor.at_end() and not self._at_partitioning():
                cursor.expect(",")
        cursor.expect_end()
        return AlterTable(self.table, tuple(self.clauses), self.renamed_to, tuple(self.also_touches))

    def _at_partitioning(self) -> bool:
        """These follow the other clauses without a comma."""
        return bool(self.cursor.at("PARTITION BY", "REMOVE PARTITIONING"))

    def _at_clause_end(self) -> bool:
        return self.cursor.at_end() or bool(self.cursor.at(",")) or self._at_partitioning()

    def _names_another_table(self) -> bool:
        cursor = self.cursor
        if phrase := cursor.accept(*_MOVES_ROWS):
            if phrase != "CONVERT TABLE":
                cursor.name()
                cursor.expect("WITH TABLE", "TO TABLE")
            self.also_touches.append(cursor.table())
            self.clauses.append(Refusal(phrase))
            cursor.skip_item(0)
            return True
        if cursor.at("RENAME") and cursor.peek(1).key not in ("COLUMN", "INDEX", "KEY"):
            cursor.expect("RENAME TO", "RENAME AS", "RENAME =", "RENAME")
            name = cursor.table()
            self.renamed_to = None if name == self.table else name
            return True
        return False

    def _clause(self) -> None:
        cursor = self.cursor
        if self._whole_table_operation():
            return
        if cursor.accept("ADD"):
            self._add()
        elif cursor.accept("DROP"):
            self._drop()
        elif verb := cursor.accept("CHANGE", "MODIFY"):
            self._change(renames=verb == "CHANGE")
        elif cursor.accept("ALTER"):
            self._alter()
        elif verb := cursor.accept("RENAME COLUMN", "RENAME INDEX", "RENAME KEY"):
            self._rename(column=verb == "RENAME COLUMN")
        elif cursor.accept("CONVERT TO"):
            cursor.expect("CHARACTER SET", "CHAR SET", "CHARSET")
            charset = normalize(cursor.setting())
            collation = normalize(cursor.setting()) if cursor.accept("COLLATE") else ""
            self.clauses.append(clauses.ConvertCharset(charset, collation))
        elif cursor.accept("ORDER BY"):
            cursor.listed(self._order_item)
        elif not cursor.accept(*_NO_EFFECT):
            self.clauses += parse_option(cursor)
            while not self._at_clause_end():
                self.clauses += parse_option(cursor)
        if not self._at_clause_end():
            raise NotUnderstoodError

    def _whole_table_operation(self) -> bool:
        """Each of these ends the statement, commas and all."""
        cursor = self.cursor
        phrase = cursor.accept("REORGANIZE PARTITION", *_KEEPS_ROWS, *_REMOVES_ROWS, *_REWRITES_ROWS)
        if phrase in _REMOVES_ROWS or phrase in _REWRITES_ROWS:
            self.clauses.append(Refusal(phrase, removes_rows=phrase in _REMOVES_ROWS))
        if not phrase:
            return False
        if phrase.endswith("VERSIONING"):  # Unlike the rest, other clauses may follow.
            return True
        while not cursor.at_end():
            if phrase == "REORGANIZE PARTITION" and cursor.accept("VALUES IN", "DEFAULT"):
                # The server silently deletes the rows whose value is in none of the new lists.
                self.clauses.append(Refusal("REORGANIZE PARTITION of lists, which may drop rows"))
            else:
                cursor.take()
        return True

    def _order_item(self) -> None:
        self.cursor.name()
        self.cursor.accept("ASC", "DESC")

    def _add(self) -> None:
        cursor = self.cursor
        if at_key(cursor):
            self.clauses += parse_key(cursor, self.table.namespace)
            return
        cursor.accept("COLUMN")
        conditional = bool(cursor.accept("IF NOT EXISTS"))
        if cursor.at("("):
            cursor.bracketed(lambda: self._add_item(conditional))
        else:
            self._put(cursor.name(), None, conditional)

    def _add_item(self, conditional: bool) -> None:
        if at_key(self.cursor):
            self.clauses += parse_key(self.cursor, self.table.namespace)
        else:
            self._put(self.cursor.name(), None, conditional)

    def _change(self, renames: bool) -> None:
        self.cursor.accept("COLUMN")
        conditional = bool(self.cursor.accept("IF EXISTS"))
        old = self.cursor.name()
        new = self.cursor.name() if renames else old
        if self.cursor.at("."):
            raise NotUnderstoodError
        try:
            self._put(new, old, conditional)
        except NotUnderstoodError:
            self.clauses.append(clauses.RenameColumn(old, new, conditional))
            raise

    def _put(self, name: str, old: str | None, conditional: bool) -> None:
        spec = parse_column(self.cursor, name, self.table.namespace)
        first = bool(self.cursor.accept("FIRST"))
        after = self.cursor.name() if not first and self.cursor.accept("AFTER") else None
        self.clauses += [clauses.PutColumn(spec, old, first, after, conditional), *spec.keys]
        if conditional and spec.keys:
            self.clauses.append(Refusal("a key on a column that is changed only if it exists or is missing"))

    def _drop(self) -> None:
        cursor = self.cursor
        if cursor.accept("PRIMARY KEY"):
            self.clauses.append(clauses.DropIndex("PRIMARY"))
            return
        kind = cursor.accept("INDEX", "KEY", "FOREIGN KEY", "CONSTRAINT", "CHECK", "COLUMN")
        conditional = bool(cursor.accept("IF EXISTS"))
        name = cursor.name()
        if kind in ("INDEX", "KEY"):
            self.clauses.append(clauses.DropIndex(name))
        elif kind == "FOREIGN KEY":
            self.clauses.append(clauses.DropForeignKey(name, conditional))
        elif kind == "CONSTRAINT":
            self.clauses.append(clauses.DropConstraint(name))
        elif kind != "CHECK":
            cursor.accept("RESTRICT", "CASCADE")
            if not self._at_clause_end():
                raise NotUnderstoodError
            self.clauses.append(clauses.DropColumn(name, conditional))

    def _alter(self) -> None:
        cursor = self.cursor
        kind = cursor.accept("INDEX", "KEY", "CHECK", "CONSTRAINT", "COLUMN")
        conditional = bool(cursor.accept("IF EXISTS"))
        name = cursor.name()
        if kind not in ("", "COLUMN"):
            cursor.accept("NOT")
            cursor.expect("VISIBLE", "INVISIBLE", "IGNORED", "ENFORCED")
        elif cursor.accept("SET DEFAULT"):
            self.clauses.append(clauses.SetDefault(name, parse_default(cursor), conditional))
        elif cursor.accept("DROP DEFAULT"):
            self.clauses.append(clauses.SetDefault(name, None, conditional))
        else:
            cursor.expect("SET VISIBLE", "SET INVISIBLE")

    def _rename(self, column: bool) -> None:
        conditional = bool(self.cursor.accept("IF EXISTS"))
        old = self.cursor.name()
        self.cursor.expect("TO")
        new = self.cursor.name()
        self.clauses.append(
            clauses.RenameColumn(old, new, conditional) if column else clauses.RenameIndex(old, new)
        )
