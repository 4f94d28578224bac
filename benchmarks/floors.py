"""What the servers need for the work by themselves, with no decoding and no checkpoint."""

import os
import subprocess

from harness import programs
from harness.servers import CDC_PASSWORD, CDC_USER, HOST

_TRANSACTIONS_A_BATCH = 500
_TEXT = "(NULL 'NULL')"


class Floor:
    """A database of its own, which ends up equal to the source too."""

    def __init__(self, rig, shape):
        self._rig, self._shape, self.target = rig, shape, rig.new_target()
        client = programs.debian_program("MariaDB's client", "mariadb", "mariadb-client-core")
        self._environment = {**os.environ, **client.environment, "MYSQL_PWD": CDC_PASSWORD}
        self._client = [client.path, "--no-defaults", f"--host={HOST}", f"--port={rig.source.server.port}"]
        self._client += [f"--user={CDC_USER}", "--default-character-set=utf8mb4", "--batch", "--quick"]
        self._client += ["--skip-column-names", rig.source.name]

    def copy(self):
        """The seconds for MySQL's client piped into psql's COPY, and then the key."""
        shape, server = self._shape, programs.postgres()
        self.target.execute(
            f"CREATE TABLE {shape.name} ({', '.join(f'{c.name} {c.type_there}' for c in shape.columns)})"
        )
        psql = [
            server.path.with_name("psql"),
            "--no-psqlrc",
            "--quiet",
            f"--host={HOST}",
            "--username=postgres",
        ]
        psql += [
            f"--port={self._rig.postgres.port}",
            f"--command=COPY {shape.name} FROM STDIN {_TEXT}",
            self.target.name,
        ]

        def pipe():
            query = f"--execute=SELECT * FROM {shape.name}"
            with subprocess.Popen(
                [*self._client, query], stdout=subprocess.PIPE, env=self._environment
            ) as dump:
                subprocess.run(psql, stdin=dump.stdout, env={**os.environ, **server.environment}, check=True)
            self.target.execute(f"ALTER TABLE {shape.name} ADD PRIMARY KEY ({shape.key.name})")

        return self._checked(pipe)

    def apply(self, backlog):
        """The seconds for batches that were made beforehand: COPY into a temporary table, delete, upsert."""
        shape, connection = self._shape, self.target.connection
        key, starts = shape.key.name, backlog.transactions[::_TRANSACTIONS_A_BATCH]
        batches = [
            self._batch(backlog, backlog.transactions[start:][:_TRANSACTIONS_A_BATCH]) for start in starts
        ]
        changes = ", ".join(f"{column.name} = excluded.{column.name}" for column in shape.columns[1:])
        connection.execute(f"CREATE TEMP TABLE batch (LIKE {shape.name}) ON COMMIT DELETE ROWS")

        def write():
            for rows, deleted in batches:
                with connection.transaction():
                    with connection.cursor().copy(f"COPY batch FROM STDIN {_TEXT}") as copy:
                        copy.write(rows)
                    connection.execute(f"DELETE FROM {shape.name} WHERE {key} = ANY('{{{deleted}}}')")
                    connection.execute(
                        f"INSERT INTO {shape.name} TABLE batch ON CONFLICT ({key}) DO UPDATE SET {changes}"
                    )

        return self._checked(write)

    def _batch(self, backlog, transactions):
        shape, written, deleted = self._shape, [], []
        for new, updated, gone in map(backlog.numbers, transactions):
            written, deleted = [*written, *new, *updated], deleted + gone
        keys = self._dump(
            f"SELECT CONCAT_WS(',', {', '.join(shape.key.value.replace('seq', str(n)) for n in deleted)})"
        )
        return self._dump(
            f"SELECT * FROM {shape.name} WHERE {shape.among_sql(written)}"
        ), keys.decode().strip()

    def _dump(self, query):
        options = {"capture_output": True, "check": True, "env": self._environment}
        return subprocess.run(self._client, input=query.encode(), **options).stdout

    def _checked(self, work):
        seconds = self._rig.seconds(work)
        self._rig.require_equal(self._shape, self.target)
        return seconds
