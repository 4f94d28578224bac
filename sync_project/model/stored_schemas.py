"""Names and schemas as they are stored in JSON. The keys are part of the stored format."""

from collections.abc import Iterable, Sequence
from typing import Any

from sync_project.model.schema import Column, ColumnView, FormerName, SourceSchema, TableName, TableSchema
from sync_project.model.types import DataType, Kind

Json = dict[str, Any]


def name_json(name: TableName) -> Json:
    return {"namespace": name.namespace, "name": name.name}


def read_name(stored: Json) -> TableName:
    return TableName(stored["namespace"], stored["name"])


def column_json(column: Column) -> Json:
    data_type = {"kind": column.type.kind.value, "length": column.type.length, "scale": column.type.scale}
    stored = {
        "name": column.name,
        "type": data_type,
        "comment": column.comment,
        "flag_like": column.flag_like,
    }
    return stored | {"salt_id": column.salt_id} if column.salt_id else stored


def read_column(stored: Json) -> Column:
    spelt = stored["type"]
    data_type = DataType(Kind(spelt["kind"]), spelt["length"], spelt["scale"])
    return Column(
        stored["name"], data_type, stored["comment"], stored["flag_like"], stored.get("salt_id", "")
    )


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


def source_schema_json(schema: SourceSchema) -> Json:
    stored, view = {"table": schema_json(schema.table), "native": schema.native}, schema.view
    if view != ColumnView():
        stored["view"] = {
            "excluded": view.excluded,
            "hashed": [*map(column_json, view.hashed)],
            "lower_case": view.lower_case,
            "former_names": [[each.column, name_json(each.table), each.name] for each in view.former_names],
            "patterns": view.patterns,
            "since": view.since,
        }
    return stored


def read_source_schema(stored: Json) -> SourceSchema:
    view = _read_view(stored["view"]) if "view" in stored else ColumnView()
    return SourceSchema(read_schema(stored["table"]), stored["native"], view)


def _read_view(stored: Json) -> ColumnView:
    return ColumnView(
        tuple(stored["excluded"]),
        tuple(map(read_column, stored["hashed"])),
        stored["lower_case"],
        tuple(FormerName(column, read_name(table), name) for column, table, name in stored["former_names"]),
        tuple(stored["patterns"]),
        stored["since"],
    )


def read_pairs(stored: Iterable[Sequence[str]]) -> tuple[tuple[str, str], ...]:
    return tuple((first, second) for first, second in stored)
