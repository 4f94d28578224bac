"""A DuckDB file, as the contract suite sees a target."""

import time
from contextlib import contextmanager

import duckdb


class DuckDbSink:
    name = "sink"
    can = frozenset(
        {"inserts", "keyless", "long keys", "partitions", "soft-delete", "views", "write policies"}
    )

    def __init__(self, request):
        self.path = request.getfixturevalue("tmp_path") / "sink.duckdb"
        self.catalog = {"type": "duckdb", "path": "sink.duckdb"}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    @contextmanager
    def connect(self):
        deadline = time.monotonic() + 30
        while True:
            try:
                connection = duckdb.connect(self.path)
                break
            except (duckdb.IOException, duckdb.ConnectionException):  # a sync has it
                assert time.monotonic() < deadline
                time.sleep(0.02)
        with connection:
            connection.execute("SET TimeZone = 'UTC'")
            yield connection

    def execute(self, statement):
        start, *additions = statement.split(", ADD COLUMN")  # DuckDB takes one at a time
        with self.connect() as connection:
            rows = connection.execute(start).fetchall()
            for addition in additions:
                connection.execute(f"{start.partition(' ADD COLUMN')[0]} ADD COLUMN{addition}")
        return rows

    def rows(self, table, columns):
        picked = ", ".join(f't."{name}"' for name in columns)
        try:
            return self.execute(f'SELECT {picked} FROM "{table.replace(".", chr(34) + "." + chr(34))}" t')
        except (duckdb.CatalogException, duckdb.BinderException):
            return None
