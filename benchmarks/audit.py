"""What the rolling comparison costs a sync while a pass is always due, at the default budget."""

import subprocess
import time
from statistics import quantiles

from benchmarks.backlog import Backlog
from benchmarks.latency import delays_of
from benchmarks.rig import BenchmarkError, rig
from benchmarks.shapes import ORDERS
from harness.waiting import wait_until
from sync_project.operations.status import read_status

_TRANSACTIONS = 30_000
_MOST = 1.1


def cost(report, rows):
    without, beside = _measure(report, rows, "off"), _measure(report, rows, "1 s")
    titles = (f"backlog of {rows:,} changes", *(f"{cut} at 1,000 transactions/s" for cut in ("p50", "p99")))
    for title, plain, audited in zip(titles, without, beside, strict=True):
        figure = f"{audited:.3f} s = {audited / plain:.2f}x the {plain:.3f} s with none"
        report.judge(f"{title}, beside a comparison", figure, f"{_MOST}x", met=audited <= _MOST * plain)


def _measure(report, rows, interval):
    with rig() as bench:
        bench.fill(ORDERS, rows)
        bench.sync.write(settings={"verify.interval": "off"})
        bench.ours()
        Backlog(ORDERS, rows).write(bench.source)
        bench.sync.write(settings={"verify.interval": interval})
        bench.settle()
        last, began = rows + rows // 2, time.perf_counter()
        newest = f"SELECT max(id) FROM {ORDERS.name}"
        with bench.sync.process(stdout=subprocess.DEVNULL):
            wait_until(lambda: bench.target.execute(newest) == [(last,)], timeout=600)
            backlog = time.perf_counter() - began
            bench.settle()
            cuts = quantiles(delays_of(bench, last + 1, _TRANSACTIONS), n=100)
        bench.require_equal(ORDERS)
        if interval != "off":
            _tell_speed(report, bench)
        return backlog, cuts[49], cuts[98]


def _tell_speed(report, bench):
    """The other way to compare would be to have each server digest its rows."""
    audit = read_status(bench.sync.plan).mappings[0].audit
    findings = audit.last or (audit.current and audit.current.findings)
    if not findings or audit.mended:
        raise BenchmarkError("The comparison did not run, or raised a false alarm.")
    report.tell("comparing ranges, for 1M rows", f"{1e6 * findings.seconds / findings.rows:.1f} s")
    ((rows,),) = bench.source.execute(f"SELECT count(*) FROM {ORDERS.name}")
    here, there = ORDERS.checksums_sql(ORDERS.name)
    source = bench.seconds(lambda: bench.source.execute(here))
    target = bench.seconds(lambda: bench.target.execute(there))
    report.tell(
        "digesting at the servers, for 1M rows",
        f"source {1e6 * source / rows:.1f} s, target {1e6 * target / rows:.1f} s",
    )
