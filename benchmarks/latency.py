"""From a commit at the source until the row can be read in the target, under `sync-project up`."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles

from benchmarks.rig import rig
from benchmarks.shapes import ORDERS
from examples.demo.dagster_service import DagsterService
from harness.servers import free_port
from harness.waiting import wait_until
from sync_project.operations.status import read_status

_ROWS, _RATE, _SECONDS = 1000, 1000, 90
_LOOK_SECONDS = 0.005
_IDLE_SPELLS = 3


def under_dagster(report, _rows):
    with rig() as bench:
        bench.fill(ORDERS, _ROWS)
        bench.ours()
        with DagsterService(bench.folder, free_port()):
            delays_of(bench, _ROWS + 1, 1)  # until Dagster is up
            cuts = quantiles(delays := delays_of(bench, _ROWS + 2, _RATE * _SECONDS), n=100)
            figure = f"p50 {1000 * cuts[49]:.0f} ms, p99 {1000 * cuts[98]:.0f} ms, most {1000 * max(delays):.0f} ms"
            met = cuts[49] < 0.3 and cuts[98] < 1
            report.judge(
                f"commit to visible, {_RATE:,} transactions/s for {_SECONDS} s",
                figure,
                "300 ms and 1 s",
                met=met,
            )
            firsts = []
            for spell in range(_IDLE_SPELLS):
                wait_until(lambda: time.sleep(1) or read_status(bench.sync.plan).holder is None, timeout=900)
                time.sleep(
                    10 + 2 * spell
                )  # so that the change meets the sensor at different points of its round
                firsts += delays_of(bench, _ROWS + 2 + _RATE * _SECONDS + spell, 1)
            figure = ", ".join(f"{seconds:.1f} s" for seconds in firsts)
            report.judge(
                "first change after the run has ended for idleness", figure, "2 s", met=max(firsts) < 2
            )
        bench.require_equal(ORDERS)


def delays_of(bench, first, count):
    """Inserts rows at the rate, each in its own transaction, and returns how long each took to show."""
    with ThreadPoolExecutor(1) as pool:
        seen = pool.submit(_sightings, bench.target, first, count)
        start, committed = time.perf_counter(), []
        for n in range(count):
            time.sleep(max(0, start + n / _RATE - time.perf_counter()))
            bench.source.execute(ORDERS.insert_sql(f"(SELECT {first + n} AS seq) AS one"))
            committed.append(time.perf_counter())
        if committed[-1] - start > 1.02 * count / _RATE + 1:
            raise TimeoutError(f"The source took {committed[-1] - start:.0f} s for {count:,} transactions.")
        return [shown - at for shown, at in zip(seen.result(), committed, strict=True)]


def _sightings(target, first, count):
    seen, deadline = [], time.perf_counter() + count / _RATE + 180
    while len(seen) < count:
        ((last,),) = target.execute(f"SELECT max(id) FROM {ORDERS.name}")
        seen += [now := time.perf_counter()] * (last - first + 1 - len(seen))
        if now > deadline:
            raise TimeoutError("The rows have not arrived.")
        time.sleep(_LOOK_SECONDS)
    return seen
