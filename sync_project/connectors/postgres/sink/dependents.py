"""PostgreSQL will not change a column that other objects use, so they are made anew around the change."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from sync_project.connectors.postgres.client import RefusedError, Session
from sync_project.connectors.postgres.names import fitted_column, literal, table_sql
from sync_project.connectors.postgres.sink.views import dependent_views, revoke_defaults, view_sql
from sync_project.model.errors import TableError
from sync_project.model.schema import TableName

_NUMBERS = """SELECT attnum FROM pg_attribute WHERE attrelid = $1::regclass AND attname = ANY($2::name[])"""
_FIRING = "CASE {} WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' WHEN 'A' THEN 'ENABLE ALWAYS' END"
# Each query below gives the fields of a `_Dependent`.
# `used` has what depends on the columns $2 of the table $1, or on one of the views $3.
_USED = """
WITH used AS (
    SELECT DISTINCT classid, objid FROM pg_depend WHERE refclassid = 'pg_class'::regclass
    AND (refobjid = $1::regclass AND refobjsubid = ANY($2::integer[]) OR refobjid = ANY($3::oid[])))
"""
# A function only loses its body meanwhile, so it keeps its grants and whatever uses it.
_IN_THE_WAY = f"""{_USED}
SELECT 'POLICY', format('%I ON %s', polname, polrelid::regclass), NULL, obj_description(oid, 'pg_policy'), ARRAY[
    format('CREATE POLICY %I ON %s AS %s FOR %s TO %s %s %s', polname, polrelid::regclass,
        CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
        CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE'
                    ELSE 'ALL' END,
        (SELECT string_agg(CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END, ', ')
         FROM unnest(polroles) AS role),
        'USING (' || pg_get_expr(polqual, polrelid) || ')',
        'WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')]
FROM pg_policy JOIN used ON (classid, objid) = (tableoid, oid)
UNION ALL
SELECT 'TRIGGER', format('%I ON %s', tgname, tgrelid::regclass), NULL, obj_description(oid, 'pg_trigger'), ARRAY[
    pg_get_triggerdef(oid),
    'ALTER TABLE ' || tgrelid::regclass || ' ' || {_FIRING.format("tgenabled")} || ' TRIGGER ' || quote_ident(tgname)]
FROM pg_trigger JOIN used ON (classid, objid) = (tableoid, oid) WHERE NOT tgisinternal AND tgrelid <> ALL($3)
UNION ALL
SELECT 'RULE', format('%I ON %s', rulename, ev_class::regclass), NULL, obj_description(oid, 'pg_rewrite'), ARRAY[
    pg_get_ruledef(oid),
    'ALTER TABLE ' || ev_class::regclass || ' ' || {_FIRING.format("ev_enabled")} || ' RULE ' || quote_ident(rulename)]
FROM pg_rewrite JOIN used ON (classid, objid) = (tableoid, oid) WHERE rulename <> '_RETURN' AND ev_class <> ALL($3)
UNION ALL
SELECT 'FUNCTION', oid::regprocedure::text, 'SET LOCAL check_function_bodies = off; '
    || regexp_replace(pg_get_functiondef(oid), '\n(BEGIN ATOMIC|RETURN ).*', ' AS $$$$'), NULL,
    ARRAY[pg_get_functiondef(oid)]
FROM pg_proc JOIN used ON (classid, objid) = (tableoid, oid)
"""
# These follow a new type by themselves, but go with a column or a table that is dropped. Foreign keys come last.
_INDEX_USES = """
    CASE WHEN indisclustered THEN format('ALTER TABLE %s CLUSTER ON %I', indrelid::regclass, relname) END,
    CASE WHEN indisreplident THEN
        format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', indrelid::regclass, relname) END
"""
_ATTACHED = f"""{_USED}
SELECT 'INDEX', indexrelid::regclass::text, NULL, obj_description(indexrelid, 'pg_class'),
    ARRAY[replace(pg_get_indexdef(indexrelid), ' ON ONLY ', ' ON '), {_INDEX_USES}]
FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN used ON (classid, objid) = (i.tableoid, i.oid)
WHERE indrelid = $1::regclass
  AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid AND contype IN ('p', 'u', 'x'))
UNION ALL
SELECT 'STATISTICS', format('%s.%I', stxnamespace::regnamespace, stxname), NULL,
    obj_description(oid, 'pg_statistic_ext'), ARRAY[pg_get_statisticsobjdef(oid)]
FROM pg_statistic_ext JOIN used ON (classid, objid) = (tableoid, oid) WHERE stxrelid = $1::regclass
UNION ALL (
SELECT 'CONSTRAINT', format('%I ON %s', conname, conrelid::regclass),
    format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname), obj_description(c.oid, 'pg_constraint'),
    ARRAY[format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(c.oid)),
          {_INDEX_USES}]
FROM pg_constraint c JOIN used ON (classid, objid) = (c.tableoid, c.oid)
LEFT JOIN (pg_index JOIN pg_class i ON i.oid = indexrelid) ON indexrelid = conindid AND contype <> 'f'
WHERE contype IN ('c', 'f', 'p', 'u', 'x') AND conparentid = 0 ORDER BY contype = 'f')
"""
# Before version 15 a generated column has the dependency itself, and not its expression.
_GENERATED = """
SELECT attnum, 'COLUMN', format('%s.%I', attrelid::regclass, attname),
    format('ALTER TABLE %s DROP %I', attrelid::regclass, attname), col_description(attrelid, attnum),
    format('ALTER TABLE %s ADD %I %s %s GENERATED ALWAYS AS (%s) %s %s', attrelid::regclass, attname,
        format_type(atttypid, atttypmod), 'COLLATE ' || nullif(attcollation, 0)::regcollation,
        pg_get_expr(adbin, adrelid), CASE attgenerated WHEN 's' THEN 'STORED' END,
        CASE WHEN attnotnull THEN 'NOT NULL' END)
    || ARRAY(SELECT format('GRANT %s (%I) ON %s TO %s %s', privilege_type, attname, attrelid::regclass,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
        CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END) FROM aclexplode(attacl))
FROM pg_attribute JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
WHERE attrelid = $1::regclass AND attgenerated <> '' AND attnum <> ALL($2::integer[]) AND EXISTS (
    SELECT FROM pg_depend WHERE refobjid = attrelid AND refobjsubid = ANY($2)
    AND ((classid, objid) = (d.tableoid, d.oid) OR (objid, objsubid) = (attrelid, attnum)))
ORDER BY attnum
"""


@dataclass(frozen=True)
class _Dependent:
    kind: str
    name: str
    removal: str | None
    comment: str | None
    creation: Sequence[str | None]

    def drop(self, session: Session) -> None:
        session.execute(self.removal or f"DROP {self.kind} {self.name}")

    def restore(self, session: Session) -> None:
        first, *rest = filter(None, self.creation)
        session.execute(first)
        if self.kind.endswith("VIEW"):
            revoke_defaults(session, self.name)
        session.execute_all(rest)
        if self.comment:
            session.execute(f"COMMENT ON {self.kind} {self.name} IS {literal(self.comment)}")


def generated_count(session: Session, table: TableName) -> int:
    query = "SELECT count(*) FROM pg_attribute WHERE attrelid = $1::regclass AND attgenerated <> ''"
    return int(session.value(query, [table_sql(table)]))


@contextmanager
def dependents_set_aside(session: Session, table: TableName, columns: Collection[str]) -> Iterator[None]:
    """Around a change to these columns: the views, policies, triggers, rules, functions and generated columns."""
    found: list[_Dependent] = []
    if columns:
        name = table_sql(table)
        numbers = [number for (number,) in session.rows(_NUMBERS, [name, [*map(fitted_column, columns)]])]
        generated = {number: _Dependent(*row) for number, *row in session.rows(_GENERATED, [name, numbers])}
        found = [*generated.values(), *_find(session, table, [*numbers, *generated], list(generated))]
    with _set_aside(session, table, found):
        yield


@contextmanager
def everything_set_aside(session: Session, table: TableName) -> Iterator[None]:
    """Around the replacement of the table by another of its name. Indexes and constraints are included."""
    count = session.value("SELECT relnatts FROM pg_class WHERE oid = $1::regclass", [table_sql(table)])
    numbers = list(range(-6, count + 1))  # System columns have negative numbers, and the table itself has 0.
    with _set_aside(session, table, _find(session, table, numbers, numbers)):
        yield


def _find(session: Session, table: TableName, changing: list[int], going: list[int]) -> list[_Dependent]:
    """In the order in which they can be made."""
    name, views = table_sql(table), dependent_views(session, table, changing)
    return [
        *(_Dependent(*row) for row in session.rows(_ATTACHED, [name, going, []])),
        *(_Dependent(view[2], view[1], None, None, view_sql(session, view)) for view in views),
        *(
            _Dependent(*row)
            for row in session.rows(_IN_THE_WAY, [name, changing, [view[0] for view in views]])
        ),
    ]


@contextmanager
def _set_aside(session: Session, table: TableName, dependents: Sequence[_Dependent]) -> Iterator[None]:
    for dependent in reversed(dependents):
        with _naming(dependent, table):
            dependent.drop(session)
    yield
    for dependent in dependents:
        with _naming(dependent, table):
            dependent.restore(session)


@contextmanager
def _naming(dependent: _Dependent, table: TableName) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        kind = dependent.kind.split()[-1].lower()
        raise TableError(
            f"{kind.capitalize()} {dependent.name} stands in the way of a change to {table}: {error.detail}",
            f"Change or drop the {kind}, or let the sync's user own it.",
        ) from error
