"""The computed columns of a CTAS."""

from collections.abc import Sequence
from functools import lru_cache

import pyarrow as pa

from sync_project.interfaces.query import BoundQuery, DimensionReaders, Lineage
from sync_project.model.errors import TableError
from sync_project.model.schema import Column, ComputedColumn
from sync_project.query.bound import Bound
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

    def _bind(self, source: tuple[Column, ...]) -> "_BoundComputed":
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
        return _BoundComputed(source, tuple(columns), outputs)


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


class _BoundComputed(Bound):
    """The source's columns with the computed ones among them."""

    def __init__(
        self, source: Sequence[Column], columns: tuple[Column, ...], added: Sequence[Output]
    ) -> None:
        super().__init__(added)
        self.columns = columns
        self.passed = {column.name: column.name for column in source} | self.passed
        self.lineage = {
            column.name: frozenset({Lineage((), column.name)}) for column in source
        } | self.lineage

    def evaluate(self, rows: pa.Table, readers: DimensionReaders | None = None) -> tuple[pa.Table, pa.Array]:
        added, numbers = super().evaluate(rows, readers)
        have = dict(
            zip([*rows.column_names, *added.column_names], [*rows.columns, *added.columns], strict=True)
        )
        return pa.table({c.name: have[c.name] for c in self.columns if c.name in have}), numbers
