"""Tools that copy a table. Each function returns the cost, and the schema that has the copy."""

import platform
from pathlib import Path

from benchmarks.peers.installing import environment_with
from benchmarks.rig import run
from harness import programs
from harness.servers import CDC_PASSWORD, CDC_USER, HOST


def pgloader(bench, shape, target):
    program = programs.debian_program("pgloader", "pgloader", "pgloader")
    source, destination = _addresses(bench, target)
    command = [program.path, "--root-dir", bench.folder, source, destination]
    bench.settle()
    return run(command, program.environment, cwd=bench.folder), bench.source.name


def sling(bench, shape, target):
    architecture = {"aarch64": "arm64", "x86_64": "amd64"}[platform.machine()]
    folder = environment_with(f"sling-linux-{architecture}==1.4.11")
    program = next(folder.glob("lib/*/site-packages/sling_linux_*/bin/sling-*"))
    program.chmod(0o755)
    source, destination = _addresses(bench, target)
    command = [program, "run", "--src-conn", source, "--src-stream", f"{bench.source.name}.{shape.name}"]
    command += ["--tgt-conn", f"{destination}?sslmode=disable", "--tgt-object", f"public.{shape.name}"]
    command += ["--mode", "full-refresh", "--primary-key", shape.key.name]
    bench.settle()
    return run(command, {"SLING_DISABLE_TELEMETRY": "true", "SLING_HOME_DIR": str(bench.folder)}), "public"


def dlt(bench, shape, target):
    folder = environment_with("dlt[postgres,sql-database,parquet]==1.31.0", "connectorx==0.4.6", "pymysql")
    command = [
        folder / "bin/python",
        Path(__file__).with_name("run_dlt.py"),
        *_addresses(bench, target),
        shape.name,
    ]
    bench.settle()
    return run(command, {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": str(bench.folder)}), "copied"


def _addresses(bench, target):
    return (
        f"mysql://{CDC_USER}:{CDC_PASSWORD}@{HOST}:{bench.source.server.port}/{bench.source.name}",
        f"postgresql://postgres:unused@{HOST}:{bench.postgres.port}/{target.name}",
    )
