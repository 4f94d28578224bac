"""A target database whose disk a test can fill.

The disk is a small tmpfs. Where mounting is not allowed, triggers raise the server's own error in its place.
"""

import errno
import shutil
import subprocess
import warnings
from contextlib import contextmanager

from harness.servers import HOST, MySqlServer, PostgresServer, mysql_rows, postgres_rows

_POSTGRES_REFUSAL = """
    CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN RAISE disk_full USING MESSAGE = 'could not extend file: No space left on device'; END $$"""


class _Database:
    name, can = "small", frozenset({"inserts"})

    def __init__(self, server, folder):
        self.server, self._ballast = server, folder and folder / "ballast"

    @contextmanager
    def full(self, *tables):
        """`tables` are those that triggers guard, beside the chunks of copies."""
        if not self._ballast:
            warnings.warn("A tmpfs cannot be mounted, so triggers stand in for a full disk.", stacklevel=1)
            with self._refusing(tables):
                yield
            return
        try:
            with self._ballast.open("wb", buffering=0) as ballast:
                while True:
                    ballast.write(bytes(1 << 16))
        except OSError as error:
            assert error.errno == errno.ENOSPC
        try:
            yield
        finally:
            self._ballast.unlink()

    def rows(self, table, columns):
        return self.execute(f"SELECT {', '.join(columns)} FROM {table}")


class _Postgres(_Database):
    @property
    def catalog(self):
        endpoint = f"{HOST}:{self.server.port}"
        return {
            "type": "postgres",
            "endpoint": endpoint,
            "username": "postgres",
            "password": "",
            "dbname": self.name,
        }

    def execute(self, statement):
        with self.server.connect(self.name) as connection:
            return postgres_rows(connection, statement)

    @contextmanager
    def _refusing(self, tables):
        self.execute(_POSTGRES_REFUSAL)
        for table in (*tables, "_sync.chunks"):
            self.execute(f"CREATE TRIGGER refuse BEFORE INSERT ON {table} EXECUTE FUNCTION refuse()")
        yield
        self.execute("DROP FUNCTION refuse CASCADE")


class _MariaDb(_Database):
    @property
    def catalog(self):
        address = {"hostname": HOST, "port": self.server.port, "default-database": self.name}
        return {"type": "mysql", "username": "writer", "password": "writes", **address}

    def execute(self, statement):
        with self.server.connect(self.name) as connection:
            return mysql_rows(connection, statement)

    @contextmanager
    def _refusing(self, tables):
        tables = (*tables, "_sync_chunks")
        for table in tables:
            self.execute(
                f"""CREATE TRIGGER refuse_{table} BEFORE INSERT ON {table} FOR EACH ROW
                    SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114, MESSAGE_TEXT = 'The table ''{table}'' is full'"""
            )
        yield
        for table in tables:
            self.execute(f"DROP TRIGGER refuse_{table}")


@contextmanager
def _mounted(folder):
    """Yields None if it is not allowed."""
    owner = folder.stat()
    options = f"size=96m,mode=700,uid={owner.st_uid},gid={owner.st_gid}"
    command = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        yield None
        return
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def small_postgres():
    with PostgresServer("fsync=off") as server:
        folder, owner = server.folder / "small", server.folder.stat()
        folder.mkdir()
        shutil.chown(folder, owner.st_uid, owner.st_gid)
        with _mounted(folder) as disk:
            server.execute(f"CREATE TABLESPACE small LOCATION '{folder}'")
            server.execute("CREATE DATABASE small TABLESPACE small")
            yield _Postgres(server, disk)


@contextmanager
def small_mariadb():
    with MySqlServer() as server:
        server.execute("CREATE DATABASE small; GRANT ALL ON small.* TO writer IDENTIFIED BY 'writes'")
        with _mounted(server.folder / "data" / "small") as disk:
            yield _MariaDb(server, disk)
