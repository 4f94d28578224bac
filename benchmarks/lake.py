"""Iceberg: the first copy beside plain Parquet, and changes beside pyiceberg's own upsert."""

import random
import time

import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog

from benchmarks.rig import rig
from benchmarks.shapes import ORDERS
from harness.syncing import mysql_catalog

CHANGES = 2000


def beside_parquet_and_upsert(report, rows):
    with rig() as bench:
        bench.sync.path.write_text(
            mysql_catalog("src", bench.source)
            + "CREATE CATALOG dst WITH ('type' = 'iceberg', 'warehouse' = 'lake');\n"
            + f"CREATE DATABASE dst.sink AS DATABASE src.{bench.source.name};"
        )
        bench.fill(ORDERS, rows)
        copy, idle = bench.ours(), bench.ours()
        folder = bench.folder / "lake"
        lake = SqlCatalog("dst", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
        table = lake.load_table(("sink", ORDERS.name))
        copied = table.scan().to_arrow()
        floor = bench.seconds(lambda: pq.write_table(copied, folder / "floor.parquet", compression="zstd"))
        report.beside_floor(f"Iceberg: first copy of {rows:,} rows", copy, floor, 1.5)
        report.tell("Iceberg: a run with nothing to do", f"{idle.seconds:.1f} s")
        theirs = lake.create_table(("sink", "theirs"), copied.schema)
        for task in table.scan().plan_files():  # in files of the same size
            theirs.append(pq.read_table(task.file.file_path.removeprefix("file://")).cast(copied.schema))
        for keys, among in (("recent", range(rows - rows // 100, rows)), ("random", range(1, rows))):
            ids = random.Random(1).sample(among, min(CHANGES, len(among)))
            _change(report, bench, table, theirs, keys, ids)
        bench.ours("verify")


def _change(report, bench, table, theirs, keys, ids):
    before = {snapshot.snapshot_id for snapshot in table.snapshots()}
    bench.source.execute(f"UPDATE {ORDERS.name} SET {ORDERS.update} WHERE {ORDERS.among_sql(ids)}")
    ours = bench.ours()
    news = [snapshot for snapshot in table.refresh().snapshots() if snapshot.snapshot_id not in before]
    written = sum(int(snapshot.summary["added-records"]) for snapshot in news)
    changed = table.scan(f"id in ({', '.join(map(str, ids))})").to_arrow()
    start = time.perf_counter()
    theirs.upsert(changed, ["id"])
    upsert = time.perf_counter() - start
    figure = (
        f"{ours.seconds:.1f} s, {ours.megabytes} MB, {written / len(ids):.0f} rows written for each; "
        f"upsert {upsert:.1f} s"
    )
    report.judge(f"Iceberg: {len(ids):,} {keys} keys", figure, "10x faster", met=ours.seconds * 10 <= upsert)
