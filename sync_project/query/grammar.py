"""Flink SQL's operands, and the clauses of a SELECT."""

import re

from sync_project.model.errors import Place, SyncError
from sync_project.model.types import DataType, Kind
from sync_project.query.calls import Calls
from sync_project.query.functions.times import BARE_CLOCKS
from sync_project.query.reading import HEX_STRING, NUMBER, SEE_DOCS, STRING
from sync_project.query.syntax import Join, Node, Select, TableReference

_TYPES = {
    **{kind.name: kind for kind in (Kind.BOOLEAN, Kind.TINYINT, Kind.SMALLINT, Kind.INT, Kind.BIGINT)},
    **dict.fromkeys(("DECIMAL", "DEC", "NUMERIC"), Kind.DECIMAL),
    **dict.fromkeys(("DOUBLE", "DOUBLE PRECISION"), Kind.DOUBLE),
    **dict.fromkeys(("VARCHAR", "CHAR"), Kind.VARCHAR),
    **dict.fromkeys(("BYTES", "VARBINARY", "BINARY"), Kind.BINARY),
    "INTEGER": Kind.INT,
    "FLOAT": Kind.FLOAT,
    "STRING": Kind.TEXT,
    "DATE": Kind.DATE,
    "TIME": Kind.DURATION,
    "TIMESTAMP": Kind.DATETIME,
    "TIMESTAMP_LTZ": Kind.INSTANT,
}
_MOST_JOINS = 32
_COMMENT = re.compile(r"(?:--|//)[^\n]*|/\*.*?\*/", re.DOTALL)
_ODD_NUMBER = re.compile(r"\d++(?![eE][+-]?\d+\b)\w+")
_LOOKUP = "Write [LEFT] JOIN table FOR SYSTEM_TIME AS OF PROCTIME() AS alias ON ..., which looks rows up."


def _unescaped(text: str, place: Place) -> str:
    """Reads the escapes of a literal like U&'\\4E2D'."""
    try:
        units = re.sub(
            r"\\(\\|.{0,4})", lambda m: m[1] if m[1] == "\\" else chr(int(m[1].ljust(4, "?"), 16)), text
        )
        return units.encode("utf-16", "surrogatepass").decode("utf-16")
    except ValueError:
        raise SyncError(
            "This text has a bad escape.", "Write four hexadecimal digits after \\.", place
        ) from None


class Grammar(Calls):
    def select(self, batch: bool) -> Select:
        self.expect("SELECT")
        self.accept("ALL")
        outputs = self.outputs()
        source, alias = None, ""
        joins: list[Join] = []
        if self.accept("FROM"):
            source, alias, _ = self._table(lookup=False)
            while self.word() in (",", "JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "NATURAL"):
                if len(joins) == _MOST_JOINS:
                    cause = f"The query has more joins than the limit of {_MOST_JOINS}."
                    raise SyncError(cause, "Join some of the tables beforehand.", self.here)
                joins.append(self._join())
        elif not batch:
            raise self.unexpected("FROM")
        condition = self.value() if self.accept("WHERE") else None
        limit = self.count() if batch and self.accept("LIMIT") else None
        tables = [(alias, source), *((join.alias, join.table) for join in joins)]
        for number, join in enumerate(joins, 1):
            if any(join.alias == name for name, _ in tables[:number]):
                raise SyncError(
                    f"Two tables go by the name {join.alias}.", "Give each an alias.", join.table.place
                )
        used = [table.hint for _, table in tables if table]
        for hint in self._hints(0, len(self.tokens)):
            if hint not in used:
                raise SyncError(
                    "This hint belongs to no table.", "Put it right after the table's name.", hint[1]
                )
        return Select(outputs, source, alias, tuple(joins), condition, limit)

    def outputs(self) -> tuple[tuple[Node, str], ...]:
        return self.listed(self._output)

    def rows(self) -> tuple[tuple[Node, ...], ...]:
        self.expect("VALUES")
        return self.listed(self._row)

    def _row(self) -> tuple[Node, ...]:
        self.accept("ROW")
        return self.bracketed(lambda: self.listed(self.value))

    def _output(self) -> tuple[Node, str]:
        place = self.here
        if self.accept("*"):
            return Node("star", place), ""
        if self.word(1) == "." and self.word(2) == "*":
            table = self.name()
            self.expect(".", "*")
            return Node("star", place, words=(table,)), ""
        return self.value(), self._alias()

    def _alias(self) -> str:
        return self.name() if self.accept("AS") or self.at_name() else ""

    def _dotted(self) -> tuple[str, ...]:
        parts = [self.name()]
        while self.accept("."):
            parts.append(self.name(after_dot=True))
        return tuple(parts)

    def _table(self, *, lookup: bool) -> tuple[TableReference, str, Node]:
        """Also returns its alias, and the time that it is read as of."""
        place, first = self.here, self.position
        time = Node("PROCTIME", place)
        if self.word(1) == "(":
            raise SyncError(
                f"{self.word()}(...), a table function or window, is not supported.", SEE_DOCS, place
            )
        parts = self._dotted()
        if lookup:
            if not self.accept("FOR", "SYSTEM_TIME", "AS", "OF"):
                raise SyncError("A regular JOIN is not supported.", _LOOKUP, place)
            time = self.operand()
        alias = self._alias() or parts[-1]
        hints = self._hints(first, self.position)
        if len(hints) > 1:
            raise SyncError("This table has two hints.", "Put all options in one.", hints[1][1])
        return TableReference(parts, place, hints[0] if hints else None), alias, time

    def _hints(self, first: int, end: int) -> list[tuple[str, Place]]:
        """Returns the hints after these tokens. Flink's planner hints, which follow SELECT, are ignored."""
        starts = [*(token.start for token in self.tokens[1:]), len(self.sql)]
        return [
            (found[0], self.place_at(found.start()))
            for index in range(first, end)
            for found in _COMMENT.finditer(self.sql, self.tokens[index].end + 1, starts[index])
            if found[0].startswith("/*+") and (index or "OPTIONS" in found[0].upper())
        ]

    def _join(self) -> Join:
        if self.word() not in ("JOIN", "INNER", "LEFT"):
            what = "A regular JOIN, written with a comma," if self.word() == "," else f"{self.word()} JOIN"
            raise SyncError(f"{what} is not supported.", _LOOKUP, self.here)
        outer = self.one_of("INNER", "LEFT") == "LEFT"
        if outer:
            self.accept("OUTER")
        self.expect("JOIN")
        table, alias, time = self._table(lookup=True)
        self.expect("ON")
        return Join(table, alias, outer, self.value(), time)

    def operand(self) -> Node:
        node = self._primary()
        while self.accept("["):
            node = Node("ITEM", node.place, (node, self.value()))
            self.expect("]")
        return node

    def _primary(self) -> Node:
        place, word = self.here, self.word()
        if word == "U" and self.word(1) == "&" and self.at(STRING, 2):
            self.expect("U", "&")
            return Node("string", place, words=(_unescaped(self.take(), place),))
        if word in ("ARRAY", "MAP") and self.accept(word, "["):
            members = self.listed(self.value)
            self.expect("]")
            return Node(word, place, members)
        if self.at(STRING):
            return Node("string", place, words=(self.take(),))
        if (token := self.token()) and (odd := _ODD_NUMBER.match(self.sql, token.start)):
            raise SyncError(f"{odd[0]} is not a number.", "If it is a name, put it in backticks.", place)
        if self.at(HEX_STRING):
            return Node("bytes", place, words=(self.take().lower(),))
        if self.at(NUMBER) or (word == "." and self.at(NUMBER, 1)):
            return Node("number", place, words=(("0." if self.accept(".") else "") + self.take().upper(),))
        if self.accept("NULL"):
            return Node("null", place)
        if self.one_of("TRUE", "FALSE"):
            return Node("boolean", place, words=(word,))
        if word == "(":
            first, *rest = self.bracketed(lambda: self.listed(self.value))
            if not rest:
                return first
            self.expect("OVERLAPS")
            if len(rest) > 1 or len(other := self.bracketed(lambda: self.listed(self.value))) != 2:
                raise SyncError(
                    "OVERLAPS takes two pairs.", "Write (start, end) OVERLAPS (start, end).", place
                )
            return Node("OVERLAPS", place, (first, *rest, *other))
        if self.accept("CASE"):
            return self._case(place)
        if word == "INTERVAL" and (self.at(STRING, 1) or self.at(NUMBER, 1) or self.word(1) == "-"):
            self.take()
            amount = ("-" if self.accept("-") else "") + self.take()
            units: list[str] = []
            while not units or (len(units) == 1 and self.accept("TO")):
                units.append(self._unit())
                if self.word() == "(":
                    self.bracketed(self.count)
            return Node("interval", place, words=(amount, *units))
        if word in ("DATE", "TIME", "TIMESTAMP") and self.at(STRING, 1):
            self.take()
            text = self.operand()
            scale = 0 if word == "DATE" else min(6, len(text.words[0].partition(".")[2]))
            return Node("CAST", place, (text,), type=DataType(_TYPES[word], scale=scale))
        if self.word(1) == "(" and (self.at_name() or word in ("LEFT", "RIGHT")):
            return self._call()
        if self.one_of(*BARE_CLOCKS):
            return Node(word, place)
        if not self.at_name():
            raise self.unexpected("a value")
        return Node("column", place, words=self._dotted())

    def _case(self, place: Place) -> Node:
        subject = None if self.word() == "WHEN" else self.value()
        arguments: list[Node] = []
        while not arguments or self.word() == "WHEN":
            self.expect("WHEN")
            test = Node("IN", place, (subject, *self.listed(self.value))) if subject else self.value()
            self.expect("THEN")
            arguments += [test, self.value()]
        arguments.append(self.value() if self.accept("ELSE") else Node("null", place))
        self.expect("END")
        return Node("CASE", place, tuple(arguments))

    def _data_type(self) -> DataType:
        place, word = self.here, self.word()
        if word not in _TYPES:
            raise SyncError(
                f"The type {self.take()} is not supported.", f"Use one of {', '.join(_TYPES)}.", place
            )
        kind = _TYPES[self.take().upper()]
        sizes = self.bracketed(lambda: self.listed(self.count)) if self.word() == "(" else ()
        if kind is Kind.DATETIME and self.accept("WITH", "LOCAL", "TIME", "ZONE"):
            kind = Kind.INSTANT
        self.accept("WITHOUT", "TIME", "ZONE")
        if kind is Kind.DECIMAL:
            digits, scale, *rest = [*(sizes or (10,)), 0]
            if 1 <= digits <= 38 and scale <= digits and len(rest) < 2:
                return DataType(kind, digits, scale)
        elif kind in (Kind.DATETIME, Kind.INSTANT, Kind.DURATION) and len(sizes) < 2:
            return DataType(kind, scale=min(6, sizes[0]) if sizes else 0 if kind is Kind.DURATION else 6)
        elif kind is Kind.VARCHAR and len(sizes) < 2 and sizes != (0,):
            length = sizes[0] if sizes else int(word == "CHAR")
            return DataType(kind, length) if 0 < length <= 10_485_760 else DataType(Kind.TEXT)
        elif kind is Kind.BINARY and len(sizes) < 2 and sizes != (0,):
            length = sizes[0] if sizes else int(word == "BINARY")
            return DataType(kind, length if length <= 10_485_760 else 0)
        elif not sizes:
            return DataType(kind)
        raise SyncError(f"{word} cannot have this size.", SEE_DOCS, place)
