"""The same work into a DuckDB file and into PostgreSQL."""

import duckdb

from benchmarks.backlog import Backlog
from benchmarks.rig import BenchmarkError, rig
from benchmarks.shapes import ORDERS
from harness.syncing import mysql_catalog


def beside_postgres(report, rows):
    with rig() as bench:
        write_script(bench, "embedded")
        bench.fill(ORDERS, rows)
        _compare(report, bench, f"first copy of {rows:,} rows")
        Backlog(ORDERS, rows).write(bench.source)
        _compare(report, bench, f"backlog of {rows:,} changes")


def _compare(report, bench, work):
    theirs, ours = (bench.ours("run", "--once", script) for script in ("sync", "embedded"))
    bench.require_equal(ORDERS)
    require_equal_file(bench, "embedded")
    figure = (
        f"{ours.seconds:.1f} s, {ours.cpu_seconds:.1f} s of CPU, {ours.megabytes} MB; PostgreSQL "
        f"{theirs.seconds:.1f} s, {theirs.cpu_seconds:.1f} s of CPU without its server's"
    )
    report.judge(f"DuckDB: {work}", figure, "PostgreSQL's time", met=ours.seconds <= theirs.seconds)


def write_script(bench, name, mode="mirror"):
    """The script and its file have this name."""
    bench.sync.path.with_name(f"{name}.sql").write_text(
        mysql_catalog("src", bench.source)
        + f"CREATE CATALOG dst WITH ('type' = 'duckdb', 'path' = '{name}.duckdb', 'sink.mode' = '{mode}');\n"
        + f"CREATE DATABASE dst.{name} AS DATABASE src.{bench.source.name};"
    )


def rows_in_file(bench, name, query):
    with duckdb.connect(bench.folder / f"{name}.duckdb", read_only=True) as file:
        file.execute("SET TimeZone = 'UTC'")
        file.execute("CREATE TEMP MACRO to_char(moment, style) AS strftime(moment, '%Y%m%d%H%M%S%f')")
        return file.execute(query).fetchall()


def require_equal_file(bench, name, among="TRUE"):
    here, there = ORDERS.checksums_sql(ORDERS.name)
    there = there.replace("('x' ||", "('0x' ||").replace("::bit(60)", "")
    if rows_in_file(bench, name, f"{there} WHERE {among}") != list(bench.source.execute(here)):
        raise BenchmarkError("The copy in DuckDB differs.")
