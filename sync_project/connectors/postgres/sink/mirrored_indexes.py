"""The indexes that mirror a source's. They are told by their names, and compared by their columns."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sync_project.connectors.postgres import tables
from sync_project.connectors.postgres.client import Session
from sync_project.connectors.postgres.names import fitted_column, quoted, suffixed, table_sql
from sync_project.connectors.postgres.types import read_type
from sync_project.model.schema import TableName
from sync_project.model.types import Kind

_PREFIX = "_sync_index_"
_UNBOUNDED = (Kind.TEXT, Kind.JSON, Kind.BINARY)
_FIXED_BYTES = 64
# Keeps a column's type from changing between the choice of an index's form and its creation.
_LOCK = "SELECT pg_advisory_{}(hashtext('sync-project indexes'), hashtext($1))"
_INDEXES = """
    SELECT indexrelid::regclass::text, starts_with(relname, $2), indisvalid, amname, ARRAY(
        SELECT attname::text FROM unnest(indkey::smallint[]) WITH ORDINALITY AS part (number, place)
        JOIN pg_attribute ON attrelid = indrelid AND attnum = number ORDER BY place)
    FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid JOIN pg_am ON pg_am.oid = relam
    WHERE indrelid = to_regclass($1) AND indexprs IS NULL AND indpred IS NULL
"""


class _Form(NamedTuple):
    method: str
    columns: tuple[str, ...]


class _Existing(NamedTuple):
    name: str
    is_ours: bool
    is_valid: bool
    form: _Form


def mirror(session: Session, table: TableName, wanted: Collection[tuple[str, ...]], *, prune: bool) -> None:
    name = table_sql(table)
    session.execute(_LOCK.format("lock"), [name])
    try:
        if found := tables.inspect(session, name):
            forms = [_form(found.types, [*map(fitted_column, names)]) for names in wanted]
            # PostgreSQL cannot index a partitioned table while it is written.
            manner = "CONCURRENTLY" * (found.kind != "p")
            _reconcile(session, table, [*dict.fromkeys(filter(None, forms))], manner, prune=prune)
    finally:
        session.execute(_LOCK.format("unlock"), [name])


def drop_before_retyping(session: Session, table: TableName, columns: Collection[str]) -> None:
    """In the transaction that retypes these columns, whose new values an index might refuse."""
    if names := set(map(fitted_column, columns)):
        session.execute(_LOCK.format("xact_lock"), [table_sql(table)])
        for index in _existing(session, table):
            if index.is_ours and names.intersection(index.form.columns):
                session.execute(f"DROP INDEX {index.name}")


def _reconcile(session: Session, table: TableName, forms: list[_Form], manner: str, *, prune: bool) -> None:
    """A build that broke off has left an invalid index. An index goes only once its successor is there."""
    existing = _existing(session, table)
    for index in existing:
        if index.is_ours and not index.is_valid:
            session.execute(f"DROP INDEX {manner} {index.name}")
    valid = [index for index in existing if index.is_valid]
    for form in forms:
        if all(index.form != form for index in valid):
            name = quoted(suffixed(_PREFIX + table.name, secrets.token_hex()))
            columns = ", ".join(map(quoted, form.columns))
            session.execute(
                f"CREATE INDEX {manner} {name} ON {table_sql(table)} USING {form.method} ({columns})"
            )
    for index in valid:
        if prune and index.is_ours and index.form not in forms:
            session.execute(f"DROP INDEX {manner} {index.name}")


def _existing(session: Session, table: TableName) -> list[_Existing]:
    return [
        _Existing(name, is_ours, is_valid, _Form(method, tuple(columns)))
        for name, is_ours, is_valid, method, columns in session.rows(_INDEXES, [table_sql(table), _PREFIX])
    ]


def _form(types: Mapping[str, str], columns: Sequence[str]) -> _Form | None:
    """A B-tree refuses a long entry, so it gets the leading columns that always fit.

    If not even the first does, that gets a kind of index that takes any length.
    """
    if not types.keys() >= set(columns):
        return None
    fitting, room = [], tables.BTREE_BYTES
    for name in columns:
        data_type = read_type(types[name])
        if data_type is None or data_type.kind in _UNBOUNDED:
            break
        room -= 4 * data_type.length + 8 if data_type.kind is Kind.VARCHAR else _FIXED_BYTES
        if room < 0:
            break
        fitting.append(name)
    if fitting:
        return _Form("btree", tuple(fitting))
    first = read_type(types[columns[0]])
    return _Form("spgist" if first and first.kind in (Kind.VARCHAR, Kind.TEXT) else "hash", (columns[0],))
