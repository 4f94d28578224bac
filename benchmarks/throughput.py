"""The first copy and a backlog of changes, beside the floors."""

from statistics import median

from benchmarks.backlog import Backlog
from benchmarks.floors import Floor
from benchmarks.rig import rig
from benchmarks.shapes import DOCUMENTS, ORDERS, TEXT_KEYED, WIDE

_MOST_MEGABYTES = 600


def copy_and_backlog(report, rows):
    with rig() as bench:
        floor, backlog = Floor(bench, ORDERS), Backlog(ORDERS, rows)
        copy = _copy(report, bench, floor, backlog, most=1.5)
        verifying = sorted((bench.ours("verify") for _ in range(3)), key=lambda cost: cost.seconds)[1]
        figure = f"{verifying.seconds:.1f} s; {verifying.megabytes} MB"
        report.judge(
            "verify, median of 3", figure, "the first copy's time", met=verifying.seconds <= copy.seconds
        )
        peak = max(copy.megabytes, _apply(report, bench, floor, backlog, most=1.5).megabytes)
        report.judge("peak memory", f"{peak} MB", f"{_MOST_MEGABYTES} MB", met=peak < _MOST_MEGABYTES)
        idle = median(bench.ours().seconds for _ in range(5))
        report.judge("run --once with nothing to do, median of 5", f"{idle:.2f} s", "1.5 s", met=idle < 1.5)


def single_rows(report, rows):
    with rig() as bench:
        floor, backlog = Floor(bench, ORDERS), Backlog(ORDERS, rows)
        bench.fill(ORDERS, rows)
        floor.copy()
        bench.ours()
        backlog.write_row_by_row(bench.source)
        floor_seconds, cost = floor.apply(backlog), bench.ours()
        bench.require_equal(ORDERS)
        report.beside_floor(f"backlog of {rows:,} single-row transactions", cost, floor_seconds, 1.0)


def tenfold(report, rows):
    small, large = (_alone(count) for count in (rows, 10 * rows))
    for work, one, ten in zip(("first copy", "backlog", "verify"), small, large, strict=True):
        ratio = ten.seconds / one.seconds
        figure = f"{ten.seconds:.1f} s = {ratio:.1f}x {one.seconds:.1f} s; {ten.megabytes} MB to {one.megabytes} MB"
        met = ratio <= 11 and ten.megabytes < _MOST_MEGABYTES
        report.judge(
            f"{work} at {10 * rows:,} rows against {rows:,}", figure, f"11x and {_MOST_MEGABYTES} MB", met=met
        )


def other_shapes(report, rows):
    for title, shape, count in (
        ("text key", TEXT_KEYED, rows),
        ("200 columns", WIDE, rows // 10),
        ("2 kB of JSON", DOCUMENTS, rows // 10),
    ):
        with rig() as bench:
            floor, backlog = Floor(bench, shape), Backlog(shape, count)
            _copy(report, bench, floor, backlog, f"{title}: ")
            _apply(report, bench, floor, backlog, f"{title}: ")
    # Only MySQL logs JSON in a binary form. It may be emulated, so the clock would time the server.
    with rig("8.0") as bench:
        backlog = Backlog(DOCUMENTS, rows // 50)
        bench.fill(DOCUMENTS, backlog.rows)
        copy = bench.ours()
        backlog.write(bench.source)
        changes = bench.ours()
        bench.require_equal(DOCUMENTS)
        figure = f"first copy {copy.cpu_seconds:.1f} s, backlog {changes.cpu_seconds:.1f} s; {changes.megabytes} MB"
        report.tell(f"2 kB of JSON on MySQL 8.0, {backlog.rows:,} rows, our CPU time", figure)


def _copy(report, bench, floor, backlog, title="", most=None):
    bench.fill(backlog.shape, backlog.rows)
    floor_seconds, cost = floor.copy(), bench.ours()
    bench.require_equal(backlog.shape)
    report.beside_floor(f"{title}first copy of {backlog.rows:,} rows", cost, floor_seconds, most)
    return cost


def _apply(report, bench, floor, backlog, title="", most=None):
    backlog.write(bench.source)
    floor_seconds, cost = floor.apply(backlog), bench.ours()
    bench.require_equal(backlog.shape)
    report.beside_floor(f"{title}backlog of {backlog.rows:,} changes", cost, floor_seconds, most)
    return cost


def _alone(rows):
    with rig() as bench:
        bench.fill(ORDERS, rows)
        copy = bench.ours()
        Backlog(ORDERS, rows).write(bench.source)
        changes = bench.ours()
        bench.require_equal(ORDERS)
        return copy, changes, bench.ours("verify")
