import subprocess
import sys
import threading

import pytest

from harness.binlogs import only_on, purge_log
from harness.syncing import numbers, unlogged
from sync_project.connectors.mysql.source.position import BinlogPosition
from sync_project.engine.runtime.runner import run_sync
from sync_project.interfaces.reports import Goal, Observer

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]

TEXT = "x" * 80
# A child of this small process does not start out with the test run's own peak.
_MEASURE = """import resource, subprocess, sys
subprocess.run([sys.executable.rpartition("/")[0] + "/sync-project", "run", "--once"], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def peak_megabytes_of_one_run(sync):
    folder = sync.path.parent.parent
    output = subprocess.check_output([sys.executable, "-c", _MEASURE], cwd=folder, text=True)
    assert "Copying again" not in output
    return int(output.split()[-1]) // 1024


@pytest.mark.parametrize("compressed", [False, True], ids=["plain", "compressed"])
def test_five_million_rows_in_one_transaction_take_under_600_mb(sync, source, compressed, record_property):
    mariadb = source.server.flavor == "mariadb"
    source.execute("CREATE TABLE t (id INT PRIMARY KEY, h BIGINT, v VARCHAR(99))")
    source.execute(f"CREATE TABLE seed (n INT PRIMARY KEY); INSERT INTO seed SELECT n FROM {numbers(2500)}")
    sync.once()
    if not mariadb:
        # An emulated server takes too long to store so many rows, and BLACKHOLE logs them all the same.
        source.execute(unlogged("ALTER TABLE t ENGINE=BLACKHOLE"))
    if compressed:
        only_on(source, "mariadb", "8.0", "8.4", "9")
        source.execute(
            "SET GLOBAL log_bin_compress = ON" if mariadb else "SET binlog_transaction_compression = ON"
        )
    try:
        source.execute(
            f"""INSERT INTO t SELECT a.n * 2500 + b.n, (a.n * 2500 + b.n) * 982451653987, '{TEXT}'
               FROM seed AS a STRAIGHT_JOIN seed AS b WHERE a.n < 2000"""
        )
    finally:
        source.execute("SET GLOBAL log_bin_compress = OFF" if mariadb else "DO 0")

    peak = peak_megabytes_of_one_run(sync)

    record_property("peak_megabytes", peak)
    assert peak < 600
    assert sync.target.execute("SELECT count(*) FROM t WHERE h = id * 982451653987 AND v = %s", [TEXT]) == [
        (5_000_000,)
    ]


def test_a_checkpoint_past_4_gib_is_resumed_with_nothing_repeated(sync, source, target):
    source.execute(
        """CREATE TABLE bag (v LONGTEXT); CREATE TABLE ballast (id INT PRIMARY KEY, n INT, v LONGBLOB);
           INSERT INTO ballast VALUES (1, 0, REPEAT('x', 8 << 20))"""
    )
    sync.write(f"CREATE TABLE bag AS TABLE src.{source.name}.bag;").once()
    # The 9 MB fill a batch, so one ends with this transaction, before the log moves on to its next file.
    source.execute(
        f"BEGIN; {'UPDATE ballast SET n = n + 1;' * 257} INSERT INTO bag VALUES (REPEAT('x', 9 << 20)); COMMIT"
    )
    stop = threading.Event()

    class Stopper(Observer):
        def tick(self):
            if target.execute("SELECT 1 FROM bag"):
                stop.set()

    try:
        run_sync(sync.plan, Goal(follow=True), Stopper(), stop)
        ((position,),) = target.execute("SELECT position FROM _sync.checkpoints")
        assert BinlogPosition.load(position).point.offset > 1 << 32

        source.execute("INSERT INTO bag VALUES ('later')")
        assert sync.settle("bag") == []
    finally:
        purge_log(source.server)
