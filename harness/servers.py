"""Throwaway MySQL, MariaDB and PostgreSQL servers on loopback.

Run as a module, it fetches and initialises the servers that the tests will need.
"""

import contextlib
import hashlib
import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg
import pymysql
from pymysql.constants import CLIENT

from harness import programs
from harness.waiting import wait_until

HOST = "127.0.0.1"
CDC_USER = "cdc"
CDC_PASSWORD = "cdc-Pw-7f3a91"

# Reads the server's current process id line by line. The pipe closes when its owner ends, even by SIGKILL.
_JANITOR = """
while read -r line; do pid=$line; done
if [ -n "$pid" ]; then kill -s "$1" "$pid"; sleep 1; fi
rm -rf "$2"
"""

# A data directory only works with the values that it was initialised with.
_FIXED_AT_INITIALISATION = ("--lower-case-table-names", "--innodb-page-size")


def chosen_flavors():
    names = os.environ.get("SYNC_TEST_MYSQL") or "mariadb,8.0"
    return [name.strip() for name in names.split(",")]


def free_port():
    """Below the ports that outgoing connections get, so it stays free while its server starts or is down."""
    while True:
        port = random.SystemRandom().randrange(10_000, 30_000)
        with contextlib.suppress(OSError), socket.create_server((HOST, port)):
            return port


def unprivileged_account():
    """Arguments for Popen that leave root, if we are root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def mysql_rows(connection, sql, args=None):
    """Run one statement or several, and return the rows of the last one that has a result."""
    rows = []
    with connection.cursor() as cursor:
        cursor.execute(sql, args)
        while True:
            if cursor.description:
                rows = list(cursor.fetchall())
            if not cursor.nextset():
                return rows


def postgres_rows(connection, sql, args=None):
    """Run one statement or several, and return the rows of the last one that has a result."""
    rows = []
    with connection.execute(sql, args) as cursor:
        while True:
            if cursor.description is not None:
                rows = cursor.fetchall()
            if not cursor.nextset():
                return rows


class _Server:
    """A server with a folder and a port of its own. Both outlive `stop()`; neither outlives this process."""

    host = HOST
    _shutdown_signal: signal.Signals
    _crash_signal: signal.Signals

    def __init__(self, program):
        self.program = program
        self.process = None

    def __enter__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="sync-server-"))
        self._janitor = subprocess.Popen(
            ["sh", "-c", _JANITOR, "janitor", self._crash_signal.name.removeprefix("SIG"), self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            self._create_data()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(kill=True)
        # A forked child may still hold the pipe, so the janitor would not see it close.
        shutil.rmtree(self.folder, ignore_errors=True)
        self._janitor.kill()
        self._janitor.communicate()

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def start(self):
        """Start the server, unless it runs, and wait until it takes connections."""
        if self.process and self.process.poll() is None:
            return
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                self._command(),
                env={**os.environ, **self.program.environment},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C must reach the clients before their servers.
                **self._account(),
            )
        self._tell_janitor(self.process.pid)
        wait_until(self._takes_connections, timeout=180)

    def stop(self, kill=False):
        """Shut the server down cleanly or, with `kill`, as a crash would."""
        if self.process:
            self.process.send_signal(self._crash_signal if kill else self._shutdown_signal)
            self.process.wait()
            self.process = None
            self._tell_janitor("")

    def _tell_janitor(self, pid):
        os.write(self._janitor.stdin.fileno(), f"{pid}\n".encode())

    def _takes_connections(self):
        if self.process.poll() is not None:
            raise programs.SetupError(f"{self.program.path} ended while starting:\n{self.log}")
        try:
            self.connect().close()
        except (pymysql.OperationalError, psycopg.OperationalError, ConnectionError):
            return False
        return True

    def _account(self):
        return {}


class MySqlServer(_Server):
    """MySQL or MariaDB with a row binlog and the read-only user `cdc`. Later options override earlier."""

    _shutdown_signal = signal.SIGTERM
    _crash_signal = signal.SIGKILL

    def __init__(self, flavor="mariadb", *options):
        super().__init__(programs.mysql(flavor))
        self.flavor = flavor
        self.options = list(options)

    def connect(self, database=None, **options):
        """A session of root's. It uses the Unix socket, so it works whatever TLS the server demands."""
        defaults = {"autocommit": True, "charset": "utf8mb4", "client_flag": CLIENT.MULTI_STATEMENTS}
        return pymysql.connect(
            unix_socket=str(self.folder / "socket"),
            user="root",
            database=database,
            ssl_disabled=True,
            **{**defaults, **options},
        )

    def execute(self, sql, args=None):
        """Run `sql` in a session of its own."""
        with self.connect() as connection:
            return mysql_rows(connection, sql, args)

    def template(self):
        """An initialised data directory, kept in the cache because making one is slow under emulation."""
        fixed = [word for word in self.options if word.replace("_", "-").startswith(_FIXED_AT_INITIALISATION)]
        recipe = (str(self.program.path), self.program.path.stat().st_mtime, fixed, self._accounts_sql())
        digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
        return programs.cached(f"data-{self.flavor}-{digest}", lambda data: self._initialise(data, fixed))

    def _accounts_sql(self):
        return (
            f"CREATE USER {CDC_USER}@'%' IDENTIFIED BY '{CDC_PASSWORD}';\n"
            f"GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {CDC_USER}@'%';\n"
        )

    def _initialise(self, data, options):
        with tempfile.TemporaryDirectory() as scratch:
            script = Path(scratch, "accounts.sql")
            if self.flavor == "mariadb":
                # The installer runs without grant tables until they are flushed.
                script.write_text("FLUSH PRIVILEGES;\n" + self._accounts_sql())
                command = [programs.mariadb_installer(self.program), *self._location(data, scratch)]
                command += ["--auth-root-authentication-method=normal", "--skip-test-db", "--force"]
                command += [f"--extra-file={script}"]
            else:
                script.write_text(self._accounts_sql())
                command = [*self._executable(data, scratch), "--initialize-insecure", "--skip-log-bin"]
                command += [f"--init-file={script}"]
            programs.run([*command, *options], self.program.environment)
        # Without this file each copy makes up its own server_uuid.
        (data / "auto.cnf").unlink(missing_ok=True)

    def _create_data(self):
        shutil.copytree(self.template(), self.folder / "data")

    def _location(self, data, scratch):
        # Servers that share a tmpdir delete each other's temporary tables when they start.
        places = [f"--basedir={self.program.prefix}", f"--datadir={data}", f"--tmpdir={scratch}"]
        return ["--no-defaults", *places, *(["--user=root"] if os.geteuid() == 0 else [])]

    def _executable(self, data, scratch):
        command = [*self.program.emulator, str(self.program.path), *self._location(data, scratch)]
        # QEMU lacks the system calls of native AIO, and many containers forbid them.
        command.append("--innodb-use-native-aio=OFF")
        if self.flavor != "mariadb":
            command += ["--loose-mysqlx=OFF", "--secure-file-priv=NULL"]
        return command

    def _command(self):
        return [
            *self._executable(self.folder / "data", self.folder),
            f"--bind-address={HOST}",
            f"--port={self.port}",
            f"--socket={self.folder / 'socket'}",
            "--server-id=1",
            "--log-bin=binlog",
            "--binlog-format=ROW",
            "--max-allowed-packet=256M",
            "--character-set-server=utf8mb4",
            *self.options,
        ]


class PostgresServer(_Server):
    """PostgreSQL that trusts the user `postgres`. Settings are written `name=value`."""

    _shutdown_signal = signal.SIGINT
    _crash_signal = signal.SIGQUIT

    def __init__(self, *settings):
        super().__init__(programs.postgres())
        self.settings = list(settings)

    def connect(self, dbname="postgres", **options):
        defaults = {"user": "postgres", "autocommit": True}
        return psycopg.connect(host=HOST, port=self.port, dbname=dbname, **{**defaults, **options})

    def execute(self, sql, args=None):
        """Run `sql` in a session of its own, in the database `postgres`."""
        with self.connect() as connection:
            return postgres_rows(connection, sql, args)

    def _account(self):
        return unprivileged_account()  # PostgreSQL refuses to run as root.

    def _create_data(self):
        if account := self._account():
            os.chown(self.folder, account["user"], account["group"])
        initdb = [self.program.path.with_name("initdb"), "--pgdata=data", "--no-sync", "--auth=trust"]
        initdb += ["--username=postgres", "--encoding=UTF8", "--locale=C.UTF-8"]
        programs.run(initdb, self.program.environment, cwd=self.folder, **account)

    def _command(self):
        own = [f"listen_addresses={HOST}", f"port={self.port}", "unix_socket_directories="]
        settings = [f"--{setting.removeprefix('--')}" for setting in [*own, *self.settings]]
        return [self.program.path, "-D", "data", *settings]


class PgBouncer(PostgresServer):
    """A pooler in front of every database of `server`. Settings are written `name=value`."""

    _shutdown_signal = signal.SIGTERM
    _crash_signal = signal.SIGKILL  # It would inherit from a shell's background job that SIGQUIT is ignored.

    def __init__(self, server, *settings):
        super().__init__(*settings)
        self.program, self._server = programs.pgbouncer(), server

    def _create_data(self):
        self.folder.chmod(0o755)
        lines = ["[databases]", f"* = host={HOST} port={self._server.port} user=postgres", "[pgbouncer]"]
        lines += [f"listen_addr={HOST}", f"listen_port={self.port}", "unix_socket_dir=", "auth_type=any"]
        (self.folder / "pgbouncer.ini").write_text("\n".join([*lines, *self.settings, ""]))

    def _command(self):
        return [self.program.path, "pgbouncer.ini"]


if __name__ == "__main__":
    try:
        programs.postgres()
        programs.pgbouncer()
        programs.sshd()
        for flavor in sys.argv[1:] or ["mariadb", *chosen_flavors()]:
            MySqlServer(flavor).template()
    except programs.SetupError as error:
        sys.exit(str(error))
