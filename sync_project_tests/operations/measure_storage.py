"""Measures how fast Dagster's storage grows under `sync-project up`, while every table changes all the time.

python -m sync_project_tests.operations.measure_storage [TABLES [MINUTES]]
"""

import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from harness.databases import MySqlDatabase, PostgresDatabase
from harness.servers import MySqlServer, PostgresServer, free_port
from harness.syncing import traffic
from harness.waiting import wait_until
from sync_project_tests.cli.scratch import ScratchProject

WARM_UP_SECONDS = 90


def size(file):
    """A database counts with its pages, wherever its write-ahead log has them just now."""
    if file.suffix != ".db":
        return 0 if file.name.endswith(("-wal", "-shm")) else file.stat().st_size
    with closing(sqlite3.connect(file, timeout=30)) as database:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return database.execute(query).fetchone()[0]


def sizes(home):
    found = Counter()
    for file in filter(Path.is_file, home.rglob("*")):
        found[file.relative_to(home).parts[0]] += size(file)
    return found


def measure(tables=10, minutes=5):
    with (
        tempfile.TemporaryDirectory() as folder,
        MySqlServer() as mysql,
        PostgresServer() as postgres,
        MySqlDatabase(mysql) as source,
        PostgresDatabase(postgres) as target,
    ):
        project = ScratchProject(Path(folder), source, target)
        names = [f"t{n}" for n in range(tables)]
        project.create_tables(*names)
        project.write("steady")

        def change(n):
            return f"UPDATE {names[n % tables]} SET body = '{n}' WHERE id = 1; DO SLEEP(0.02)"

        with project.started("up", "--port", str(free_port())), traffic(source, change) as done:
            wait_until(lambda: all(map(project.ids, names)), timeout=300)
            time.sleep(WARM_UP_SECONDS)
            before, changes = sizes(home := Path(folder, ".sync", "dagster")), len(done)
            time.sleep(60 * minutes)
            grown, changes = sizes(home) - before, len(done) - changes
    print(f"{tables} tables, {minutes} minutes, {changes / 60 / minutes:.0f} changes a second")
    for part, growth in [*sorted(grown.items()), ("in all", grown.total())]:
        print(f"{part:12} {growth * 1440 / minutes / 1e6:6.1f} MB a day")


if __name__ == "__main__":
    measure(*map(int, sys.argv[1:]))
