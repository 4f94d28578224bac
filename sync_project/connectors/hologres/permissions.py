"""The simple permission models. Under them rights come with groups of users, and not by GRANT."""

from collections.abc import Sequence

from sync_project.connectors.hologres.client import HologresSession
from sync_project.connectors.postgres.names import fitted, literal

_PER_SCHEMA, _PER_DATABASE = "hg_enable_slpm", "hg_experimental_enable_spm"


def has_groups(session: HologresSession) -> bool:
    return session.is_on(_PER_SCHEMA) or session.is_on(_PER_DATABASE)


def joining_sql(session: HologresSession, user: str, schemas: Sequence[str]) -> list[str]:
    """What lets the user create tables in these schemas. Only an admin may create a schema."""
    database, schemas = session.address.database, [*map(fitted, schemas)]
    query = "SELECT count(*) FROM pg_namespace WHERE nspname = ANY($1::name[])"
    all_exist = session.value(query, [schemas]) == len(schemas)
    if session.is_on(_PER_SCHEMA):
        groups = [f"{schema}.developer" for schema in schemas] if all_exist else ["admin"]
        return [f"CALL slpm_grant({literal(f'{database}.{group}')}, {literal(user)});" for group in groups]
    group = f"{database}_{'developer' if all_exist else 'admin'}"
    return [f"CALL spm_grant({literal(group)}, {literal(user)});"]
