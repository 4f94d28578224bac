"""A local Iceberg warehouse, as the contract suite sees a target. It is read and written by pyiceberg alone."""

import re
import warnings

import duckdb
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import NoSuchTableError


class IcebergSink:
    name = "sink"
    can = frozenset({"keyless", "long keys", "partitions", "soft-delete"})
    slow = frozenset({"history", "long keys", "soft-delete", "verifying"})

    def __init__(self, request):
        self.folder = request.getfixturevalue("tmp_path") / "lake"
        self.catalog = {"type": "iceberg", "warehouse": "lake", "default-database": "sink"}
        self.catalog["sink.buffer-flush.interval-ms"] = "200"

    def __enter__(self):
        self.folder.mkdir()
        self.lake = SqlCatalog(
            "dst", uri=f"sqlite:///{self.folder}/catalog.db", warehouse=f"file://{self.folder}"
        )
        self.lake.create_namespace("sink")
        return self

    def __exit__(self, *_):
        self.lake.close()

    def table(self, name):
        return self.lake.load_table(name if "." in name else ("sink", name))

    def execute(self, statement):
        """DuckDB runs the statement on a copy, which then replaces the table's rows."""
        name = re.search(r"(?:TABLE|UPDATE|INTO|FROM) (\w+)", statement)[1]
        if statement.startswith("DROP"):
            return self.lake.drop_table(("sink", name))
        start, *additions = statement.split(", ADD COLUMN")
        with duckdb.connect() as scratch, warnings.catch_warnings(action="ignore"):
            scratch.execute("SET TimeZone = 'UTC'")
            if not statement.startswith("CREATE"):
                scratch.from_arrow(self.table(name).scan().to_arrow()).create(name)
            answer = scratch.execute(start).fetchall()
            if statement.startswith("SELECT"):
                return answer
            for addition in additions:
                scratch.execute(f"ALTER TABLE {name} ADD COLUMN{addition}")
            rows = scratch.table(name).to_arrow_table()
            with self.lake.create_table_if_not_exists(("sink", name), rows.schema).transaction() as change:
                with change.update_schema() as schema:
                    schema.union_by_name(rows.schema)
                change.overwrite(rows)
        return answer

    def rows(self, table, columns):
        try:
            found = self.table(table).scan().to_arrow()
        except NoSuchTableError:
            return None
        if not set(columns) <= set(found.column_names):
            return None
        return list(zip(*(found.column(name).to_pylist() for name in columns), strict=True))
