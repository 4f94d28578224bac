"""The columns of a target table: the union of what its tasks have, and of what they once had."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sync_project.engine.state.task_state import TaskState
from sync_project.model.errors import TableError
from sync_project.model.schema import Column, TableSchema
from sync_project.model.status import Phase
from sync_project.model.types import DataType, common_type
from sync_project.model.value_texts import holding_type


def merged_layout(
    layout: TableSchema | None, schema: TableSchema, kept: Sequence[Column], siblings: Sequence[TaskState]
) -> TableSchema:
    """The layout once a task has `schema` and `kept`. A type that other tasks use is never narrowed."""
    others = [sibling for sibling in siblings if sibling.published]
    own = {column.name: column for column in (*schema.columns, *kept)}
    if layout is None or not others:
        return replace(schema, columns=tuple(own.values())).with_aliases(layout.aliases if layout else ())
    columns = []
    for column in layout.columns:
        ours = own.pop(column.name, None)
        theirs = _types_of(column.name, others)
        if next(_types_of(column.name, others), None) is None:
            columns += [ours] if ours else []
        elif ours is None:
            columns.append(column)
        else:
            data_type = common_type(column.type, ours.type) or _widest(ours.type, theirs)
            if layout.is_history:  # No new copy brings old versions back, so their types never give way.
                data_type = holding_type(column.type, ours.type)
            columns.append(replace(column, type=data_type, comment=column.comment or ours.comment))
    return replace(
        schema,
        columns=(*columns, *own.values()),
        key=layout.key if set(layout.key) == set(schema.key) else schema.key,
        comment=layout.comment or schema.comment,
        lookups=tuple(
            dict.fromkeys(n for n in (*layout.lookups, *schema.lookups) if _within(n, columns, own))
        ),
    ).with_aliases(layout.aliases)


def union_of(schemas: Sequence[TableSchema]) -> TableSchema:
    """The layout that these shards get if they are all new."""
    columns: dict[str, Column] = {}
    for schema in dict.fromkeys(schemas):
        for column in schema.columns:
            first = columns.setdefault(column.name, column)
            columns[column.name] = replace(first, type=common_type(first.type, column.type) or first.type)
    return replace(schemas[0], columns=tuple(columns.values()))


def shard_names(shards: Sequence[TaskState]) -> set[str]:
    """The names of all their columns."""
    schemas = {
        shard.source_schema.native: shard.source_schema.table for shard in shards if shard.source_schema
    }
    return {name for schema in schemas.values() for name in schema.names}


def check_mergeable(state: TaskState, siblings: Sequence[TaskState]) -> None:
    """Raise TableError if the task's source table cannot share a table with the other shards.

    A shard that waits for a new snapshot is in the way only if neither its old nor its new columns fit.
    """
    assert state.source_schema is not None
    schema = state.source_schema.table
    distinct = {
        (sibling.source_schema.native, sibling.phase, sibling.published is None): sibling
        for sibling in siblings
        if sibling.source_schema and (sibling.published or sibling.phase is Phase.COPYING)
    }
    for sibling in distinct.values():
        assert sibling.source_schema is not None
        clash = shard_clash(schema, sibling.source_schema.table)
        if clash and sibling.published and sibling.phase in (Phase.COPYING, Phase.PARKED):
            clash = shard_clash(
                schema, replace(sibling.published, key=sibling.published.key[len(sibling.shard) :])
            )
        if clash:
            raise unmergeable(_shard_name(state), _shard_name(sibling), clash)


def check_shard_schemas(shards: Mapping[TableSchema, str]) -> None:
    """Takes each distinct schema of a logical table, with the name of a shard that has it."""
    for number, (schema, name) in enumerate(shards.items()):
        for earlier in list(shards)[:number]:
            if clash := shard_clash(earlier, schema):
                raise unmergeable(shards[earlier], name, clash)


def shard_clash(first: TableSchema, second: TableSchema) -> str:
    if set(first.key) != set(second.key):
        return f"their keys are ({', '.join(first.key)}) and ({', '.join(second.key)})"
    for column in first.columns:
        other = second.find(column.name)
        if other and common_type(column.type, other.type) is None:
            return f"column {column.name} is {column.type} in one and {other.type} in the other"
    return ""


def unmergeable(first: str, second: str, clash: str) -> TableError:
    return TableError(
        f"Shards {first} and {second} cannot be merged: {clash}.",
        "Make them agree, or leave one out of the pattern.",
    )


def _shard_name(state: TaskState) -> str:
    return ".".join(value for _, value in state.shard)


def _types_of(name: str, states: Sequence[TaskState]) -> Iterator[DataType]:
    for state in states:
        assert state.published is not None
        if column := state.published.find(name):
            yield column.type
        yield from (column.type for column in state.kept if column.name == name)


def _widest(data_type: DataType, others: Iterator[DataType]) -> DataType:
    """Types that clash are those of dropped columns, or of shards about to be copied again. They give way."""
    for other in others:
        data_type = common_type(data_type, other) or data_type
    return data_type


def _within(names: Sequence[str], columns: Sequence[Column], more: dict[str, Column]) -> bool:
    return set(names) <= {*(column.name for column in columns), *more}
