"""Finds the tables and functions in a write that was logged as a statement."""

from sync_project.connectors.mysql.ddl.cursor import Cursor
from sync_project.connectors.mysql.ddl.errors import NotUnderstoodError
from sync_project.connectors.mysql.ddl.statements import Write
from sync_project.connectors.mysql.ddl.tokens import TokenKind
from sync_project.model.schema import TableName

# The server refuses to create a trigger in this database.
_WITHOUT_TRIGGERS = "mysql"
_MODIFIERS = ("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE", "INTO")
_BEFORE_TABLE = ("FROM", "JOIN", "STRAIGHT_JOIN", "TABLE")
_AFTER_TABLES = ("SELECT", "SET", "WHERE", "GROUP BY", "ORDER BY", "HAVING", "LIMIT", "ON DUPLICATE KEY")


def parse_write(cursor: Cursor) -> Write:
    """Stops at the first table that may have triggers, since such a statement can be huge."""
    try:
        return _WriteParser(cursor).parse()
    except NotUnderstoodError:
        return Write()


class _WriteParser:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.written: list[TableName] = []
        self.read: list[TableName] = []
        self.calls: set[str] = set()

    def parse(self) -> Write:
        cursor = self.cursor
        verb = cursor.expect("INSERT", "REPLACE", "UPDATE", "DELETE")
        while cursor.accept(*_MODIFIERS):
            pass
        if verb == "UPDATE":
            self._tables(self.written)
        elif verb == "DELETE":
            while not cursor.accept("FROM"):  # Each table before FROM is also in the list after it.
                cursor.take()
            self._tables(self.written)
        else:
            self._table(self.written)
        while not cursor.at_end():
            self._advance()
        cursor.expect_end()
        return Write(tuple(self.written), tuple(self.read), frozenset(self.calls))

    def _table(self, found: list[TableName]) -> None:
        table = self.cursor.table()
        if found is self.written and table.namespace != _WITHOUT_TRIGGERS:
            raise NotUnderstoodError
        found.append(table)

    def _tables(self, found: list[TableName]) -> None:
        """Read a list of tables, with their aliases and join conditions."""
        cursor, depth = self.cursor, self.cursor.depth
        self._reference(found)
        while not (cursor.at_end() or (cursor.depth == depth and cursor.at(")", *_AFTER_TABLES))):
            if cursor.depth > depth or cursor.at("USING ("):
                self._advance()
            elif cursor.accept(",", "USING", *_BEFORE_TABLE):
                self._reference(found)
            else:
                self._advance()

    def _reference(self, found: list[TableName]) -> None:
        if self.cursor.at("(", "{"):
            if not self.cursor.at("( SELECT"):
                raise NotUnderstoodError
        elif not self.cursor.accept("DUAL"):
            self._table(found)

    def _advance(self) -> None:
        cursor = self.cursor
        if cursor.accept(*_BEFORE_TABLE):
            self._tables(self.read)
            return
        token = cursor.take()
        if cursor.at("(") and token.kind in (TokenKind.WORD, TokenKind.NAME):
            if not token.key:  # Built-in functions have bare names in ASCII.
                raise NotUnderstoodError
            self.calls.add(token.key)
        elif token.key == "." and cursor.peek(1).key == "(":
            raise NotUnderstoodError
