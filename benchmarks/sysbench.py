"""sysbench's writes to many tables. A transaction has two updates, a delete and an insert."""

import os
import subprocess
from contextlib import contextmanager

from benchmarks.rig import BenchmarkError
from harness.programs import debian_program

TABLES, _ROWS = 32, 20_000


def run(bench, *words):
    with running(bench, *words) as process:
        process.wait()


@contextmanager
def running(bench, *words):
    program, source = debian_program("sysbench", "sysbench", "sysbench"), bench.source
    command = [
        program.path,
        program.prefix / "share/sysbench/oltp_write_only.lua",
        "--mysql-host=127.0.0.1",
        f"--mysql-port={source.server.port}",
        "--mysql-user=root",
        f"--mysql-db={source.name}",
        f"--tables={TABLES}",
        f"--table-size={_ROWS}",
        "--rand-type=uniform",
        "--create-secondary=off",
        *words,
    ]
    scripts = {"LUA_PATH": f"{program.prefix}/share/sysbench/?.lua"}
    environment = {**os.environ, **program.environment, **scripts}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()
    if process.returncode:
        raise BenchmarkError("sysbench failed.")
