"""What a column holds, where that is not simply the source's value."""

from sync_project.model.schema import DELETED_AT, VALID_FROM, VALID_TO, VERSION, Column, TableSchema

_ADDED = {
    VERSION: "The number of this version of the source row. It rises for each key, with gaps.",
    VALID_FROM: "When this version began.",
    VALID_TO: "When the next version began or the row was deleted. NULL while this version is current.",
    DELETED_AT: "When the source row was deleted. NULL while it is there.",
}
_HISTORY = "A row is one version of a source row, so row counts include old versions."


def column_note(column: Column, schema: TableSchema) -> str:
    if column.salt_id:
        return "A salted SHA-256 hash of its source column."
    return _ADDED.get(column.name, "") if column.name in schema.volatile else ""


def table_note(schema: TableSchema) -> str:
    return _HISTORY if schema.is_history else ""
