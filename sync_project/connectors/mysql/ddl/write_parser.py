"""Finds the tables and functions in a write that was logged as a statement."""

from contextlib import suppress

from sync_project.connectors.mysql.ddl.cursor import Cursor
from sync_project.connectors.mysql.ddl.errors import NotUnderstoodError
from sync_project.connectors.mysql.ddl.statements import Write
from sync_project.connectors.mysql.ddl.tokens import TokenKind
from sync_project.model.schema import TableName

_LONGEST_TEXT = 1 << 16
_MODIFIERS = ("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE", "INTO")
_BEFORE_TABLE = ("FROM", "JOIN", "STRAIGHT_JOIN", "TABLE")
_AFTER_TABLES = ("SELECT", "SET", "WHERE", "GROUP BY", "ORDER BY", "HAVING", "LIMIT", "ON DUPLICATE KEY")
_JOINING = ("JOIN", "STRAIGHT_JOIN", "INNER", "CROSS", "LEFT", "RIGHT", "NATURAL", "ON", "USING")
_INDEX_HINTS = ("USE", "FORCE", "IGNORE")

_Reference = tuple[str, TableName]  # A table, after the name in lower case that the statement knows it by.


def parse_write(cursor: Cursor, length: int) -> Write:
    """A long statement is read only as far as the tables that it writes, since the rest would take seconds."""
    parser, understood = _WriteParser(cursor), False
    with suppress(NotUnderstoodError):
        parser.read_targets()
        if length <= _LONGEST_TEXT:
            parser.read_rest()
            understood = True
    if not parser.written:
        return Write()
    read = tuple(table for _, table in parser.read)
    return Write(parser.written, read, frozenset(parser.calls), parser.deletes, parser.updates, understood)


class _WriteParser:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.written: tuple[TableName, ...] = ()
        self.read: list[_Reference] = []
        self.calls: set[str] = set()
        self.deletes = self.updates = False

    def read_targets(self) -> None:
        cursor = self.cursor
        verb = cursor.expect("INSERT", "REPLACE", "UPDATE", "DELETE")
        # REPLACE may be carried out as an update.
        self.deletes, self.updates = verb in ("DELETE", "REPLACE"), verb in ("UPDATE", "REPLACE")
        while cursor.accept(*_MODIFIERS):
            pass
        if verb in ("INSERT", "REPLACE"):
            self.written = (cursor.table(),)
            return
        joined: list[_Reference] = []
        if verb == "UPDATE":
            self._tables(joined)
            targets = self._assigned() if len(joined) > 1 else set()
        else:
            targets = self._deleted()
            self._tables(joined)
        if not targets or not targets <= {name for name, _ in joined}:
            targets = {name for name, _ in joined}
        self.written = tuple(dict.fromkeys(table for name, table in joined if name in targets))
        self.read += (each for each in joined if each[0] not in targets)

    def read_rest(self) -> None:
        while not self.cursor.at_end():
            self.updates |= bool(self.cursor.at("ON DUPLICATE KEY"))
            self._advance()
        self.cursor.expect_end()

    def _deleted(self) -> set[str]:
        """Reads the list before FROM or USING, which only a DELETE with joins has."""
        cursor, names = self.cursor, set[str]()
        if cursor.accept("FROM"):
            ahead = 1
            while cursor.peek(ahead).key in (".", ","):
                ahead += 2
            if cursor.peek(ahead).key != "USING":
                return names
        while not cursor.accept("FROM", "USING"):
            names.add(self._dotted()[-1])
            cursor.accept(",")
        return names

    def _assigned(self) -> set[str]:
        """Reads the SET list, for the names before its columns. A column that has none adds an empty one."""
        cursor, names = self.cursor, set[str]()
        cursor.expect("SET")
        while not names or cursor.accept(","):
            names.add(["", *self._dotted()][-2])
            while cursor.depth or not (cursor.at_end() or cursor.at(",", "WHERE", "ORDER BY", "LIMIT")):
                self._advance()
        return names

    def _dotted(self) -> list[str]:
        parts = [self.cursor.name().lower()]
        while not self.cursor.accept(". *") and self.cursor.accept("."):
            parts.append(self.cursor.name().lower())
        return parts

    def _tables(self, found: list[_Reference]) -> None:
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

    def _reference(self, found: list[_Reference]) -> None:
        if self.cursor.at("(", "{"):
            if not self.cursor.at("( SELECT"):
                raise NotUnderstoodError
        elif not self.cursor.accept("DUAL"):
            table = self.cursor.table()
            found.append(((self._alias() or table.name).lower(), table))

    def _alias(self) -> str:
        cursor = self.cursor
        if cursor.accept("PARTITION"):
            cursor.group()
        cursor.accept("AS")
        is_name = cursor.peek().kind in (TokenKind.WORD, TokenKind.NAME)
        return (
            cursor.peek().text if is_name and not cursor.at(*_AFTER_TABLES, *_JOINING, *_INDEX_HINTS) else ""
        )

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
