"""Tables on a real server, read back by SELECT and from the binlog file."""

import struct
from contextlib import contextmanager
from functools import cache
from itertools import count

import pyarrow as pa
import pymysql

from harness.servers import CDC_PASSWORD, CDC_USER, mysql_rows
from sync_project.connectors.mysql.decoding._kernel import ROWS_EVENT_TYPES
from sync_project.connectors.mysql.decoding.charsets import Charsets
from sync_project.connectors.mysql.decoding.result_set import read_rows
from sync_project.connectors.mysql.decoding.row_events import RowDecoder
from sync_project.connectors.mysql.definition import (
    CHARACTER_TYPES,
    ColumnDefinition,
    TableDefinition,
    UniqueKey,
)

TABLE_MAP = 19
_numbers = count()


def column(name, type, length=0, scale=0, *, sql="", **fields):
    """A definition and its DDL. `sql` is appended to the DDL."""
    if type in CHARACTER_TYPES:
        fields.setdefault("charset", "utf8mb4")
    defined = ColumnDefinition(name, type, length, scale, **fields)
    sizes = [f"'{pymysql.converters.escape_string(label)}'" for label in defined.labels]
    if type in ("datetime", "timestamp", "time"):
        sizes = [scale]
    elif length or type in ("char", "varchar", "binary"):
        sizes = [length, scale] if scale else [length]
    words = ["`" + name.replace("`", "``") + "`", type + (f"({','.join(map(str, sizes))})" if sizes else "")]
    words += ["UNSIGNED" * defined.unsigned, sql, defined.charset and f"CHARSET {defined.charset}"]
    return defined, " ".join([*words, "NULL" * (type == "timestamp")])


@contextmanager
def reader(server, **options):
    """A session of the read-only user, set up as `read_rows` wants it."""
    setup = "SET time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES'"
    account = {"user": CDC_USER, "password": CDC_PASSWORD, "autocommit": True, "charset": "utf8mb4"}
    with pymysql.connect(
        host=server.host, port=server.port, init_command=setup, **account, **options
    ) as session:
        yield session


@cache
def server_charsets(server):
    def query(sql):
        with reader(server) as session:
            return mysql_rows(session, sql)

    return Charsets(query)


class Table:
    """Its first column is the integer `id`, which is also its key unless another is named."""

    def __init__(self, source, *columns, key=("id",), indexes="", options="", hidden_columns=0):
        columns = [column("id", "int"), *columns]
        self.source = source
        self.name = f"`{source.name}`.t{next(_numbers)}"
        self.definition = TableDefinition(
            tuple(defined for defined, _ in columns),
            UniqueKey("PRIMARY", key, len(key)) if key else None,
            hidden_columns=hidden_columns,
        )
        self.charsets = server_charsets(source.server)
        parts = [ddl for _, ddl in columns] + [f"PRIMARY KEY ({', '.join(key)})" * bool(key), indexes]
        source.execute("SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00'")
        source.execute(f"CREATE TABLE {self.name} ({', '.join(filter(None, parts))}) {options}")
        self.table_map = None
        self.events = []

    def run(self, sql):
        """Runs statements on the table `$t`, and adds the rows events that they log to `events`."""
        file, start = self.source.execute("SHOW BINARY LOGS")[-1][:2]
        self.source.execute(sql.replace("$t", self.name))
        with open(self.source.server.folder / "data" / file, "rb") as log:
            log.seek(start)
            while header := log.read(19):
                event = (header + log.read(struct.unpack_from("<I", header, 9)[0] - 19))[:-4]
                if event[4] == TABLE_MAP:
                    self.table_map = event
                elif event[4] in ROWS_EVENT_TYPES:
                    self.events.append(event)
        return self

    def insert(self, rows):
        """Each row is the SQL for every column but `id`, which counts from 1."""
        values = (f"({number}, {', '.join(map(str, row))})" for number, row in enumerate(rows, 1))
        return self.run(f"INSERT INTO $t VALUES {', '.join(values)}")

    def decoder(self, definition=None):
        mariadb = self.source.server.flavor == "mariadb"
        return RowDecoder(definition or self.definition, self.table_map, self.charsets, mariadb=mariadb)

    def runs(self):
        return self.decoder().decode(self.events)

    def logged(self):
        (run,) = self.runs()
        run.rows.table.validate(full=True)
        return run.rows

    def batches(self, **options):
        with reader(self.source.server, **options) as session:
            return list(read_rows(session, self.definition, f"FROM {self.name} ORDER BY id"))

    def selected(self):
        table = pa.concat_tables(rows.table for rows in self.batches())
        table.validate(full=True)
        return table

    def values(self):
        """The columns as lists, having checked that both paths give the same ones."""
        selected, logged = self.selected(), self.logged().table
        assert selected.schema == logged.schema
        values = selected.to_pydict()
        for name, others in logged.to_pydict().items():
            # Unlike ==, repr tells -0.0 from 0.0.
            pairs = zip(values[name], others, strict=True)
            assert [pair for pair in pairs if repr(pair[0]) != repr(pair[1])][:3] == [], name
        return values

    def read_by_pymysql(self, expression):
        return [
            value for (value,) in self.source.execute(f"SELECT {expression} FROM {self.name} ORDER BY id")
        ]


def only_on(*flavors):
    """For a test of something that only these servers have."""

    def mark(test):
        test.flavors = flavors
        return test

    return mark


mysql_only = only_on("5.7", "8.0", "8.4", "9")
mysql_8_only = only_on("8.0", "8.4", "9")
