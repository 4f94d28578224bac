"""What the server's catalogs say about a table."""

import json
from dataclasses import asdict, dataclass, field, replace

from sync_project.connectors.postgres.client import Session
from sync_project.connectors.postgres.names import table_sql
from sync_project.connectors.postgres.types import read_type
from sync_project.model.schema import Column, SourceSchema, TableName
from sync_project.model.types import DataType, Kind

_MOST_DIGITS = 76


@dataclass(frozen=True)
class Attribute:
    """`base` is the type that a domain stands on, and otherwise `spelt`."""

    name: str
    number: int
    type_oid: int
    modifier: int
    spelt: str
    base: str

    @property
    def column(self) -> Column:
        return Column(self.name, _data_type(self.base))


@dataclass(frozen=True)
class Definition:
    """`storage` has the file of each table that holds the rows, and `versions` changes with a column.

    `generated` names the columns that the log omits. `labels` has a version for each label of each enum column,
    and `dependencies` one for all else that a column's values depend on. `membership` is the publication's.
    It is stored as JSON under its field names and those of `Attribute`, so those cannot change.
    """

    oid: int
    partitioned: bool
    attributes: tuple[Attribute, ...]
    key: tuple[str, ...]
    storage: dict[str, int] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    generated: tuple[str, ...] = ()
    labels: dict[str, dict[str, str]] = field(default_factory=dict)
    dependencies: dict[str, str] = field(default_factory=dict)
    membership: int = 0

    def dump(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @staticmethod
    def of(schema: SourceSchema) -> "Definition":
        stored = json.loads(schema.native)
        tuples = {name: tuple(stored[name]) for name in ("key", "generated")}
        attributes = tuple(Attribute(**each) for each in stored["attributes"])
        return Definition(**{**stored, **tuples, "attributes": attributes})

    def change_to(self, now: "Definition") -> str:
        """Why rows that were read under this definition are out of date. New columns are no reason."""
        if changed := [each.name for each in self.attributes if each not in now.attributes]:
            return f"column {changed[0]} was dropped, renamed or retyped"
        if now.key != self.key:
            return "its key has changed"
        if now.storage.keys() != self.storage.keys():
            return "a partition was added or removed"
        if now.storage != self.storage and not self.versions.items() <= now.versions.items():
            return "ALTER TABLE has rewritten it"
        for name, labels in self.labels.items():
            if not labels.items() <= now.labels.get(name, {}).items():
                return f"a label of column {name} was renamed"
        for name, version in self.dependencies.items():
            if now.dependencies.get(name) != version:
                return f"the type of column {name} has changed"
        return ""

    def extended_by(self, now: "Definition") -> "Definition":
        """With the labels that were added since, so that a later change to those is seen too."""
        names = {attribute.name for attribute in self.attributes}
        return replace(
            self,
            labels={name: each for name, each in now.labels.items() if name in names},
            dependencies={name: each for name, each in now.dependencies.items() if name in names},
        )


def parts_sql(oid: str) -> str:
    """An array of the table and all its partitions. `pg_partition_tree` would wait for a lock on each."""
    return f"""ARRAY(WITH RECURSIVE tree (oid) AS (
        SELECT {oid} UNION ALL
        SELECT inhrelid FROM tree JOIN pg_inherits link ON inhparent = tree.oid
        WHERE (SELECT relispartition FROM pg_class WHERE oid = inhrelid)
            AND to_jsonb(link) ->> 'inhdetachpending' IS DISTINCT FROM 'true'
    ) SELECT oid FROM tree)"""


def read_definition(session: Session, table: TableName) -> Definition | None:
    found = session.rows(
        """SELECT c.oid::bigint, relkind = 'p' FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
           WHERE nspname = $1 AND relname = $2 AND relkind IN ('r', 'p')""",
        [table.namespace, table.name],
    )
    if not found:
        return None
    oid, partitioned = found[0]
    rows = session.rows(
        """SELECT attname, attnum, atttypid::bigint, atttypmod, format_type(atttypid, atttypmod),
               CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod)
                   ELSE format_type(atttypid, atttypmod) END
           FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
           WHERE attrelid = $1::bigint::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum""",
        [oid],
    )
    attributes = tuple(Attribute(*row) for row in rows)
    names = {attribute.number: attribute.name for attribute in attributes}
    key = session.value(
        "SELECT conkey FROM pg_constraint WHERE conrelid = $1::bigint::oid AND contype = 'p'", [oid]
    )
    return Definition(oid, partitioned, attributes, tuple(names[number] for number in key or ()))


def estimate_rows(session: Session, table: TableName) -> int:
    count = session.value("SELECT reltuples FROM pg_class WHERE oid = to_regclass($1)", [table_sql(table)])
    return max(0, int(count or 0))


def _data_type(spelt: str) -> DataType:
    """Text keeps exact what no other type holds: intervals have months, and a bare numeric any scale."""
    if spelt.endswith("without time zone") and not spelt.startswith("timestamp"):
        return DataType(Kind.DURATION, scale=6)
    found = read_type(spelt.replace("character(", "character varying("))
    if found is None or found.kind in (Kind.DURATION, Kind.BITS):
        return DataType(Kind.TEXT)
    if found.kind is Kind.DECIMAL and not found.scale <= found.length <= _MOST_DIGITS:
        return DataType(Kind.TEXT)
    return found
