"""A project with one script between a test's two databases, and ways to run it."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from harness.comparing import difference
from harness.servers import CDC_PASSWORD, CDC_USER
from harness.waiting import wait_until
from sync_project.engine.runtime.runner import run_sync
from sync_project.interfaces.reports import Goal, Observer
from sync_project.model.status import Phase
from sync_project.operations.verify.repair import repair_sync
from sync_project.operations.verify.verifier import verify_sync
from sync_project.planning import Project


class Recorder(Observer):
    def __init__(self):
        self.copied, self.events, self.notices, self.progress = [], [], [], {}

    def copying(self, mapping, rows, estimate):
        self.progress[mapping.table.name] = rows

    def published(self, status):
        self.copied.append(status.mapping.partition or status.mapping.table.name)

    def happened(self, status, event):
        self.events.append(event)

    def notice(self, message):
        self.notices.append(message)


def options_sql(options):
    return "".join(f", '{key}' = '{value}'" for key, value in options.items())


def mysql_catalog(name, source, options=None):
    address = {"hostname": "127.0.0.1", "port": source.server.port}
    options = {**address, "username": CDC_USER, "password": CDC_PASSWORD, **(options or {})}
    return (
        f"CREATE CATALOG {name} WITH ('type' = 'mysql', "
        f"'default-database' = '{source.name}'{options_sql(options)});\n"
    )


class Sync:
    """The catalogs `src` and `dst` are in use. By default the whole source database is synced."""

    def __init__(self, folder, source, target, name="sync"):
        self.source, self.target = source, target
        self.path = Path(folder, "syncs", f"{name}.sql")
        self.path.parent.mkdir(exist_ok=True)
        self.seen = Recorder()
        self.write()

    def write(self, statements=None, settings=None, source_options=None, target_options=None):
        source, target = self.source, self.target
        target_options = {
            "endpoint": f"127.0.0.1:{target.server.port}",
            "username": "postgres",
            **(target_options or {}),
        }
        self.path.write_text(
            mysql_catalog("src", source, source_options)
            + f"CREATE CATALOG dst WITH ('type' = 'postgres', 'password' = '', 'dbname' = '{target.name}'"
            + f"{options_sql(target_options)});\nUSE CATALOG dst;\n"
            + "".join(f"SET '{key}' = '{value}';\n" for key, value in (settings or {}).items())
            + (statements or f"CREATE DATABASE {target.name} AS DATABASE src.{source.name};")
        )
        return self

    @property
    def plan(self):
        return Project(self.path.parent.parent).plan(self.path)

    def attempt(self, **goal):
        """Run once, and return the notes of the tables that are parked."""
        self.seen = Recorder()
        self.statuses = run_sync(self.plan, Goal(**goal), self.seen, threading.Event())
        return {
            s.mapping.partition or s.mapping.table.name: s.note
            for s in self.statuses
            if s.phase is Phase.PARKED
        }

    def once(self, **goal):
        """Run once, and return the names of the tables that were copied."""
        parked = self.attempt(**goal)
        assert not parked, (parked, "\n".join(self.seen.events))
        return sorted(self.seen.copied)

    def settle(self, *tables):
        """Run once, check that the tables are equal, and return the names of those that were copied."""
        copied = self.once()
        assert not self.differences(*tables), self.differences(*tables)
        return copied

    def verify(self):
        """All that a verification finds wrong."""
        return _faults(verify_sync(self.plan))

    def repair(self):
        """What is still wrong afterwards."""
        self.seen = Recorder()
        return _faults(repair_sync(self.plan, lambda verdict: None, self.seen))

    def differences(self, *tables):
        tables = tables or [row[0] for row in self.source.execute("SHOW FULL TABLES") if row[1] != "VIEW"]
        return [found for table in tables if (found := difference(self.source, self.target, table))]

    def wait_until_equal(self, *tables):
        try:
            wait_until(lambda: not self.differences(*tables), timeout=40)
        except TimeoutError:
            raise AssertionError(self.differences(*tables)) from None

    @contextmanager
    def following(self):
        seen, stop = Recorder(), threading.Event()
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(run_sync, self.plan, Goal(follow=True), seen, stop)
            try:
                yield seen
            finally:
                stop.set()
                run.result()

    @contextmanager
    def process(self, *flags, **options):
        command = [Path(sys.executable).with_name("sync-project"), "run", self.path, *flags]
        with subprocess.Popen(command, cwd=self.path.parent.parent, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    def state(self, query):
        """Rows from `_sync`, which has none until it is there."""
        installed = self.target.execute("SELECT to_regclass('_sync.format')") != [(None,)]
        return self.target.execute(query) if installed else []

    def columns(self, table):
        return dict(
            self.target.execute(
                """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
                   WHERE attrelid = to_regclass(quote_ident(%s)) AND attnum > 0 AND NOT attisdropped
                   ORDER BY attnum""",
                [table],
            )
        )


def _faults(verdicts):
    return [str(each) for verdict in verdicts if not verdict.passed for each in verdict.named or [verdict]]


def unlogged(statements):
    return f"SET sql_log_bin = 0; {statements}; SET sql_log_bin = 1"


def numbers(count):
    """A subquery with one column `n`, from 0 up. MySQL 5.7 has no recursive queries."""
    places = range(len(str(count - 1)))
    digits = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10))
    total = " + ".join(f"p{place}.d * {10**place}" for place in places)
    tables = ", ".join(f"({digits}) AS p{place}" for place in places)
    return f"(SELECT {total} AS n FROM {tables} WHERE {total} < {count}) AS numbers"


@contextmanager
def traffic(source, statement):
    """Runs `statement(n)` for n = 0, 1, ... on a connection of its own. Yields the list of those done."""
    done, stop = [], threading.Event()

    def write():
        with source.server.connect(source.name) as connection, connection.cursor() as cursor:
            while not stop.wait(0.002) and len(done) < 100_000:
                cursor.execute(statement(len(done)))
                while cursor.nextset():
                    pass
                done.append(len(done))

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            yield done
        finally:
            stop.set()
            writing.result()
