"""Reads a sink by the source's column names. A column with an alias has another name there."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from sync_project.interfaces.sink import Sink
from sync_project.model.destination import Destination
from sync_project.model.rows import Rows


class SinkReader:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink

    def scan(
        self, into: Destination, columns: Sequence[str], match: pa.Table | None
    ) -> Generator[pa.Table, None, None]:
        match = None if match is None else aliased_table(into, match)
        with closing(self._sink.scan(aliased(into), aliased_names(into, columns), match)) as blocks:
            yield from (rows.rename_columns(columns) for rows in blocks)

    def fetch(self, into: Destination, match: pa.Table, columns: Sequence[str]) -> pa.Table:
        found = self._sink.fetch(aliased(into), aliased_table(into, match), aliased_names(into, columns))
        return found.rename_columns(columns)

    def pages(self, place: Destination, columns: Sequence[str]) -> Iterator[pa.Table]:
        pages = self._sink.pages(aliased(place), aliased_names(place, columns))
        return (rows.rename_columns(columns) for rows in pages)

    def spellings(self, into: Destination, match: pa.Table, limit: int) -> pa.Table | None:
        found = self._sink.spellings(aliased(into), aliased_table(into, match), limit)
        return None if found is None else found.rename_columns(match.column_names)

    def read_back(self, into: Destination) -> Callable[[pa.Table], pa.Table]:
        read_back = self._sink.read_back(aliased(into))
        return lambda rows: read_back(aliased_table(into, rows)).rename_columns(rows.column_names)

    def count(self, into: Destination, limit: int | None = None) -> int:
        return self._sink.count(aliased(into), limit)


def aliased(into: Destination) -> Destination:
    if not into.layout.aliases:
        return into
    alias = into.layout.alias
    scope = tuple((alias(name), value) for name, value in into.scope)
    within = into.within.map(lambda bound: aliased_table(into, bound))
    schema, stamps = into.schema.renamed(alias), tuple((alias(name), of) for name, of in into.stamps)
    return replace(into, layout=into.layout.aliased, schema=schema, scope=scope, within=within, stamps=stamps)


def aliased_names(into: Destination, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(into.layout.alias, names))


def aliased_table(into: Destination, table: pa.Table) -> pa.Table:
    return table.rename_columns(aliased_names(into, table.column_names)) if into.layout.aliases else table


def aliased_rows(into: Destination, rows: Rows) -> Rows:
    originals = {into.layout.alias(name): values for name, values in rows.originals.items()}
    return Rows(aliased_table(into, rows.table), originals, rows.zero_dates)
