"""The copy of an INSERT that keeps few rows or columns, beside one with the same results that reads everything."""

from dataclasses import replace
from statistics import median

from benchmarks.rig import rig
from benchmarks.shapes import ORDERS
from harness.syncing import Sync

_ROUNDS = 3
_NARROW = replace(ORDERS, columns=tuple(c for c in ORDERS.columns if c.name in ("id", "total")))
_QUERIES = {"1% of the rows": (ORDERS, "total >= 99000"), "2 columns of 11": (_NARROW, "TRUE")}
# No source is sent a CASE, and this one names every column.
_READING_ALL = (
    f"CASE WHEN TRUE THEN {{}} ELSE {' AND '.join(f'{c.name} IS NULL' for c in ORDERS.columns)} END"
)


def few_rows_or_columns(report, rows):
    with rig() as bench:
        bench.fill(ORDERS, rows)
        for number, (kept, (shape, where)) in enumerate(_QUERIES.items()):
            rounds = [
                (
                    *copy_seconds(bench, f"part_{number}_{turn}", shape, where, where),
                    *copy_seconds(bench, f"all_{number}_{turn}", shape, where, _READING_ALL.format(where)),
                )
                for turn in range(_ROUNDS)
            ]
            part, part_start, whole, whole_start = map(median, zip(*rounds, strict=True))
            net = (part - part_start) / (whole - whole_start)
            report.judge(
                f"INSERT that keeps {kept}: first copy, median of {_ROUNDS}",
                f"{part:.1f} s = {part / whole:.0%} of {whole:.1f} s for reading all; {net:.0%} without start-up",
                "a third",
                met=3 * part <= whole,
            )


def copy_seconds(bench, name, shape, where, condition):
    """Those of the copy, and those of a run with nothing to do."""
    sync = Sync(bench.folder, bench.source, bench.new_target(), name)
    columns = ", ".join(f"{column.name} {column.type_there}" for column in shape.columns)
    sync.target.execute(f"CREATE TABLE orders ({columns}, PRIMARY KEY (id))")
    names = ", ".join(column.name for column in shape.columns)
    sync.write(f"INSERT INTO orders SELECT {names} FROM src.orders WHERE {condition}")
    seconds = [bench.ours("run", name, "--once").seconds for _ in range(2)]
    bench.require_equal(shape, sync.target, where=where)
    return seconds
