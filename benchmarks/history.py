"""A table with 'sink.mode' = 'history' beside a plain sync, on PostgreSQL and in a DuckDB file."""

from statistics import median

from benchmarks.backlog import Backlog
from benchmarks.embedded import require_equal_file, rows_in_file, write_script
from benchmarks.rig import BenchmarkError, rig
from benchmarks.shapes import ORDERS
from harness.syncing import Sync

_ROUNDS = 3
_LEAST_SHARE = 0.5
_MODES = ("mirror", "history")
_ENDED = f"SELECT count(_valid_to) FROM {ORDERS.name}"
_LIVE = {"mirror": "TRUE", "history": "_valid_to IS NULL"}


class _OnPostgres:
    label = "PostgreSQL"

    def __init__(self, bench, name, mode):
        self.name, self._bench, self._target = name, bench, bench.new_target()
        Sync(bench.folder, bench.source, self._target, name).write(settings={"sink.mode": mode})

    def require_equal(self, among):
        self._bench.require_equal(ORDERS, self._target, among=among)

    def rows(self, query):
        return self._target.execute(query)


class _InFile:
    label = "DuckDB"

    def __init__(self, bench, name, mode):
        self.name, self._bench = name, bench
        write_script(bench, name, mode)

    def require_equal(self, among):
        require_equal_file(self._bench, self.name, among)

    def rows(self, query):
        return rows_in_file(self._bench, self.name, query)


def beside_mirror(report, rows):
    with rig() as bench:
        bench.fill(ORDERS, rows)
        targets = {
            kind.label: [
                {mode: kind(bench, f"{kind.label.lower()}_{mode}_{n}", mode) for mode in _MODES}
                for n in range(_ROUNDS)
            ]
            for kind in (_OnPostgres, _InFile)
        }
        for label, rounds in targets.items():
            _compare(report, bench, rounds, f"History on {label}: first copy", ended=0)
        Backlog(ORDERS, rows).write(bench.source)
        for label, rounds in targets.items():
            _compare(report, bench, rounds, f"History on {label}: backlog", ended=rows // 2)


def _compare(report, bench, rounds, measure, ended):
    """They take turns, so that a slow minute of the machine falls on both alike."""
    times = {mode: [] for mode in _MODES}
    for syncs in rounds:
        for mode, sync in syncs.items():
            times[mode].append(bench.ours("run", sync.name, "--once").seconds)
            sync.require_equal(_LIVE[mode])
        if (found := syncs["history"].rows(_ENDED)[0][0]) != ended:
            raise BenchmarkError(f"The history has {found} old versions, and should have {ended}.")
    plain, own = (median(times[mode]) for mode in _MODES)
    figure = f"{own:.1f} s = {plain / own:.0%} of the throughput of a plain sync, which takes {plain:.1f} s"
    report.judge(
        f"{measure}, median of {_ROUNDS}", figure, f"{_LEAST_SHARE:.0%}", met=plain / own >= _LEAST_SHARE
    )
