"""Each peer beside us, on the same servers and rows. One that cannot be had or fails is reported as such."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.backlog import Backlog
from benchmarks.peers import chameleon, copiers
from benchmarks.peers.debezium import Debezium
from benchmarks.rig import BenchmarkError, rig
from benchmarks.shapes import ORDERS
from harness.programs import SetupError


def on_mariadb(report, rows):
    with rig("mariadb", *chameleon.SOURCE_OPTIONS) as bench, tempfile.TemporaryDirectory() as home:
        bench.fill(ORDERS, rows)
        ours = bench.ours().seconds
        bench.require_equal(ORDERS)
        for name, copy in (("pgloader", copiers.pgloader), ("Sling", copiers.sling), ("dlt", copiers.dlt)):
            with _trying(report, measure := f"{name}: first copy of {rows:,} rows"):
                cost, schema = copy(bench, ORDERS, target := bench.new_target())
                report.tell(measure, _beside_us(cost.seconds, ours, _flaw(bench, target, schema)))
        with _trying(report, "pg_chameleon"):
            peer, backlog = chameleon.Chameleon(bench, Path(home)), Backlog(ORDERS, rows)
            figure = _beside_us(peer.copy(), ours, _flaw(bench, peer.target, chameleon.SCHEMA))
            report.tell(f"pg_chameleon: first copy of {rows:,} rows", figure)
            backlog.write(bench.source)
            figure = _beside_us(
                peer.follow(backlog), bench.ours().seconds, _flaw(bench, peer.target, chameleon.SCHEMA)
            )
            report.tell(f"pg_chameleon: backlog of {rows:,} changes", figure)
        bench.require_equal(ORDERS)


def on_mysql(report, rows):
    backlog = Backlog(ORDERS, rows // 5)
    with rig("8.0") as bench:
        bench.fill(ORDERS, backlog.rows)
        bench.ours()
        with _trying(report, measure := f"Debezium, with no sink: backlog of {backlog.rows:,} on MySQL 8.0"):
            (peer := Debezium(bench)).copy(backlog.rows)
            backlog.write(bench.source)
            report.tell(measure, _beside_us(peer.follow(backlog), bench.ours().seconds, ""))
        bench.require_equal(ORDERS)


@contextmanager
def _trying(report, measure):
    try:
        yield
    except (SetupError, BenchmarkError) as error:
        report.tell(measure, f"not measured. {error}")


def _flaw(bench, target, schema):
    try:
        bench.require_equal(ORDERS, target, schema)
    except BenchmarkError as error:
        return f". {error}"
    return ""


def _beside_us(seconds, ours, flaw):
    return f"{seconds:.1f} s = {seconds / ours:.1f}x our {ours:.1f} s{flaw}"
