"""PostgreSQL refuses to update or delete rows of a table that is in a publication and has no replica identity."""

from sync_project.connectors.postgres.client import Session

_UNIDENTIFIED = """
SELECT c.oid::regclass::text FROM pg_class c
WHERE c.oid IN (SELECT $1::regclass UNION SELECT relid FROM pg_partition_tree($1::regclass))
  AND relkind = 'r' AND relreplident = 'd'
  AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
  AND ($2 OR EXISTS (
      SELECT FROM pg_publication p, pg_get_publication_tables(pubname::text) AS published
      WHERE (pubupdate OR pubdelete) AND published.relid IN (c.oid, $1::regclass)))
"""


def identity_sql(table: str) -> str:
    return f"ALTER TABLE {table} REPLICA IDENTITY FULL"


def identify_rows(session: Session, table: str, *, is_new: bool = False) -> None:
    """Lets whole rows stand for the key that the table, or a partition of it, lacks.

    That locks out readers, so a table that others may be using gets it only once it is in a publication.
    """
    session.execute_all(identity_sql(name) for (name,) in session.rows(_UNIDENTIFIED, [table, is_new]))
