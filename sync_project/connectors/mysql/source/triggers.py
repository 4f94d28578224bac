"""Tells which tables are known to have no triggers. The server lists them only for a user with TRIGGER."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from sync_project.connectors.mysql.client import RefusedError, Session
from sync_project.connectors.mysql.server import Server
from sync_project.model.errors import SyncError

_PATIENCE_SECONDS = 5
_NAME = "`(?:[^`]|``)*`"
_GRANT = re.compile(rf"(GRANT|REVOKE) ((?:{_NAME}|[^`])+?) ON (\*|{_NAME})\.(\*|{_NAME}) (?:TO|FROM) (\S+)")
_WILDCARDS = {"%": ".*", "_": "."}


@dataclass(frozen=True)
class _Grant:
    """A line of SHOW GRANTS. An empty name stands for all."""

    revokes: bool
    has_trigger: bool
    database: str
    table: str
    grantee: str


def may_see_triggers(server: Server) -> bool:
    """Whether the user has the privilege on anything."""
    try:
        return any(grant.has_trigger for grant in _grants(server))
    except RefusedError:
        return False


def tables_without_triggers(server: Server, database: str) -> frozenset[str]:
    """It asks on a new connection, since SHOW GRANTS also lists global privileges that an older one lacks."""
    try:
        with closing(server.connect(_PATIENCE_SECONDS)) as session:
            grants = list(_grants(session))
            literal = session.rows("SHOW VARIABLES LIKE 'partial_revokes'") == [("partial_revokes", "ON")]
            tables = session.rows(
                "SELECT table_name FROM information_schema.tables WHERE table_schema = %s", [database]
            )
            triggered = session.rows(
                "SELECT event_object_table FROM information_schema.triggers WHERE event_object_schema = %s",
                [database],
            )
    except SyncError:  # The stream must not wait for an answer that only saves a comparison.
        return frozenset()
    if not _covers_database(grants, database, literal):
        granted = {each.table for each in grants if each.has_trigger and each.database == database}
        tables = [row for row in tables if row[0] in granted]
    fold = server.dialect.fold
    return frozenset({fold(name) for (name,) in tables} - {fold(name) for (name,) in triggered})


def _covers_database(grants: list[_Grant], database: str, literal: bool) -> bool:
    """Of a grantee's patterns that match a database, the server uses only one, so all must have the privilege."""
    revoked = any(each.revokes and each.has_trigger and each.database == database for each in grants)
    by_grantee = defaultdict(list)
    for grant in (each for each in grants if not each.revokes and not each.table):
        if not grant.database:
            if grant.has_trigger and not revoked:
                return True
        elif grant.database == database if literal else _matches(grant.database, database):
            by_grantee[grant.grantee].append(grant.has_trigger)
    return any(map(all, by_grantee.values()))


def _matches(pattern: str, database: str) -> bool:
    parts = re.findall(r"\\?.", pattern, re.DOTALL)
    return bool(re.fullmatch("".join(_WILDCARDS.get(p) or re.escape(p[-1]) for p in parts), database))


def _grants(asked: Server | Session) -> Iterator[_Grant]:
    """With no FOR, the server includes what the active roles give."""
    for (line,) in asked.rows("SHOW GRANTS"):
        if found := _GRANT.match(line):
            verb, privileges, database, table, grantee = found.groups()
            has_trigger = not {"TRIGGER", "ALL PRIVILEGES"}.isdisjoint(
                re.sub(_NAME, "", privileges).split(", ")
            )
            yield _Grant(verb == "REVOKE", has_trigger, _unquoted(database), _unquoted(table), grantee)


def _unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`")
