"""pg_chameleon, which copies and follows."""

import json
import os
import pwd
import signal
import subprocess
import sys
import time
from contextlib import suppress

from benchmarks.peers.installing import environment_with
from benchmarks.rig import BenchmarkError
from harness.servers import HOST

SCHEMA = "copied"
SOURCE_OPTIONS = ("--binlog-row-metadata=FULL",)
_USER = "chameleon"
_PATIENCE_SECONDS = 1800
_OF_A_SOURCE = ("add_source", "init_replica", "start_replica")


class Chameleon:
    def __init__(self, bench, home):
        """It refuses to run as root. Its user then needs a Python outside root's home, and a `home` of its own."""
        root = os.geteuid() == 0
        folder = environment_with(
            "pg_chameleon==2.0.21", python="/usr/bin/python3" if root else sys.executable
        )
        self._bench, self._program, self.target = bench, folder / "bin/chameleon", bench.new_target()
        self._options = {"env": {**os.environ, "HOME": str(home)}, "cwd": home, "start_new_session": True}
        self._log = home / "log"
        if root:
            nobody = pwd.getpwnam("nobody")
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        bench.source.execute(
            f"CREATE USER {_USER} IDENTIFIED BY '{_USER}'; GRANT ALL ON *.* TO {_USER}"
        )  # it locks tables
        self._run("set_configuration_files")
        (home / ".pg_chameleon/configuration/default.yml").write_text(json.dumps(self._configuration(home)))
        self._run("create_replica_schema")
        self._run("add_source")

    def copy(self):
        return self._bench.seconds(lambda: self._run("init_replica"))

    def follow(self, backlog):
        """The seconds until the backlog's last change shows."""
        last = backlog.numbers(backlog.transactions[-1])[-1][-1]

        def wait():
            deadline = time.monotonic() + _PATIENCE_SECONDS
            process = self._start("start_replica")
            try:
                while self.target.execute(f"SELECT 1 FROM {SCHEMA}.{backlog.shape.name} WHERE id = {last}"):
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise BenchmarkError(f"It did not catch up:\n{self._log.read_text()[-2000:]}")
                    time.sleep(0.2)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

        return self._bench.seconds(wait)

    def _start(self, command):
        with self._log.open("w") as log:
            arguments = [
                self._program,
                command,
                *(["--source", "mysql"] if command in _OF_A_SOURCE else []),
            ]
            return subprocess.Popen(arguments, stdout=log, stderr=log, **self._options)

    def _run(self, command):
        if self._start(command).wait():
            raise BenchmarkError(f"{command} failed:\n{self._log.read_text()[-2000:]}")

    def _configuration(self, home):
        source = self._bench.source
        login = {"host": HOST, "password": _USER, "charset": "utf8"}  # with an empty one, it loses the port
        return {
            "pid_dir": str(home),
            "log_dir": str(home),
            "log_dest": "stdout",
            "log_level": "info",
            "log_days_keep": 1,
            "rollbar_key": "",
            "rollbar_env": "",
            "type_override": None,
            "fillfactor": None,
            "pg_conn": {
                **login,
                "port": self._bench.postgres.port,
                "user": "postgres",
                "database": self.target.name,
            },
            "sources": {
                "mysql": {
                    "type": "mysql",
                    "db_conn": {**login, "port": source.server.port, "user": _USER, "connect_timeout": 10},
                    "schema_mappings": {source.name: SCHEMA},
                    **dict.fromkeys(("limit_tables", "skip_tables", "grant_select_to")),
                    "lock_timeout": "120s",
                    "my_server_id": 100,
                    "batch_retention": "1 day",
                    "sleep_loop": 1,
                    "replica_batch_size": 10000,
                    "replay_max_rows": 10000,
                    "copy_max_memory": "300M",
                    "copy_mode": "file",
                    "out_dir": str(home),
                    "keep_existing_schema": False,
                    "on_error_replay": "exit",
                    "on_error_read": "exit",
                    "net_read_timeout": 600,
                }
            },
        }
