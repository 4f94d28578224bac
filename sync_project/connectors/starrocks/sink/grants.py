"""Which privileges the user lacks."""

import re
from contextlib import suppress

from sync_project.connectors.mysql.client import RefusedError, quoted
from sync_project.connectors.starrocks.client import DeniedError, Session

_ON_TABLES = ("SELECT", "INSERT", "DELETE", "ALTER", "DROP")  # TRUNCATE needs DELETE
_ADMIN_ROLES = {"root", "db_admin"}
_GRANT = re.compile(r"(?is)GRANT (.+?) ON (.+?) TO ")


def missing_grants(session: Session, database: str, *, exists: bool) -> list[str]:
    """Returns the statements that an administrator has to run. Stages need grants on the whole database."""
    user = str(session.value("SELECT current_user()"))
    roles = {role.strip(" '`") for role in str(session.value("SELECT current_role()")).split(",")}
    grants = _grants(session, roles - {"", "NONE"})
    if grants is None:
        return []

    def lacks(privilege: str, *objects: str) -> bool:
        return not any(
            on.replace("`", "") in objects
            and {privilege, "ALL", "ALL PRIVILEGES"} & set(re.split(r",\s*", given))
            for given, on in grants
        )

    database = session.cluster.stored(database)
    tables = ("ALL TABLES IN ALL DATABASES", f"ALL TABLES IN DATABASE {database}")
    missing = []
    if lacks("CREATE TABLE", "ALL DATABASES", f"DATABASE {database}"):
        missing.append(f"GRANT CREATE TABLE ON DATABASE {quoted(database)} TO USER {user};")
    if rights := [privilege for privilege in _ON_TABLES if lacks(privilege, *tables)]:
        missing.append(
            f"GRANT {', '.join(rights)} ON ALL TABLES IN DATABASE {quoted(database)} TO USER {user};"
        )
    # Nothing can be granted on a database that is not there.
    if not exists and (missing or lacks("CREATE DATABASE", "ALL CATALOGS", "CATALOG default_catalog")):
        missing.insert(0, f"CREATE DATABASE {quoted(database)};")
    return missing


def _grants(session: Session, active_roles: set[str]) -> list[tuple[str, str]] | None:
    """Privileges and their objects, through roles too. None if the user has them all."""
    texts = [row[-1] for row in session.rows("SHOW GRANTS")]
    waiting, seen = {*active_roles, "public"}, set()
    while waiting:
        if waiting & _ADMIN_ROLES:
            return None
        seen.add(role := waiting.pop())
        with suppress(RefusedError, DeniedError):
            found = [row[-1] for row in session.rows(f"SHOW GRANTS FOR ROLE {quoted(role)}")]
            texts += found
            inherited = (text.rpartition(" TO ")[0] for text in found if not _GRANT.match(text))
            waiting |= {name for text in inherited for name in re.findall(r"'([^']+)'", text)} - seen
    return [(grant[1].upper(), grant[2]) for text in texts if (grant := _GRANT.match(text))]
