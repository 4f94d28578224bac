"""Iceberg: the first copy beside plain Parquet, and changes beside pyiceberg's own upsert.

Those two start with the rows in memory, so the reach is for the sink alone. Whole runs are told beside it.
"""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog

from benchmarks.rig import rig
from benchmarks.shapes import ORDERS
from harness.syncing import mysql_catalog
from sync_project.connectors.iceberg.options import IcebergOptions
from sync_project.connectors.iceberg.sink.sink import IcebergSink
from sync_project.model.destination import Destination, NetChanges, TableKind
from sync_project.model.rows import Rows
from sync_project.model.schema import TableName
from sync_project.model.settings import MappingSettings

CHANGES = 2000
COPY_THREADS = 4  # as a run has by default


def beside_parquet_and_upsert(report, rows):
    with rig() as bench:
        whole_runs(report, bench, rows)
        folder = bench.folder / "lake"
        lake = SqlCatalog("dst", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
        with closing(IcebergSink("dst", IcebergOptions(warehouse=str(folder)), "sink", ())) as sink:
            sink.lease.acquire("benchmark", "the benchmark")
            _sink_alone(report, bench, lake, sink)


def whole_runs(report, bench, rows):
    def tell(work, *command):
        cost = bench.ours(*command)
        report.tell(f"Iceberg, whole run: {work}", f"{cost.seconds:.1f} s, {cost.megabytes} MB")

    bench.sync.path.write_text(
        mysql_catalog("src", bench.source)
        + "CREATE CATALOG dst WITH ('type' = 'iceberg', 'warehouse' = 'lake');\n"
        + f"CREATE DATABASE dst.sink AS DATABASE src.{bench.source.name};"
    )
    bench.fill(ORDERS, rows)
    tell(f"first copy of {rows:,} rows")
    tell("nothing to do")
    for keys, numbers in _samples(rows):
        bench.source.execute(f"UPDATE {ORDERS.name} SET {ORDERS.update} WHERE {ORDERS.among_sql(numbers)}")
        tell(f"{len(numbers):,} {keys} keys")
    tell("verify", "verify")


def _samples(rows):
    """Recent keys are among the last hundredth."""
    for keys, among in (("recent", range(rows - rows // 100, rows)), ("random", range(1, rows))):
        yield keys, random.Random(1).sample(among, min(CHANGES, len(among)))


def _sink_alone(report, bench, lake, sink):
    copied = lake.load_table(("sink", ORDERS.name)).scan().to_arrow().sort_by("id")
    layout, step = sink.describe(TableName("sink", ORDERS.name)).schema, MappingSettings.chunk_rows
    into = Destination("task", TableName("sink", "ours"), layout, layout, "stage_task_1")
    chunks = [copied.slice(start, step) for start in range(0, len(copied), step)]

    def copy():
        sink.create_stage(stage := replace(into, kind=TableKind.STAGE))
        with ThreadPoolExecutor(COPY_THREADS) as threads:
            list(threads.map(lambda chunk: sink.fork().load(stage, [Rows(chunk)]), chunks))
        with sink.transaction():
            sink.publish(stage, into, None)

    ours = bench.seconds(copy)
    floor = bench.seconds(lambda: pq.write_table(copied, bench.folder / "floor.parquet", compression="zstd"))
    figure = f"{ours:.2f} s = {ours / floor:.2f}x Parquet's {floor:.2f} s"
    report.judge("Iceberg, sink alone: first copy", figure, "1.5x", met=ours <= 1.5 * floor)
    theirs = lake.create_table(("sink", "theirs"), copied.schema)
    for chunk in chunks:
        theirs.append(chunk)
    for keys, numbers in _samples(len(copied)):
        changed = copied.take(numbers)
        changed = changed.set_column(2, changed.field(2), changed.column("article"))
        _change(report, bench, sink, into, theirs, keys, changed)


def _change(report, bench, sink, into, theirs, keys, changed):
    ours = bench.seconds(lambda: sink.write(into, NetChanges.of(Rows(changed))))
    upsert = bench.seconds(lambda: theirs.upsert(changed, ["id"]))
    written = int(theirs.catalog.load_table(("sink", "ours")).current_snapshot().summary["added-records"])
    figure = f"{ours:.2f} s, upsert {upsert:.2f} s; {written / len(changed):.0f} rows written for each"
    report.judge(
        f"Iceberg, sink alone: {len(changed):,} {keys} keys", figure, "10x faster", met=ours * 10 <= upsert
    )
