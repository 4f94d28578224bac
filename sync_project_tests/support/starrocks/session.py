"""One SQL connection: its variables, and which function runs each statement."""

import datetime
import functools
import re
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from . import altering, definitions, privileges, showing, writes
from .cluster import TIME_ZONE
from .errors import StarRocksError, analysis_error, not_modelled
from .faults import Call
from .queries import Result, select
from .tables import next_id
from .tokens import Cursor, tokenize

_VARIABLES = {
    "autocommit": "true",
    "character_set_client": "utf8",
    "character_set_connection": "utf8",
    "character_set_results": "utf8",
    "enable_insert_strict": "true",
    "enable_profile": "false",
    "insert_timeout": "14400",
    "interactive_timeout": "3600",
    "max_allowed_packet": "33554432",
    "net_read_timeout": "60",
    "net_write_timeout": "60",
    "query_mem_limit": "0",
    "query_timeout": "300",
    "sql_mode": "ONLY_FULL_GROUP_BY",
    "time_zone": TIME_ZONE,
    "version_comment": "StarRocks",
    "wait_timeout": "28800",
}


class Session:
    def __init__(self, cluster, faults, user):
        self.cluster, self.faults = cluster, faults
        self.rights = privileges.Rights(cluster, user)
        self.id = next_id()
        self.database = None
        self.variables = dict(_VARIABLES)
        if cluster.version >= "4":
            self.variables["enable_table_name_case_insensitive"] = str(cluster.folds_names).lower()
        self.step = None

    def execute(self, sql):
        tokens = tokenize(sql)
        cursor = Cursor(tokens[:-1] if tokens and tokens[-1].keyword == ";" else tokens)
        with self.faults.step(Call("sql", database=self.database, sql=sql)) as self.step, self.cluster:
            self.step.fail_if_told()
            result = _STATEMENTS[cursor.expect(*_STATEMENTS)](self, cursor)
        if isinstance(result, tuple):
            names, rows = result
            texts = [[None if value is None else str(value) for value in row] for row in rows]
            return Result(names, ["VARCHAR"] * len(names), texts)
        return result or Result()

    def use(self, name):
        with self.cluster:
            if name.lower() != "information_schema" and not self.rights.sees(self.cluster.database(name)):
                raise self.rights.denied("ANY", f"DATABASE {name}")
        self.database = name

    def place(self, parts):
        """The database and the table name that a dotted name stands for."""
        *qualifiers, name = map(self.cluster.stored, parts)
        if qualifiers[:-1] not in ([], ["default_catalog"]):
            raise analysis_error(f"Unknown catalog '{qualifiers[0]}'")
        if not qualifiers and not self.database:
            raise analysis_error("No database selected", 1046)
        return self.cluster.database(qualifiers[-1] if qualifiers else self.database), name

    def table(self, parts):
        database, name = self.place(parts)
        return self.cluster.table(database.name, name)

    def variable(self, name):
        if name.lower() not in self.variables:
            raise analysis_error(f"Unknown system variable '{name}'", 1193)
        return self.variables[name.lower()]

    def now(self, utc=False):
        return self.cluster.now(datetime.UTC if utc else _zone(self.variables["time_zone"]))


def _zone(name):
    try:
        if re.fullmatch(r"[-+]\d\d:\d\d", name):
            return datetime.datetime.strptime(name, "%z").tzinfo
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):
        raise StarRocksError(f"Unknown or incorrect time zone: '{name}'", 1298) from None


def _use(session, cursor):
    name = cursor.name()
    cursor.end()
    session.use(name)


def _set(session, cursor):
    def assignment():
        if cursor.accept("NAMES"):
            cursor.name_or_string()
            if cursor.accept("COLLATE"):
                cursor.name_or_string()
            return {}
        cursor.accept("SESSION", "@@ SESSION .", "@@")
        name = cursor.name().lower()
        numeric = session.variable(name).isdigit()
        cursor.expect("=")
        value = cursor.take("word", "string", "number").value
        if numeric and not value.isdigit():
            raise StarRocksError(f"Incorrect argument type to variable '{name}'", 1232)
        if name == "time_zone":
            _zone(value)
        return {name: value}

    assignments = cursor.separated(assignment)
    cursor.end()
    for each in assignments:
        session.variables |= each


def _query(session, cursor):
    return select(session, cursor.tokens)


def _with(session, cursor):
    writes.until(cursor, "SELECT", "UPDATE", "DELETE")
    common = cursor.tokens[: cursor.position]
    if verb := cursor.accept("UPDATE", "DELETE FROM"):
        return _STATEMENTS[verb](session, cursor, common)
    return _query(session, cursor)


def _begin(*_):
    raise not_modelled("transactions of several statements")


def _end_transaction(_, cursor):
    """Every statement has committed by itself, so ROLLBACK undoes nothing."""
    cursor.end()


_STATEMENTS = {
    "SELECT": _query,
    "(": _query,
    "WITH": _with,
    "INSERT": writes.insert,
    "UPDATE": writes.update,
    "DELETE FROM": writes.delete,
    "CREATE DATABASE": definitions.create_database,
    "DROP DATABASE": definitions.drop_database,
    "CREATE TABLE": definitions.create_table,
    "DROP TABLE": definitions.drop_table,
    "TRUNCATE TABLE": definitions.truncate_table,
    "ALTER TABLE": altering.alter_table,
    "CANCEL ALTER TABLE COLUMN FROM": altering.cancel_alter,
    "CREATE USER": privileges.create_user,
    "DROP USER": privileges.drop_user,
    "CREATE ROLE": privileges.create_role,
    "SET DEFAULT ROLE": privileges.set_default_role,
    "SET ROLE": privileges.set_role,
    "GRANT": privileges.grant,
    "REVOKE": functools.partial(privileges.grant, revoke=True),
    "SHOW GRANTS": privileges.show_grants,
    "SHOW DATABASES": showing.databases,
    "SHOW TABLES": showing.tables,
    "SHOW BACKENDS": showing.backends,
    "SHOW VARIABLES": showing.variables,
    "SHOW CREATE TABLE": showing.create_table,
    "SHOW ALTER TABLE COLUMN": showing.alter_jobs,
    "SHOW COLUMNS FROM": showing.columns,
    "DESCRIBE": showing.columns,
    "DESC": showing.columns,
    "USE": _use,
    "SET": _set,
    "BEGIN": _begin,
    "START TRANSACTION": _begin,
    "COMMIT": _end_transaction,
    "ROLLBACK": _end_transaction,
}
