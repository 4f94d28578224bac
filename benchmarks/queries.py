"""An INSERT with a filter and a computed column, beside a plain sync of the same table."""

from dataclasses import replace
from statistics import median

from benchmarks.backlog import Backlog
from benchmarks.rig import rig
from benchmarks.shapes import ORDERS, Column
from harness.syncing import Sync

_ROUNDS = 3
_FILTERS = {"half": "total >= 50000", "nine tenths": "total >= 10000"}
_LEAST_SHARES = {"half": 0.7, "nine tenths": 0.8}
_TWICE = Column("twice", "", "numeric(14, 2)", "", "total * 2")
_RESULTS = replace(ORDERS, columns=(*ORDERS.columns, _TWICE))


def filters(report, rows):
    with rig() as bench:
        bench.fill(ORDERS, rows)
        rounds = [
            {
                passing: _sync(bench, f"sync_{number}_{n}", passing)
                for n, passing in enumerate([None, *_FILTERS])
            }
            for number in range(_ROUNDS)
        ]
        _compare(report, bench, rounds, "first copy")
        Backlog(ORDERS, rows).write(bench.source)
        _compare(report, bench, rounds, "backlog")


def _sync(bench, name, passing):
    sync = Sync(bench.folder, bench.source, bench.new_target(), name)
    if passing:
        columns = ", ".join(f"{column.name} {column.type_there}" for column in _RESULTS.columns)
        sync.target.execute(f"CREATE TABLE orders ({columns}, PRIMARY KEY (id))")
        sync.write(f"INSERT INTO orders SELECT *, {_TWICE.printed} FROM src.orders WHERE {_FILTERS[passing]}")
    return name, sync.target


def _compare(report, bench, rounds, work):
    """They take turns, so that a slow minute of the machine falls on all alike."""
    times = [
        {passing: _seconds(bench, passing, *sync) for passing, sync in syncs.items()} for syncs in rounds
    ]
    plain = median(seconds[None] for seconds in times)
    for passing, least in _LEAST_SHARES.items():
        own = median(seconds[passing] for seconds in times)
        measure = f"INSERT that keeps {passing}: {work}, median of {_ROUNDS}"
        figure = (
            f"{own:.1f} s = {plain / own:.0%} of the throughput of a plain sync, which takes {plain:.1f} s"
        )
        report.judge(measure, figure, f"{least:.0%}", met=plain / own >= least)


def _seconds(bench, passing, name, target):
    seconds = bench.ours("run", name, "--once").seconds
    bench.require_equal(_RESULTS if passing else ORDERS, target, where=_FILTERS.get(passing, "TRUE"))
    return seconds
