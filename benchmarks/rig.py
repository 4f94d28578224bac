"""The servers, a project between them, and the clock."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.databases import MySqlDatabase, PostgresDatabase
from harness.servers import MySqlServer, PostgresServer
from harness.syncing import Sync, numbers

# The source's commits are not measured, and waiting for the disk would make writing a backlog take hours.
_SOURCE = (
    "--innodb-buffer-pool-size=4G",
    "--innodb-flush-log-at-trx-commit=2",
    "--sync-binlog=0",
    "--default-time-zone=+00:00",
)
_TARGET = ("shared_buffers=4GB", "max_wal_size=16GB", "timezone=UTC")


class BenchmarkError(Exception):
    pass


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: int


def run(command, environment=None, **options):
    """The cost of a whole process."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        # The kernel counts the memory of whoever starts a process into its peak, so a small one has to.
        timer = [
            sys.executable,
            "-I",
            "-S",
            str(Path(__file__).with_name("timer.py")),
            report := f"{folder}/cost",
        ]
        code = subprocess.call(
            [*timer, *map(str, command)],
            env={**os.environ, **(environment or {})},
            stdout=output,
            stderr=output,
            **options,
        )
        if code:
            output.seek(0)
            raise BenchmarkError(f"{Path(command[0]).name} failed:\n{output.read().decode()[-3000:]}")
        seconds, cpu_seconds, kilobytes = map(float, Path(report).read_text().split())
    return Cost(seconds, cpu_seconds, round(kilobytes / 1024))


class Rig:
    """A source database, and a script that syncs all of it."""

    def __init__(self, stack, mysql, postgres):
        self._stack, self.postgres = stack, postgres
        self.source = stack.enter_context(MySqlDatabase(mysql))
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.target = self.new_target()
        self.sync = Sync(self.folder, self.source, self.target)

    def new_target(self):
        return self._stack.enter_context(PostgresDatabase(self.postgres))

    def fill(self, shape, rows):
        mariadb = self.source.server.flavor == "mariadb"
        origin = f"seq_1_to_{rows}" if mariadb else f"(SELECT n + 1 AS seq FROM {numbers(rows)}) AS counted"
        self.source.execute(
            f"{shape.create_sql()}; SET sql_log_bin = 0; {shape.insert_sql(origin)}; SET sql_log_bin = 1"
        )
        self.source.execute(f"ANALYZE TABLE {shape.name}")

    def settle(self):
        """So that no measurement pays for the writes before it."""
        for (table,) in self.source.execute("SHOW TABLES")[:1]:
            self.source.execute(f"FLUSH TABLES {table} FOR EXPORT; UNLOCK TABLES")
        self.postgres.execute("CHECKPOINT")
        os.sync()

    def seconds(self, work):
        self.settle()
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    def ours(self, *arguments):
        self.settle()
        return run(
            [Path(sys.executable).with_name("sync-project"), *(arguments or ("run", "--once"))],
            cwd=self.folder,
        )

    def require_equal(self, shape, target=None, schema="public", where="TRUE", among="TRUE"):
        """`where` picks rows of the source, and `among` of the target."""
        here, there = shape.checksums_sql(f"{schema}.{shape.name}")
        wanted = self.source.execute(f"{here} WHERE {where}")
        found = (target or self.target).execute(f"{there} WHERE {among}")
        if wanted != found:
            raise BenchmarkError(
                f"The copy differs. Rows and checksum are {found[0]}, and should be {wanted[0]}."
            )


@contextmanager
def rig(flavor="mariadb", *options):
    """On servers of its own."""
    with ExitStack() as stack:
        mysql = stack.enter_context(MySqlServer(flavor, *_SOURCE, "--innodb-log-file-size=1G", *options))
        yield Rig(stack, mysql, stack.enter_context(PostgresServer(*_TARGET)))
