"""Creating, dropping and truncating databases and tables."""

import re
from dataclasses import replace

from .cluster import Database
from .column_types import INTEGER_BYTES, KEY_BYTES, parse_type
from .errors import StarRocksError, analysis_error, not_modelled
from .tables import NOW, Column, Table, next_id

_FLAG = "true|false"
_PROPERTIES = {
    "bloom_filter_columns": ".*",
    "colocate_with": ".*",
    "compression": "lz4|lz4_frame|zstd|zlib|snappy",
    "enable_persistent_index": _FLAG,
    "fast_schema_evolution": _FLAG,
    "in_memory": _FLAG,
    "partition_live_number": r"-?\d+",
    "persistent_index_type": "local",
    "replicated_storage": _FLAG,
    "replication_num": r"[1-9]\d*",
    "storage_format": "default|v2",
    "storage_medium": "ssd|hdd",
    "write_quorum": "majority|one|all",
}


def create_database(session, cursor):
    lenient = cursor.accept("IF NOT EXISTS")
    name = session.cluster.stored(cursor.name())
    cursor.end()
    if not re.fullmatch(r"([a-zA-Z]|_[a-zA-Z0-9])[-\w~!@#$%^&<>=+]*", name, re.ASCII) or len(name) > 256:
        raise analysis_error(f"Incorrect database name '{name}'", 1102)
    session.rights.need("CREATE DATABASE", "CATALOG")
    if name not in session.cluster.databases and name.lower() != "information_schema":
        session.cluster.databases[name] = Database(name)
    elif not lenient:
        raise StarRocksError(f"Can't create database '{name}'; database exists", 1007)


def drop_database(session, cursor):
    lenient = cursor.accept("IF EXISTS")
    name = cursor.name()
    force = cursor.accept("FORCE")
    cursor.end()
    if database := session.cluster.databases.get(name):
        session.rights.need("DROP", "DATABASE", database)
        _check_published(session, database.tables.values(), force)
        del session.cluster.databases[name]
        _forget_grants(session, database)
    elif not lenient:
        raise StarRocksError(f"Can't drop database '{name}'; database doesn't exist", 1008)


def drop_table(session, cursor):
    lenient = cursor.accept("IF EXISTS")
    database, name = session.place(cursor.dotted_name())
    force = cursor.accept("FORCE")
    cursor.end()
    if table := database.tables.get(name):
        session.rights.need_on_table("DROP", table)
        _check_published(session, [table], force)
        del database.tables[name]
        _forget_grants(session, table)
    elif not lenient:
        raise analysis_error(f"Unknown table '{name}'", 5502)


def _check_published(session, tables, force):
    if not force and any(
        each.table in tables and each.state == "COMMITTED" for each in session.cluster.unfinished
    ):
        raise StarRocksError(
            "There are still some transactions in the COMMITTED state waiting to be completed. "
            "To drop it anyway, use FORCE."
        )


def _forget_grants(session, dropped):
    accounts = session.cluster.accounts
    for grantee in (*accounts.users.values(), *accounts.roles.values()):
        grantee.grants = {scope: held for scope, held in grantee.grants.items() if dropped not in scope}


def truncate_table(session, cursor):
    table = session.table(cursor.dotted_name())
    cursor.end()
    session.rights.need_on_table("DELETE", table)
    check_not_altering(session, table)
    table.rows, table.arrow = {}, None
    table.truncations += 1


def check_not_altering(session, table):
    if any(job.table is table and job.running for job in session.cluster.database(table.database).jobs):
        raise StarRocksError(
            f"A schema change operation is in progress on the table {table.name}. "
            "Please wait until the current operation completes."
        )


def create_table(session, cursor):
    lenient = cursor.accept("IF NOT EXISTS")
    database, name = session.place(cursor.dotted_name())
    check_table_name(name)
    if cursor.accept("LIKE"):
        model = session.table(cursor.dotted_name())
        session.rights.need_on_table("SELECT", model)
        table = replace(model, database=database.name, name=name, id=next_id(), former_names=frozenset())
        table.rows, table.arrow, table.versions = {}, None, 0
    else:
        table = _parse_table(cursor, database.name, name)
    cursor.end()
    session.rights.need("CREATE TABLE", "DATABASE", database)
    if name in database.tables:
        if lenient:
            return
        raise analysis_error(f"Table '{name}' already exists", 1050)
    table.properties = {"replication_num": "3"} | table.properties
    check_properties(session.cluster, table, table.properties)
    table.created = f"{session.cluster.now():%Y-%m-%d %H:%M:%S}"
    database.tables[name] = table


def check_table_name(name):
    if not re.fullmatch(r"[^\0]{1,1024}", name):
        raise analysis_error(f"Incorrect table name '{name}'", 1103)


def check_column_name(name):
    if not re.fullmatch(r"[^\0=<>!*]{1,1024}", name) or name.startswith("__starrocks_shadow_"):
        raise analysis_error(f"Incorrect column name '{name}'", 1166)
    if name.lower() in ("__op", "__row"):
        raise analysis_error(f"Column name [{name}] is a system reserved name")


def check_properties(cluster, table, properties):
    for key, value in properties.items():
        if key not in _PROPERTIES:
            raise StarRocksError(f"Unknown properties: {{{key}={value}}}")
        if not re.fullmatch(_PROPERTIES[key], value, re.IGNORECASE):
            raise StarRocksError(f"Invalid {key}: {value}")
    if int(properties.get("replication_num", 1)) > cluster.backends:
        alive = ",".join(str(10001 + index) for index in range(cluster.backends))
        raise StarRocksError(
            "Table replication num should be less than or equal to the number of available BE nodes. "
            "You can change this default by setting the replication_num table properties. "
            f"Current alive backend is [{alive}]. table={table.name}, default_replication_num=3"
        )


def parse_column(cursor):
    name = cursor.name()
    check_column_name(name)
    column_type = parse_type(cursor)
    nullable = {"NOT NULL": False, "NULL": True, None: None}[cursor.accept("NOT NULL", "NULL")]
    default = None
    if cursor.accept("DEFAULT NULL"):
        if nullable is False:
            raise analysis_error(f"Invalid default value for '{name}'")
    elif cursor.accept("DEFAULT CURRENT_TIMESTAMP"):
        default = NOW
        if column_type.name != "DATETIME":
            raise analysis_error(f"Default function now() for type {column_type} is not supported")
    elif cursor.accept("DEFAULT"):
        default = cursor.string()
        if column_type.name in ("JSON", "VARBINARY") or column_type.or_null(default) is None:
            raise analysis_error(f"Invalid default value for '{name}'")
    return Column(name, column_type, nullable, default, cursor.string() if cursor.accept("COMMENT") else "")


def check_distinct(columns):
    seen = set()
    for column in columns:
        if column.name.lower() in seen:
            raise analysis_error(f"Duplicate column name '{column.name}'", 1060)
        seen.add(column.name.lower())


def _parse_table(cursor, database, name):
    table = Table(database, name, cursor.bracketed(lambda: parse_column(cursor)))
    check_distinct(table.columns)

    def column_ids():
        return tuple(table.column(each).id for each in cursor.bracketed(cursor.name))

    if cursor.accept("ENGINE"):
        cursor.expect("= OLAP")
    table.key = (table.columns[0].id,)
    if model := cursor.accept("PRIMARY KEY", "DUPLICATE KEY", "UNIQUE KEY"):
        table.model, table.key = model.split()[0], column_ids()
    if cursor.accept("COMMENT"):
        table.comment = cursor.string()
    if cursor.accept("PARTITION BY"):
        start = cursor.position
        _parse_partitions(cursor, table)
        table.partition_clause = " ".join(token.text for token in cursor.tokens[start : cursor.position])
    if cursor.accept("DISTRIBUTED BY"):
        if cursor.expect("HASH", "RANDOM") == "HASH":
            table.hash_key = column_ids()
        if cursor.accept("BUCKETS"):
            table.buckets = cursor.integer()
            if not table.buckets:
                raise analysis_error("Number of hash distribution is zero")
    if cursor.accept("ORDER BY"):
        table.sort_key = column_ids()
    if cursor.accept("PROPERTIES"):
        table.properties = cursor.properties()
    cursor.end()
    _check_keys(table)
    return table


def _check_keys(table):
    primary = table.model == "PRIMARY"
    if table.key != tuple(column.id for column in table.columns[: len(table.key)]):
        raise analysis_error(
            "Key columns must be the first few columns of the schema and the order of the key columns "
            "must be consistent with the order of the schema"
        )
    for index, column in enumerate(table.columns):
        in_key = column.id in table.key
        allowed = KEY_BYTES if primary and in_key else (*KEY_BYTES, "DECIMAL", "CHAR")
        if (in_key or column.id in table.sort_key) and column.type.name not in allowed:
            raise analysis_error(f"Invalid data type of key column '{column.name}': '{column.type}'")
        if primary and in_key and column.nullable:
            raise analysis_error(f"primary key column[{column.name}] cannot be nullable")
        if table.model != "DUPLICATE" and not in_key:
            for role, ids in (("Distribution", table.hash_key), ("Partition", table.partition_key)):
                if column.id in ids:
                    raise analysis_error(f"{role} column[{column.name}] is not key column")
        if column.nullable is None:
            table.columns[index] = replace(column, nullable=not (primary and in_key))
    if table.model != "DUPLICATE" and not table.hash_key:
        raise analysis_error(f"{table.model} KEY must use hash distribution")


def _parse_partitions(cursor, table):
    if cursor.accept("DATE_TRUNC ("):
        unit = cursor.string().lower()
        cursor.expect(",")
        columns = [table.column(cursor.name())]
        cursor.expect(")")
        if unit not in ("hour", "day", "month", "year") or not columns[0].type.name.startswith("DATE"):
            raise analysis_error("Unsupported partition expression")
    elif cursor.accept("RANGE"):
        columns = [table.column(name) for name in cursor.bracketed(cursor.name)]
        if len(columns) > 1:
            raise not_modelled("ranges over several columns")
        if columns[0].type.name not in (*INTEGER_BYTES, "DATE", "DATETIME"):
            raise analysis_error(f"Column[{columns[0].name}] type[{columns[0].type}] cannot be a range key")
        table.ranges = []
        if not cursor.accept("( )"):
            cursor.bracketed(lambda: table.ranges.append(_parse_range(cursor, columns[0], table.ranges)))
    else:
        names = cursor.bracketed(cursor.name) if cursor.at("(") else cursor.separated(cursor.name)
        columns = [table.column(name) for name in names]
    table.partition_key = tuple(column.id for column in columns)


def _parse_range(cursor, column, earlier):
    def bound():
        if cursor.accept("MAXVALUE", "( MAXVALUE )"):
            return None
        text = cursor.bracketed(cursor.string)[0]
        if (value := column.type.or_null(text)) is None:
            raise analysis_error(f"Invalid range value format: {text}")
        return value

    if cursor.accept("START"):
        low = bound()
        cursor.expect("END")
        high = bound()
        cursor.expect("EVERY (")
        interval = cursor.accept("INTERVAL")
        cursor.integer()
        if interval:
            cursor.expect("HOUR", "DAY", "WEEK", "MONTH", "YEAR")
    else:
        cursor.expect("PARTITION")
        cursor.name()
        if cursor.accept("VALUES LESS THAN"):
            return earlier[-1][1] if earlier else None, bound()
        cursor.expect("VALUES [")
        low = bound()
        cursor.expect(",")
        high = bound()
    cursor.expect(")")
    return low, high
