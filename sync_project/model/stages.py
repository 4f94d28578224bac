"""The names of our own tables in a target, and of the columns that only they have."""

import hashlib
import secrets

from sync_project.model.schema import TableName, TableSchema

CARRIED = "_sync_source_"  # in front of a source column that an INSERT keeps beside its results
DIGEST = CARRIED  # no source column has an empty name
_INSERTED_BY = " <- "


def new_stage(task: str) -> str:
    """The name is also the id of the snapshot that fills the stage."""
    return f"stage_{task}_{secrets.token_hex(4)}"


def keys_of(snapshot_id: str) -> str:
    """The table in which an INSERT notes the keys that it has written."""
    return f"{snapshot_id}_keys"


def claims_of(task: str, published: str, into: TableSchema) -> str:
    """The table of the keys that an INSERT may have written in trying to replace its `published` snapshot."""
    key = [(name, str(into.column(name).type)) for name in into.key]
    return f"{published or f'stage_{task}'}_claims_{hashlib.sha256(repr(key).encode()).hexdigest()[:8]}"


def task_of_stage(name: str) -> str | None:
    prefix, *rest = name.split("_")
    return rest[0] if prefix == "stage" and rest else None


def insert_home(table: TableName, task: str) -> TableName:
    """INSERTs share their table, so each keeps its state under a name of its own."""
    return TableName(table.namespace, f"{table.name}{_INSERTED_BY}{task}")


def written_table(home: TableName) -> TableName:
    """The table that has the rows of the state with this name."""
    return TableName(home.namespace, home.name.partition(_INSERTED_BY)[0])
