"""Makes tables, and finds out about those that exist."""

import itertools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from sync_project.connectors.postgres.client import RefusedError, Session
from sync_project.connectors.postgres.names import (
    column_sql,
    columns_sql,
    destination_sql,
    fitted,
    fitted_column,
    literal,
    quoted,
    suffixed,
    table_sql,
)
from sync_project.connectors.postgres.types import accepts, type_sql
from sync_project.model.destination import Destination
from sync_project.model.errors import DriftError, not_adoptable
from sync_project.model.schema import TableName, TableSchema
from sync_project.model.types import DataType, Kind

BTREE_BYTES, _START_BYTES = 2600, 128
_TEXT_KINDS = (Kind.VARCHAR, Kind.TEXT)
# From a row of aclexplode, the statement that grants the same on the table $1.
GRANT_SQL = """format('GRANT %s ON %s TO %s %s', privilege_type, $1::text,
    CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
    CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)"""


@dataclass(frozen=True)
class ExistingTable:
    """Columns go by the names that PostgreSQL has. `required` are those that an INSERT must fill."""

    kind: str
    types: dict[str, str]
    not_null: frozenset[str]
    required: frozenset[str]
    with_default: frozenset[str]
    key: tuple[str, ...]
    key_constraint: str | None


def unique_keys(session: Session, table: str) -> list[list[str]]:
    """ON CONFLICT cannot use a deferrable index."""
    query = """SELECT array_agg(attname::text ORDER BY attnum) FROM pg_index
               JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY((indkey::int2[])[:indnkeyatts - 1])
               WHERE indrelid = to_regclass($1) AND indisunique AND indisvalid AND indimmediate
                 AND indpred IS NULL AND indexprs IS NULL GROUP BY indexrelid HAVING bool_and(attnotnull)"""
    return [names for (names,) in session.rows(query, [table])]


def create_sql(
    table: str,
    layout: TableSchema,
    *,
    keyed: bool,
    not_null: Collection[str] = (),
    native: Mapping[str, str] | None = None,
) -> str:
    """`native` spells the types of some columns, and may add more."""
    types = {**{column.name: type_sql(column.type) for column in layout.columns}, **(native or {})}
    required = {*layout.key, *not_null}
    parts = [f"{column_sql(name)} {spelt}{' NOT NULL' * (name in required)}" for name, spelt in types.items()]
    if keyed and layout.key:
        parts.append(key_sql(layout))
    partitioning = (
        f" PARTITION BY LIST ({column_sql(layout.partitioned_by[0])})"
        if keyed and layout.partitioned_by
        else ""
    )
    return f"CREATE TABLE {table} (\n  " + ",\n  ".join(parts) + f"\n){partitioning}"


def key_sql(layout: TableSchema) -> str:
    """A partitioned table's key must have its partition columns, and those may hold NULL."""
    more = [name for name in layout.partitioned_by if name not in layout.key]
    return f"{'UNIQUE' if more else 'PRIMARY KEY'} ({columns_sql([*layout.key, *more])})"


def comments_sql(table: str, layout: TableSchema, old: TableSchema | None = None) -> list[str]:
    """Only what changed is set, so that comments made at the target last."""
    before = {column.name: column.comment for column in old.columns} if old else {}
    statements = [
        f"COMMENT ON COLUMN {table}.{column_sql(column.name)} IS {literal(column.comment)}"
        for column in layout.columns
        if column.comment != before.get(column.name, "")
    ]
    if layout.comment != (old.comment if old else ""):
        statements.append(f"COMMENT ON TABLE {table} IS {literal(layout.comment)}")
    return statements


def folded_sql(name: str, *, collated: bool = True) -> str:
    """Text that MySQL finds equal has the same fold, unless it is not plain ASCII, which folds to ''."""
    column = column_sql(name) + ' COLLATE "C"' * collated
    return f"(CASE WHEN {column} ~ '^[ -~]*$' THEN lower(rtrim({column})) ELSE '' END)"


def lookups_sql(layout: TableSchema) -> list[str]:
    """Returns what follows CREATE INDEX ON a table, so that foreign key actions do not scan it.

    A B-tree refuses a long entry, so it gets only the start of bytes. Long text gets SP-GiST, which has one column.
    """
    indexes = []
    for names in layout.lookups:
        texts = [name for name in names if layout.column(name).type.kind in _TEXT_KINDS]
        long = long_column(layout, names)
        if names != layout.key[: len(names)]:
            parts = (_start_sql(column_sql(n)) if _is_bytes(layout, n) else column_sql(n) for n in names)
            indexes.append(f"USING spgist ({column_sql(long)})" if long else f"({', '.join(parts)})")
        indexes += [f"{'USING spgist ' * bool(long)}({folded_sql(name)})" for name in texts[:1]]
    return indexes


def long_column(layout: TableSchema, names: Collection[str]) -> str | None:
    """The widest text among these columns, if together they may not fit in a B-tree."""
    types = {name: layout.column(name).type for name in names}
    sizes = {
        name: 4 * (each.length or BTREE_BYTES) for name, each in types.items() if each.kind in _TEXT_KINDS
    }
    most = sum(sizes.values()) + (_START_BYTES + 8) * len(names)
    return max(sizes, key=sizes.__getitem__) if sizes and most > BTREE_BYTES else None


def same_start_sql(layout: TableSchema, matched: Mapping[str, str]) -> str:
    """More conditions for rows of `t` that equal these values, which let the lookup index serve."""
    return "".join(
        f" AND {_start_sql(f't.{column_sql(name)}')} = {_start_sql(value)}"
        for name, value in matched.items()
        if _is_bytes(layout, name) and any(name in names for names in layout.lookups)
    )


def _is_bytes(layout: TableSchema, name: str) -> bool:
    return layout.column(name).type.kind is Kind.BINARY


def _start_sql(value: str) -> str:
    return f"substr({value}, 1, {_START_BYTES})"


def index_lookups(session: Session, table: str, layout: TableSchema, known_as: str) -> None:
    """An index's name includes the table's OID, since an earlier table that someone renamed keeps its indexes."""
    for index in lookups_sql(layout):
        seed = f"{session.value('SELECT $1::regclass::oid', [table])} {index[1:-1]}"
        session.execute(
            f"CREATE INDEX IF NOT EXISTS {quoted(suffixed(f'{known_as}_lookup', seed))} ON {table} {index}"
        )


def lookup_btrees(session: Session, table: TableName, columns: Collection[str]) -> list[str]:
    """The B-trees that `index_lookups` has made on any of these columns."""
    rows = session.rows(
        """SELECT DISTINCT indexrelid::regclass::text FROM pg_index
           JOIN pg_class ON pg_class.oid = indexrelid JOIN pg_am ON pg_am.oid = relam
           JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = indexrelid AND refobjid = indrelid
           JOIN pg_attribute ON attrelid = indrelid AND attnum = refobjsubid
           WHERE indrelid = $1::regclass AND amname = 'btree' AND attname = ANY($2::name[])
             AND left(relname, -8) = $3 AND relname ~ '_[0-9a-f]{8}$'""",
        [table_sql(table), [*map(fitted_column, columns)], suffixed(f"{table.name}_lookup", "")[:-8]],
    )
    return [name for (name,) in rows]


def ensure_schema(session: Session, namespace: str) -> None:
    """IF NOT EXISTS alone would need the right to create, even where an owner made it for us."""
    if not session.value("SELECT count(*) FROM pg_namespace WHERE nspname = $1", [fitted(namespace)]):
        session.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(namespace)}")


def inspect(session: Session, table: str) -> ExistingTable | None:
    rows = session.rows(
        """SELECT relkind, attname, format_type(atttypid, atttypmod), attnotnull,
                  attnotnull AND NOT atthasdef AND attidentity = '', array_position(conkey, attnum), conname,
                  atthasdef
           FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
           LEFT JOIN LATERAL (
               SELECT conkey, conname FROM pg_constraint WHERE conrelid = pg_class.oid
               AND (contype = 'p' OR (contype = 'u' AND relkind = 'p')) ORDER BY contype LIMIT 1) AS key ON true
           WHERE pg_class.oid = to_regclass($1) ORDER BY attnum""",
        [table],
    )
    if not rows:
        return None
    return ExistingTable(
        kind=rows[0][0],
        types={row[1]: row[2] for row in rows},
        not_null=frozenset(row[1] for row in rows if row[3]),
        required=frozenset(row[1] for row in rows if row[4]),
        with_default=frozenset(row[1] for row in rows if row[7]),
        key=tuple(name for _, name in sorted((row[5], row[1]) for row in rows if row[5])),
        key_constraint=rows[0][6],
    )


def require(session: Session, table: str, known_as: TableName) -> ExistingTable:
    existing = inspect(session, table)
    if existing is None:
        raise DriftError(f"{known_as} is gone from the target.")
    return existing


def other_columns(session: Session, into: Destination) -> list[str]:
    """Returns the columns that the table has and that we do not write."""
    existing = inspect(session, table_sql(into.table))
    ours = set(map(fitted_column, into.layout.names))
    return [name for name in existing.types if name not in ours] if existing else []


def foreign_columns(
    session: Session,
    table: TableName,
    layout: TableSchema,
    names: Collection[str],
    stored: Callable[[str], str],
) -> set[str]:
    existing = inspect(session, table_sql(table))
    theirs = set(existing.types if existing else ()) - set(map(stored, layout.names))
    return {name for name in names if stored(name) in theirs}


def occupancy(session: Session, tables: Collection[TableName]) -> dict[TableName, bool]:
    """A table that we may not read, or that is locked, counts as having rows."""
    names = {(fitted(table.namespace), fitted(table.name)): table for table in tables}
    rows = session.rows(
        """SELECT nspname, relname, has_table_privilege(pg_class.oid, 'SELECT') AND pg_class.oid NOT IN (
               SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation IS NOT NULL
               AND pid <> pg_backend_pid())
           FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
           WHERE (nspname, relname) IN (SELECT unnest($1::name[]), unnest($2::name[]))""",
        [[name[0] for name in names], [name[1] for name in names]],
    )
    found = {names[namespace, name]: True for namespace, name, _ in rows}
    readable = (names[namespace, name] for namespace, name, may_read in rows if may_read)
    while group := list(itertools.islice(readable, 100)):
        tests = ", ".join(f"EXISTS (SELECT 1 FROM {table_sql(table)})" for table in group)
        try:
            with session.transaction():
                found.update(zip(group, session.rows(f"SELECT {tests}")[0], strict=True))
        except RefusedError:
            continue
    return found


def partition_columns(session: Session, table: str) -> tuple[str, ...]:
    rows = session.rows(
        """SELECT attname FROM pg_partitioned_table JOIN pg_attribute ON attrelid = partrelid
           AND attnum = ANY(partattrs::smallint[]) WHERE partrelid = to_regclass($1)""",
        [table],
    )
    return tuple(name for (name,) in rows)


def check_adoptable(
    session: Session, table: TableName, layout: TableSchema, takes: Callable[[str, DataType], bool] = accepts
) -> None:
    existing = inspect(session, table_sql(table))
    if existing is None:
        return
    wanted = {fitted_column(column.name): column.type for column in layout.columns}
    key = {fitted_column(name) for name in layout.key}
    faults = [
        f"column {name} is {existing.types[name]} and needs to hold {type_sql(data_type)}"
        for name, data_type in wanted.items()
        if name in existing.types and not takes(existing.types[name], data_type)
    ]
    faults += [f"column {name} is NOT NULL and gets no value" for name in existing.required - set(wanted)]
    if layout.partitioned_by and existing.kind != "p":
        faults.append("it is not partitioned")
    if (
        existing.key
        and set(existing.key) != key
        and not (existing.kind == "p" and key and key <= set(existing.key))
    ):
        faults.append(f"its key is ({', '.join(existing.key)}), not ({', '.join(layout.key)})")
    if existing.kind not in ("r", "p"):
        faults = ["it is not a table"]
    if faults:
        raise not_adoptable(table, faults)


def apply_default_grants(session: Session, table: TableName) -> None:
    """A table that moves into a schema gets none of that schema's default privileges."""
    grants = session.rows(
        f"""SELECT {GRANT_SQL}
           FROM pg_default_acl JOIN pg_namespace ON pg_namespace.oid = defaclnamespace, aclexplode(defaclacl)
           WHERE defaclobjtype = 'r' AND nspname = $2 AND pg_get_userbyid(defaclrole) = current_user""",
        [table_sql(table), fitted(table.namespace)],
    )
    for (statement,) in grants:
        session.execute(statement)


def index_stage(session: Session, stage: Destination) -> None:
    """Adds the stage's key and lookup indexes, unless it has them."""
    table = destination_sql(stage)
    existing = inspect(session, table)
    if stage.layout.key and not (existing and existing.key):
        session.execute(f"ALTER TABLE {table} ADD PRIMARY KEY ({columns_sql(stage.layout.key)})")
    if not stage.scope and not stage.layout.partitioned_by:  # Other stages are merged, not renamed.
        index_lookups(session, table, stage.layout, stage.table.name)
