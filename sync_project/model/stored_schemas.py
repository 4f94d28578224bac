"""Names and schemas as they are stored in JSON. The keys are part of the stored format."""

from collections.abc import Iterable, Sequence
from typing import Any

from sync_project.model.schema import Column, TableName, TableSchema
from sync_project.model.types import DataType, Kind

Json = dict[str, Any]


def name_json(name: TableName) -> Json:
    return {"namespace": name.namespace, "name": name.name}


def read_name(stored: Json) -> TableName:
    return TableName(stored["namespace"], stored["name"])


def column_json(column: Column) -> Json:
    data_type = {"kind": column.type.kind.value, "length": column.type.length, "scale": column.type.scale}
    return {"name": column.name, "type": data_type, "comment": column.comment, "flag_like": column.flag_like}


def read_column(stored: Json) -> Column:
    spelt = stored["type"]
    data_type = DataType(Kind(spelt["kind"]), spelt["length"], spelt["scale"])
    return Column(stored["name"], data_type, stored["comment"], stored["flag_like"])


def schema_json(schema: TableSchema) -> Json:
    return {
        "columns": [*map(column_json, schema.columns)],
        "key": schema.key,
        "comment": schema.comment,
        "lookups": schema.lookups,
        "volatile": schema.volatile,
        "partitioned_by": schema.partitioned_by,
        "aliases": schema.aliases,
    }


def read_schema(stored: Json) -> TableSchema:
    return TableSchema(
        tuple(map(read_column, stored["columns"])),
        tuple(stored["key"]),
        stored["comment"],
        tuple(map(tuple, stored["lookups"])),
        tuple(stored["volatile"]),
        tuple(stored["partitioned_by"]),
        read_pairs(stored.get("aliases", ())),
    )


def read_pairs(stored: Iterable[Sequence[str]]) -> tuple[tuple[str, str], ...]:
    return tuple((first, second) for first, second in stored)
