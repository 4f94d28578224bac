"""What decides a column's values from outside its rows, and so can change them with no trace in the log.

That is an enum's labels and a composite type's fields, also inside arrays, domains and ranges.
"""

from collections import defaultdict
from dataclasses import replace
from hashlib import sha256

from sync_project.connectors.postgres.client import Session
from sync_project.connectors.postgres.source.definitions import Definition

_FIRST_USER_OID = 16384


def dependencies_sql(tables: str) -> str:
    """A query for the columns of the tables whose oids `tables` selects. `label` is a value of the whole column."""
    return f"""
        WITH RECURSIVE used (name, type, is_whole) AS (
            SELECT attname, atttypid, true FROM pg_attribute
            WHERE attrelid IN ({tables}) AND attnum > 0 AND atttypid >= {_FIRST_USER_OID}
            UNION
            SELECT name, inner_type, is_whole AND typtype = 'd' FROM used JOIN pg_type t ON t.oid = type, LATERAL (
                SELECT refobjid FROM pg_depend
                WHERE classid = 'pg_type'::regclass AND objid = type AND refclassid = classid
                UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
            ) AS inner_types (inner_type)
        )
        SELECT name, CASE WHEN is_whole THEN enumlabel END AS label, concat(e.oid, ':', e.xmin) AS version
        FROM used JOIN pg_enum e ON enumtypid = type
        UNION ALL
        SELECT name, NULL, concat(type, ':', attnum, ':', atttypid)
        FROM used JOIN pg_type t ON t.oid = type JOIN pg_attribute ON attrelid = typrelid AND attnum > 0
    """


def with_dependencies(session: Session, definition: Definition) -> Definition:
    labels: dict[str, dict[str, str]] = defaultdict(dict)
    others: dict[str, str] = defaultdict(str)
    query = f"{dependencies_sql('$1::bigint::oid')} ORDER BY version"
    for name, label, version in session.rows(query, [definition.oid]):
        if label is None:
            others[name] += f"{version} "
        else:
            labels[name][label] = version
    digests = {name: sha256(versions.encode()).hexdigest()[:16] for name, versions in others.items()}
    return replace(definition, labels=dict(labels), dependencies=digests)
