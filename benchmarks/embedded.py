"""The same work into a DuckDB file and into PostgreSQL."""

import duckdb

from benchmarks.backlog import Backlog
from benchmarks.rig import BenchmarkError, rig
from benchmarks.shapes import ORDERS
from harness.syncing import mysql_catalog


def beside_postgres(report, rows):
    with rig() as bench:
        bench.sync.path.with_name("embedded.sql").write_text(
            mysql_catalog("src", bench.source)
            + "CREATE CATALOG dst WITH ('type' = 'duckdb', 'path' = 'sink.duckdb');\n"
            + f"CREATE DATABASE dst.sink AS DATABASE src.{bench.source.name};"
        )
        bench.fill(ORDERS, rows)
        _compare(report, bench, f"first copy of {rows:,} rows")
        Backlog(ORDERS, rows).write(bench.source)
        _compare(report, bench, f"backlog of {rows:,} changes")


def _compare(report, bench, work):
    theirs, ours = (bench.ours("run", "--once", script) for script in ("sync", "embedded"))
    bench.require_equal(ORDERS)
    _require_equal(bench)
    figure = (
        f"{ours.seconds:.1f} s, {ours.cpu_seconds:.1f} s of CPU, {ours.megabytes} MB; PostgreSQL "
        f"{theirs.seconds:.1f} s, {theirs.cpu_seconds:.1f} s of CPU without its server's"
    )
    report.judge(f"DuckDB: {work}", figure, "PostgreSQL's time", met=ours.seconds <= theirs.seconds)


def _require_equal(bench):
    here, there = ORDERS.checksums_sql(ORDERS.name)
    there = there.replace("('x' ||", "('0x' ||").replace("::bit(60)", "")
    with duckdb.connect(bench.folder / "sink.duckdb", read_only=True) as file:
        file.execute("SET TimeZone = 'UTC'")
        file.execute("CREATE TEMP MACRO to_char(moment, style) AS strftime(moment, '%Y%m%d%H%M%S%f')")
        if file.execute(there).fetchall() != list(bench.source.execute(here)):
            raise BenchmarkError("The copy in DuckDB differs.")
