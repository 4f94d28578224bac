"""The computed columns of a CTAS or CDAS."""

from collections.abc import Sequence
from functools import lru_cache

from sync_project.interfaces.query import BoundQuery
from sync_project.model.errors import TableError
from sync_project.model.schema import Column, ComputedColumn
from sync_project.query.bound import BoundMirror
from sync_project.query.fitting import Output
from sync_project.query.scope import Scope, named
from sync_project.query.syntax import fingerprint_of


class ComputedQuery:
    dimensions: tuple[tuple[str, str, str], ...] = ()

    def __init__(self, columns: Sequence[ComputedColumn], zone: str) -> None:
        from sync_project.query.grammar import Grammar

        grammars = [Grammar(column.expression, column.place) for column in columns]
        self._columns = [
            (c, grammar.whole(grammar.value)) for c, grammar in zip(columns, grammars, strict=True)
        ]
        self._zone = zone
        self._bound = lru_cache(64)(self._bind)
        self.adds = tuple(column.name for column in columns)
        self.fingerprint = fingerprint_of(
            [(c.name, node, c.first, c.after) for c, node in self._columns], zone
        )

    def refresh(self) -> None:
        """Computed columns have no dimension tables."""

    def bind(self, source: Sequence[Column], into: Sequence[Column] | None = None) -> BoundQuery:
        assert into is None, "a CTAS makes its own table"
        return self._bound(tuple(source))

    def _bind(self, source: tuple[Column, ...]) -> BoundMirror:
        scope, columns, outputs = Scope(self._zone), list(source), []
        scope.add("", source)
        for computed, node in self._columns:
            if any(column.name.lower() == computed.name.lower() for column in columns):
                raise TableError(
                    f"There is a column {computed.name} already.",
                    "Give the computed column another name.",
                    computed.place,
                )
            expression = scope.expression(node)
            outputs.append(Output(expression, Column(computed.name, expression.type, computed.comment)))
            columns.insert(_position(computed, columns), outputs[-1].column)
        return BoundMirror(columns, {column.name: column.name for column in source}, outputs)


def _position(computed: ComputedColumn, columns: Sequence[Column]) -> int:
    if computed.after is None:
        return 0 if computed.first else len(columns)
    found = named(computed.after, columns, lambda column: column.name)
    if len(found) != 1:
        raise TableError(
            f"There is no column {computed.after} to put {computed.name} after.",
            f"There are {', '.join(column.name for column in columns)}.",
            computed.place,
        )
    return columns.index(found[0]) + 1
