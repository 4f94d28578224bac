"""A script that reads one PostgreSQL database into another."""

from harness.syncing import Sync, options_sql
from harness.waiting import wait_until
from sync_project.operations.status import read_status


class Reading(Sync):
    """By default `t` of the catalog `src` goes into `t` of `dst`."""

    def __init__(self, folder, source, target, **catalog):
        self.catalog = catalog
        super().__init__(folder, source, target)

    def write(self, statements="INSERT INTO dst.t SELECT * FROM src.t;", **options):
        sides = {"src": (self.source, {**self.catalog, **options}), "dst": (self.target, {})}
        self.path.write_text("".join(_catalog(name, *side) for name, side in sides.items()) + statements)
        return self

    def create(self, columns, table="t"):
        for database in (self.source, self.target):
            database.execute(f"CREATE TABLE {table} ({columns})")

    def differences(self, *tables):
        queries = [f"SELECT r::text FROM {table} AS r ORDER BY 1" for table in tables or ["t"]]
        pairs = [(self.source.execute(query), self.target.execute(query)) for query in queries]
        return [str(pair)[:1500] for pair in pairs if pair[0] != pair[1]]

    @property
    def work(self):
        status = read_status(self.plan)
        assert not status.problems
        return status.work

    def wait_until_equal(self, *tables):
        wait_until(lambda: not self.differences(*tables), timeout=20)


def _catalog(name, database, options):
    address = {"endpoint": f"127.0.0.1:{database.server.port}", "dbname": database.name}
    options = {"type": "postgres", "username": "postgres", "password": "", **address, **options}
    return f"CREATE CATALOG {name} WITH ({options_sql(options)[2:]});\n"
