"""A source table's schema and rows, under a mapping's column rules."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.source import Cursor, Source
from sync_project.model.changes import Position
from sync_project.model.column_rules import ColumnAction
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows
from sync_project.model.schema import Column, ColumnView, FormerName, SourceSchema, TableName, TableSchema
from sync_project.model.types import DataType, Kind
from sync_project.model.value_texts import as_text

_DIGEST = DataType(Kind.VARCHAR, 64)


def action_for(
    mapping: TableMapping, column: str, former_names: Iterable[FormerName], *, in_key: bool = False
) -> ColumnAction:
    return mapping.settings.column_rules.action(_names(mapping, column, former_names), in_key=in_key)


def column_actions(
    mapping: TableMapping, table: TableSchema, former_names: Collection[FormerName]
) -> dict[str, ColumnAction]:
    """A generated column that has no rule of its own gets the strictest of those that it is made from."""
    actions = {}
    for column in table.columns:
        action = action_for(mapping, column.name, former_names, in_key=column.name in table.key)
        if action is ColumnAction.INCLUDE and column.inputs:
            names = [name for each in _inputs(table, column) for name in _names(mapping, each, former_names)]
            action = mapping.settings.column_rules.for_inputs.action(names)
        actions[column.name] = action
    return actions


def _names(
    mapping: TableMapping, column: str, former_names: Iterable[FormerName]
) -> list[tuple[TableName, str]]:
    earlier = ((each.table, each.name) for each in former_names if each.column.lower() == column.lower())
    return [(mapping.table, column), *earlier]


def _inputs(table: TableSchema, generated: Column) -> set[str]:
    """A generated column can read only those other generated columns that come before it."""
    names = {name.lower() for name in generated.inputs}
    for column in reversed(table.columns):
        if column.name.lower() in names:
            names.update(name.lower() for name in column.inputs)
    return names


def visible_schema(
    mapping: TableMapping,
    source: Source,
    schema: SourceSchema,
    former_names: Iterable[FormerName] = (),
    since: str = "",
) -> SourceSchema:
    """`schema` may be under other rules, or none. Raises TableError if the rules cannot be followed."""
    settings, rules = mapping.settings, mapping.settings.column_rules
    lower_case = settings.lower_case_names and not settings.shares_table
    if not (rules.patterns or lower_case or schema.view != ColumnView()):
        return schema
    whole = source.concealing(schema, (), ()).table
    present = {name.lower() for name in whole.names}
    former_names = tuple(each for each in former_names if each.column.lower() in present)
    actions = column_actions(mapping, whole, former_names)
    view = ColumnView(
        tuple(name for name in whole.names if actions[name] is ColumnAction.EXCLUDE),
        tuple(column for column in whole.columns if actions[column.name] is ColumnAction.HASH),
        lower_case,
        former_names,
        tuple(map(str, rules.patterns)),
        since,
    )
    table = replace(
        whole,
        columns=tuple(
            hashed_column(column, rules.salt_id) if column in view.hashed else column
            for column in whole.columns
            if column.name not in view.excluded
        ),
        lookups=tuple(names for names in whole.lookups if set(names).isdisjoint(view.excluded)),
    )
    _check_usable(mapping, view, table.names, table.key)
    if rules.patterns:
        schema = source.concealing(
            schema, view.excluded, [column.name for column in view.hashed], rules.schema_key
        )
    return SourceSchema(table.renamed(view.spelt), schema.native, view)


def as_seen_in(
    earlier: SourceSchema, mapping: TableMapping, source: Source, now: SourceSchema
) -> SourceSchema:
    """A table's present definition, spelt and viewed as an earlier one is."""
    if not earlier.view.lower_case:
        now = source.respelt(now, earlier.table.names)
    return visible_schema(mapping, source, now, earlier.view.former_names)


def log_cursor(
    task: str, mapping: TableMapping, schema: SourceSchema, position: Position, *, stamped: bool = False
) -> Cursor:
    return Cursor(task, mapping.table, schema, position, stamped, mapping.settings.column_rules.schema_key)


def visible_rows(mapping: TableMapping, view: ColumnView, rows: Rows) -> Rows:
    """For rows as the source gives them, with any of its columns."""
    if not (view.excluded or view.hashed or view.lower_case):
        return rows
    table = rows.table.select([name for name in rows.table.column_names if name not in view.excluded])
    for column in (column for column in view.hashed if column.name in table.column_names):
        texts = as_text(table.column(column.name), column.type)
        if column.name in rows.originals:
            texts = pc.coalesce(rows.originals[column.name], texts)
        digests = hashes(texts, mapping.settings.column_rules.salt)
        table = table.set_column(table.column_names.index(column.name), column.name, digests)
    originals = {
        view.spelt(name): kept for name, kept in rows.originals.items() if name not in view.concealed
    }
    return Rows(table.rename_columns([*map(view.spelt, table.column_names)]), originals, rows.zero_dates)


def hashed_column(column: Column, salt_id: str) -> Column:
    return Column(column.name, _DIGEST, column.comment, salt_id=salt_id)


def hashes(texts: pa.ChunkedArray, salt: str) -> pa.Array:
    start, values = salt.encode(), texts.cast(pa.large_binary()).to_pylist()
    digests = [value if value is None else hashlib.sha256(start + value).hexdigest() for value in values]
    return pa.array(digests, pa.large_string())


def _check_usable(mapping: TableMapping, view: ColumnView, names: list[str], key: Iterable[str]) -> None:
    if in_key := [name for name in key if name in view.excluded]:
        raise TableError(
            f"The column {in_key[0]} is in the key of {mapping.table}, so it cannot be left out.",
            "Put it in 'columns.hash' instead, or leave the table out.",
            mapping.place,
        )
    if not names:
        raise TableError(
            f"The column rules leave {mapping.table} no column.", "Leave the table out.", mapping.place
        )
    spellings: dict[str, str] = {}
    for name in names:
        if (first := spellings.setdefault(view.spelt(name), name)) != name:
            raise TableError(
                f"The columns {first} and {name} of {mapping.table} are one name in lower case.",
                "Leave one of them out, or do without 'sink.lower-case-names'.",
                mapping.place,
            )
