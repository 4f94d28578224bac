"""Describes InnoDB's foreign keys. It carries out their actions below the binlog."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sync_project.connectors.mysql.client import quoted
from sync_project.connectors.mysql.definition import (
    INTEGER_BYTES,
    ColumnDefinition,
    ForeignKey,
    TableDefinition,
)
from sync_project.connectors.mysql.native import acting_keys
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source.binlog.tracker import Tracker
from sync_project.model.foreign_keys import Action, ForeignKeyGraph, Reference, ReferringColumn
from sync_project.model.schema import Column, TableName

_TEXTS = ("char", "varchar")
_BINARIES = ("binary", "varbinary")
_ANY_LENGTH: frozenset[int] = frozenset()
_VALUES_PER_QUERY = 500


def foreign_key_graph(
    definitions: Mapping[TableName, TableDefinition | None], trackers: Iterable[Tracker]
) -> ForeignKeyGraph:
    references, tasks = defaultdict(list), defaultdict(list)
    for tracker in trackers:
        tasks[tracker.table].append(tracker.task)
    for table, definition in definitions.items():
        if definition:
            for key in acting_keys(definition):
                references[key.parent].append(_reference(table, definition, key, definitions.get(key.parent)))
    return ForeignKeyGraph(dict(references), dict(tasks))


def sort_keys(server: Server, collation: str, texts: Sequence[str]) -> list[bytes]:
    charset, name = collation.split()
    collated = f"CONVERT(%s USING {quoted(charset)}) COLLATE {quoted(name)}"
    if server.value(f"SELECT {collated} = {collated}", ["a", "a "]):
        texts = [text.rstrip(" ") for text in texts]
    keys: list[bytes] = []
    for start in range(0, len(texts), _VALUES_PER_QUERY):
        group = texts[start : start + _VALUES_PER_QUERY]
        keys += server.rows("SELECT " + ", ".join([f"WEIGHT_STRING({collated})"] * len(group)), group)[0]
    return keys


def _reference(
    table: TableName, child: TableDefinition, key: ForeignKey, parent: TableDefinition | None
) -> Reference:
    in_key = {name.lower() for name in child.key.columns} if child.key else set()
    columns = tuple(
        _referring_column(parent.find(theirs) if parent else None, theirs, own, own.name.lower() in in_key)
        for theirs, name in zip(key.parent_columns, key.columns, strict=True)
        if (own := child.find(name))
    )
    # A key that was made with checks off may find no index in its parent, and then does nothing.
    wanted = [name.lower() for name in key.parent_columns]
    indexes = parent.unique_indexes if parent else ()
    certain = any([name.lower() for name in index.columns[: len(wanted)]] == wanted for index in indexes)
    tokens = {f"`{name.lower()}`" for name in key.columns}
    computed = any(not tokens.isdisjoint(column.expression) for column in child.columns)
    computed |= child.row_end is not None  # An action also starts a new version of the row.
    return Reference(
        key.parent, table, columns, _action(key.on_delete), _action(key.on_update), certain, computed
    )


def _action(rule: str) -> Action | None:
    return (Action.CASCADE if rule == "cascade" else Action.SET_NULL) if rule else None


def _referring_column(
    parent: ColumnDefinition | None, name: str, child: ColumnDefinition, in_key: bool
) -> ReferringColumn:
    column = Column(child.name, child.data_type)
    if parent is None:
        return ReferringColumn(name, column, None, None)
    return ReferringColumn(
        parent.name,
        column,
        _lengths(parent, child, assigned=False),
        _lengths(parent, child, assigned=True),
        f"{child.charset} {child.collation}" if child.type in _TEXTS else "",
        # Zero dates and impossible ones arrive as NULL, but InnoDB matches them as it does any value.
        hides_values=parent.type in ("date", "datetime", "timestamp"),
        in_key=in_key,
    )


def _lengths(parent: ColumnDefinition, child: ColumnDefinition, *, assigned: bool) -> frozenset[int] | None:
    types = {parent.type, child.type}
    if types <= {*_TEXTS} or types <= {*_BINARIES}:
        counts_spaces = "_nopad_" in child.collation or "_0900_" in child.collation
        padding_shows = child.type in _BINARIES or (len(types) > 1 if assigned else counts_spaces)
        if not padding_shows or (parent.type, parent.length) == (child.type, child.length):
            return _ANY_LENGTH
        # A value that fills a column of fixed width gets no padding there.
        return frozenset(column.length for column in (parent, child) if column.type in ("char", "binary"))
    if types <= INTEGER_BYTES.keys():
        return _ANY_LENGTH
    if parent.type in ("enum", "set"):
        alike = _numbered_alike(parent, child, assigned)
    else:
        alike = parent.scale == child.scale and (parent.length == child.length or parent.type == "year")
    return _ANY_LENGTH if alike and len(types) == 1 else None


def _numbered_alike(parent: ColumnDefinition, child: ColumnDefinition, assigned: bool) -> bool:
    shorter, longer = sorted((parent.labels, child.labels), key=len)
    # The invalid ENUM value and the empty SET both print as ''.
    distinct = len({"", *longer}) == len(longer) + 1
    fits = not assigned or len(parent.labels) <= len(child.labels)
    return distinct and fits and longer[: len(shorter)] == shorter and parent.data_type == child.data_type
