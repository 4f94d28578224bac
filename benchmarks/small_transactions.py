"""From a commit until it is visible, beside sysbench's writes to many tables: on loopback, and over a network."""

import subprocess
import time
from statistics import quantiles

from benchmarks import sysbench
from benchmarks.rig import BenchmarkError, rig
from harness.distance import DistantPort

_RATE, _SECONDS = 200, 40
_ROUND_TRIP_SECONDS = 0.02
_MOST_ROUND_TRIPS, _MOST_NEAR_SECONDS = 10, 0.05
_LOOK_SECONDS, _PAUSE_SECONDS = 0.003, 0.037


def near_and_far(report, _rows):
    with rig() as bench:
        sysbench.run(bench, "prepare")
        bench.source.execute("CREATE TABLE beat (id INT PRIMARY KEY, n INT); INSERT INTO beat VALUES (1, 0)")
        bench.ours()
        median, high = _lags(bench)
        report.judge(
            f"lag beside sysbench on {sysbench.TABLES} tables, on loopback",
            f"p50 {1000 * median:.0f} ms, p99 {1000 * high:.0f} ms",
            f"p99 {1000 * _MOST_NEAR_SECONDS:.0f} ms",
            met=high <= _MOST_NEAR_SECONDS,
        )
        with DistantPort(bench.postgres.port, _ROUND_TRIP_SECONDS) as distant:
            bench.sync.write(target_options={"endpoint": f"127.0.0.1:{distant.port}"})
            median, high = _lags(bench)
        trips = median / _ROUND_TRIP_SECONDS
        report.judge(
            f"the same, the target {1000 * _ROUND_TRIP_SECONDS:.0f} ms of round trip away",
            f"p50 {1000 * median:.0f} ms = {trips:.1f} round trips, p99 {1000 * high:.0f} ms",
            f"{_MOST_ROUND_TRIPS} round trips",
            met=trips <= _MOST_ROUND_TRIPS,
        )
        if differences := bench.sync.differences():
            raise BenchmarkError(f"The copy differs: {differences[0]}")


def _lags(bench):
    """The median and the 99th percentile, in seconds. The first tenth warms up."""
    lags = []
    with bench.sync.process(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        _lag(bench)
        with sysbench.running(bench, f"--rate={_RATE}", f"--time={_SECONDS}", "run") as traffic:
            while traffic.poll() is None:
                lags.append(_lag(bench))
                time.sleep(_PAUSE_SECONDS)
        _lag(bench)
    cuts = quantiles(lags[len(lags) // 10 :], n=100)
    return cuts[49], cuts[98]


def _lag(bench):
    wanted, start = bench.source.execute("SELECT n + 1 FROM beat")[0][0], time.perf_counter()
    bench.source.execute(f"UPDATE beat SET n = {wanted}")
    while bench.target.execute("SELECT n FROM beat") != [(wanted,)]:
        if time.perf_counter() - start > 60:
            raise BenchmarkError("A change has not arrived.")
        time.sleep(_LOOK_SECONDS)
    return time.perf_counter() - start
