"""Exits 1 if a figure misses its reach."""

import argparse
import os
import platform
import sys

from benchmarks import (
    audit,
    cascades,
    embedded,
    history,
    kernel,
    lake,
    latency,
    many_tables,
    queries,
    replica,
    selecting,
    small_transactions,
    throughput,
    workers,
)
from benchmarks.peers import contests
from benchmarks.report import Report
from benchmarks.rig import BenchmarkError

PARTS = {
    "floors": throughput.copy_and_backlog,
    "single-rows": throughput.single_rows,
    "replica": replica.sysbench_backlog,
    "cascades": cascades.childless_parents,
    "kernel": kernel.decoding,
    "shapes": throughput.other_shapes,
    "queries": queries.filters,
    "selecting": selecting.few_rows_or_columns,
    "duckdb": embedded.beside_postgres,
    "iceberg": lake.beside_parquet_and_upsert,
    "history": history.beside_mirror,
    "tables": many_tables.thousand_tables,
    "latency": latency.under_dagster,
    "lag": small_transactions.near_and_far,
    "audit": audit.cost,
    "workers": workers.behind_slow_links,
    "tenfold": throughput.tenfold,
    "peers": contests.on_mariadb,
    "debezium": contests.on_mysql,
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--rows", type=int, default=1_000_000, help="a multiple of 5,000")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"There is no part {min(unknown)}.")
    if arguments.rows <= 0 or arguments.rows % 5000:
        parser.error("--rows takes a multiple of 5,000.")
    report = Report()
    report.tell(
        "machine", f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    )
    try:
        for part in arguments.parts or PARTS:
            PARTS[part](report, arguments.rows)
    except BenchmarkError as error:
        sys.exit(str(error))
    sys.exit(f"Out of reach: {'; '.join(report.misses)}." if report.misses else 0)


main()
