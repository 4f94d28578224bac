"""A project folder for one test, and the real command to run in it."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psycopg

from harness.servers import CDC_PASSWORD, HOST

COMMAND = Path(sys.executable).with_name("sync-project")
LITERAL_PASSWORD = "written-in-the-script"


class ScratchProject:
    def __init__(self, root, source, target):
        self.root = root
        self.source = source
        self.target = target
        (root / "syncs").mkdir(parents=True)
        (root / ".env").write_text(f"SYNC_SECRET_SRC='{CDC_PASSWORD}'\n")

    def write(self, name, statements=None, *, source_port=None, target_port=None):
        """A script with the catalogs `src` and `dst`. By default it syncs the whole database."""
        statements = (
            statements or "CREATE DATABASE dst.{target} AS DATABASE src.{source} INCLUDING ALL TABLES;"
        )
        text = (
            f"CREATE CATALOG src WITH ('type'='mysql', 'hostname'='{HOST}', 'username'='cdc',"
            f" 'port'='{source_port or self.source.server.port}', 'password'='${{secret_values.src}}',"
            f" 'default-database'='{self.source.name}');\n"
            f"CREATE CATALOG dst WITH ('type'='postgres', 'username'='postgres',"
            f" 'endpoint'='{HOST}:{target_port or self.target.server.port}',"
            f" 'dbname'='{self.target.name}', 'password'='{LITERAL_PASSWORD}');\n"
        )
        text += statements.format(source=self.source.name, target=self.target.name)
        (self.root / "syncs" / f"{name}.sql").write_text(text, encoding="utf-8")

    def write_pipeline(self, name, rest=""):
        """A pipeline of the whole database. `rest` goes on from its sink's block."""
        text = (
            f"source:\n  type: mysql\n  hostname: {HOST}\n  port: {self.source.server.port}\n  username: cdc\n"
            f"  password: ${{secret_values.src}}\n  tables: {self.source.name}.\\.*\n"
            f"sink:\n  type: postgres\n  endpoint: {HOST}:{self.target.server.port}\n  username: postgres\n"
            f"  password: {LITERAL_PASSWORD}\n  dbname: {self.target.name}\n"
        )
        text += rest.format(source=self.source.name)
        (self.root / "syncs" / f"{name}.yaml").write_text(text, encoding="utf-8")

    def create_tables(self, *names):
        for name in names:
            self.source.execute(f"CREATE TABLE `{name}` (id INT PRIMARY KEY, body VARCHAR(20))")
            self.source.execute(f"INSERT INTO `{name}` VALUES (1, 'one'), (2, 'two')")

    def ids(self, table):
        """The keys in a target table, or None while it does not exist."""
        try:
            return [key for (key,) in self.target.execute(f'SELECT id FROM "{table}" ORDER BY id')]
        except psycopg.errors.UndefinedTable:
            return None

    def run(self, *arguments):
        return run_command(self.root, *arguments)

    @contextmanager
    def started(self, *arguments):
        """The command in the background. `said()` has its output so far."""
        log = self.root / "output.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [COMMAND, *arguments], cwd=self.root, env=environment(), stdout=file, stderr=file
            )
        process.said = log.read_text
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()
                print(log.read_text()[-6000:])


def copy_of(table, name=None):
    return f"CREATE TABLE dst.{{target}}.`{name or table}` AS TABLE src.{{source}}.`{table}`;\n"


def environment():
    return {name: value for name, value in os.environ.items() if not name.startswith(("SYNC_", "DAGSTER_"))}


def run_command(folder, *arguments):
    return subprocess.run(
        [COMMAND, *arguments], cwd=folder, env=environment(), capture_output=True, text=True, timeout=120
    )
