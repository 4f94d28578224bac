"""Gives a source column another name at the target, where a user has added a column of that name."""

import itertools
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, cast

import pyarrow as pa

from sync_project.model.rows import Rows
from sync_project.model.schema import DELETED_AT, TableSchema
from sync_project.model.source import Chunk
from sync_project.model.state import Counters, TableState
from sync_project.model.target import (
    Destination,
    NetChanges,
    Reshape,
    SharedTarget,
    StageWriter,
    Target,
    Written,
)

_SUFFIX = "_source"


def choose_aliases(target: Target, table: TableState, names: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """The aliases that the table has once it has these columns too."""
    layout = table.layout
    if layout is None:
        return ()
    aliases, stored = dict(layout.aliases), layout.aliased

    def taken(candidates: Sequence[str]) -> set[str]:
        theirs = target.foreign_columns(table.name, stored, candidates) - set(table.reserved)
        return theirs | set(candidates).intersection(aliases.values())

    new = [name for name in names if not layout.find(name) and name != DELETED_AT]
    for name in sorted(taken(new)) if new else ():
        candidates = (f"{name}{_SUFFIX}{n if n > 1 else ''}" for n in itertools.count(1))
        aliases[name] = next(c for c in candidates if c not in (*names, *layout.names) and not taken([c]))
    return tuple(sorted(aliases.items()))


def alias_notes(old: TableSchema | None, new: TableSchema) -> list[str]:
    return [
        f"The source's column {name} is called {alias} here, since the target has a column {name} of its own."
        for name, alias in new.aliases
        if not (old and old.find(name))
    ]


def with_aliases(target: Target) -> Target:
    return cast(Target, _AliasedTarget(target))


class _AliasedTarget:
    """Its callers know only the source's names, and the target only its own."""

    def __init__(self, target: Target) -> None:
        self._target = target

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)

    def stage_writer(self) -> StageWriter:
        return _AliasedStageWriter(self._target.stage_writer())

    def write(self, into: Destination, changes: NetChanges) -> Written:
        return self._target.write(_destination(into), replace(changes, rows=_rows(into, changes.rows)))

    def edit(
        self, into: Destination, match: pa.Table, assign: Rows | None, returning: tuple[str, ...]
    ) -> Written:
        assign = None if assign is None else _rows(into, assign)
        done = self._target.edit(_destination(into), _table(into, match), assign, _names(into, returning))
        old, new = (
            rows.rename_columns(returning) if rows is not None else None for rows in (done.old, done.new)
        )
        return replace(done, old=old, new=new)

    def spellings(self, into: Destination, match: pa.Table, limit: int) -> pa.Table | None:
        found = self._target.spellings(_destination(into), _table(into, match), limit)
        return None if found is None else found.rename_columns(match.column_names)

    def fetch(self, into: Destination, match: pa.Table, columns: Sequence[str]) -> pa.Table:
        target = cast(SharedTarget, self._target)
        return target.fetch(_destination(into), _table(into, match), _names(into, columns)).rename_columns(
            columns
        )

    def scan(
        self, into: Destination, columns: Sequence[str], keys: pa.Table | None
    ) -> Generator[pa.Table, None, None]:
        keys = None if keys is None else _table(into, keys)
        with closing(self._target.scan(_destination(into), _names(into, columns), keys)) as blocks:
            yield from (rows.rename_columns(columns) for rows in blocks)

    def read_back(self, into: Destination) -> Callable[[pa.Table], pa.Table]:
        read_back = self._target.read_back(_destination(into))
        return lambda rows: read_back(_table(into, rows)).rename_columns(rows.column_names)

    def publish(self, stage: Destination, into: Destination, old: TableSchema | None) -> Counters:
        return self._target.publish(_destination(stage), _destination(into), old and old.aliased)

    def count(self, into: Destination, limit: int) -> int:
        return self._target.count(_destination(into), limit)

    def clear(self, into: Destination) -> Written:
        return self._target.clear(_destination(into))

    def reshape(self, change: Reshape) -> None:
        old, new, defaults = change.old, change.new, change.defaults
        self._target.reshape(
            replace(
                change,
                old=old.aliased,
                new=new.aliased,
                renames={old.alias(before): new.alias(after) for before, after in change.renames.items()},
                replaced=frozenset(map(old.alias, change.replaced)),
                defaults=defaults and defaults.rename_columns([*map(new.alias, defaults.column_names)]),
            )
        )

    def rewrite_columns(self, into: Destination, moves: Mapping[str, str], values: pa.Table) -> None:
        moves = {into.layout.alias(to): into.layout.alias(origin) for to, origin in moves.items()}
        self._target.rewrite_columns(_destination(into), moves, _table(into, values))


class _AliasedStageWriter:
    def __init__(self, writer: StageWriter) -> None:
        self._writer = writer

    def begin(self, stage: Destination) -> dict[Chunk, int]:
        return self._writer.begin(_destination(stage))

    def write(self, stage: Destination, chunk: Chunk, rows: Iterable[Rows]) -> None:
        self._writer.write(_destination(stage), chunk, (_rows(stage, block) for block in rows))

    def seal(self, stage: Destination) -> None:
        self._writer.seal(_destination(stage))

    def interrupt(self) -> None:
        self._writer.interrupt()

    def close(self) -> None:
        self._writer.close()


def _destination(into: Destination) -> Destination:
    if not into.layout.aliases:
        return into
    alias = into.layout.alias
    scope = tuple((alias(name), value) for name, value in into.scope)
    return replace(into, layout=into.layout.aliased, schema=into.schema.renamed(alias), scope=scope)


def _names(into: Destination, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(into.layout.alias, names))


def _table(into: Destination, table: pa.Table) -> pa.Table:
    return table.rename_columns(_names(into, table.column_names)) if into.layout.aliases else table


def _rows(into: Destination, rows: Rows) -> Rows:
    originals = {into.layout.alias(name): values for name, values in rows.originals.items()}
    return Rows(_table(into, rows.table), originals, rows.zero_dates)
