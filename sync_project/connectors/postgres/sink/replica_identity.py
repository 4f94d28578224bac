"""PostgreSQL refuses to update or delete rows of a table that is in a publication and has no replica identity."""

from sync_project.connectors.postgres.client import Session

_UNIDENTIFIED = """
SELECT c.oid::regclass::text FROM pg_class c, unnest($1::text[]::regclass[]) AS root
WHERE c.oid IN (SELECT root UNION SELECT relid FROM pg_partition_tree(root))
  AND relkind = 'r' AND relreplident = 'd'
  AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
  AND ($2 OR EXISTS (
      SELECT FROM pg_publication p, pg_get_publication_tables(pubname::text) AS published
      WHERE (pubupdate OR pubdelete) AND published.relid IN (c.oid, root)))
"""


def identity_sql(table: str) -> str:
    return f"ALTER TABLE {table} REPLICA IDENTITY FULL"


def identify_rows(session: Session, *tables: str, is_new: bool = False) -> None:
    """Lets whole rows stand for the key that a table, or a partition of it, lacks.

    That locks out readers, so a table that others may be using gets it only once it is in a publication.
    """
    session.execute_all(identity_sql(name) for (name,) in session.rows(_UNIDENTIFIED, [list(tables), is_new]))
