"""Deletes of rows that have no children, from a table whose deletes cascade and from one like it."""

from dataclasses import replace

from benchmarks.rig import BenchmarkError, rig
from benchmarks.shapes import ORDERS

_MOST = 2
_PLAIN = replace(ORDERS, name="plain")


def childless_parents(report, rows):
    count = rows // 5
    with rig() as bench:
        for shape in (ORDERS, _PLAIN):
            bench.fill(shape, 3 * count)
        bench.source.execute(
            f"""CREATE TABLE items (id INT PRIMARY KEY, parent BIGINT,
                  FOREIGN KEY (parent) REFERENCES orders (id) ON DELETE CASCADE);
                INSERT INTO items SELECT seq, seq FROM seq_1_to_{count}"""
        )
        bench.ours()
        for first, size in ((count + 1, 1), (2 * count + 1, 100)):
            plain, cascading = (_deleting(bench, shape, first, count, size) for shape in (_PLAIN, ORDERS))
            report.judge(
                f"{count:,} deletes of parents, {size} in a transaction",
                f"{cascading:.1f} s = {cascading / plain:.2f}x plain deletes' {plain:.1f} s",
                f"{_MOST}x",
                met=cascading <= _MOST * plain,
            )
        if differences := bench.sync.differences():
            raise BenchmarkError(f"The copy differs: {differences[0]}")


def _deleting(bench, shape, first, count, size):
    bench.source.execute(
        f"""FOR step IN 0 .. {count // size - 1} DO
              DELETE FROM {shape.name} WHERE id >= {first} + step * {size} AND id < {first + size} + step * {size};
            END FOR"""
    )
    return bench.ours().seconds
