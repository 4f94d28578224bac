"""The decoder alone, on one core: row events that are in memory, to Arrow."""

import time
from contextlib import closing

from benchmarks.backlog import Backlog
from benchmarks.rig import BenchmarkError, rig
from benchmarks.shapes import ORDERS
from harness.binlogs import log_end
from sync_project.connectors.mysql import describing
from sync_project.connectors.mysql.decoding._kernel import ROWS_EVENT_TYPES
from sync_project.connectors.mysql.source.binlog import events
from sync_project.connectors.mysql.source.binlog.dump import Dump
from sync_project.connectors.mysql.source.binlog.tracker import decoder_for
from sync_project.connectors.mysql.source.position import LogPoint
from sync_project.model.schema import TableName

_EVENTS_AT_A_TIME = 1000


def decoding(report, rows):
    with rig() as bench:
        backlog = Backlog(ORDERS, rows // 5)
        bench.fill(ORDERS, backlog.rows)
        start = LogPoint(*log_end(bench.source.server))
        backlog.write(bench.source)
        with closing(bench.sync.plan.sources[0].connect()) as source:
            server, logged = source._server, []
            with closing(Dump(server, start, follow=False)) as dump:
                while not dump.ended:
                    logged += [event for _, event in dump.read(1)]
            definition = describing.describe(server, TableName(bench.source.name, ORDERS.name)).definition
            decoder = decoder_for(server, definition, next(e for e in logged if e[4] == events.TABLE_MAP))
    changes = [event for event in logged if event[4] in ROWS_EVENT_TYPES]
    began = time.process_time()
    images = sum(
        len(run.rows)
        for n in range(0, len(changes), _EVENTS_AT_A_TIME)
        for run in decoder.decode(changes[n:][:_EVENTS_AT_A_TIME])
    )
    rate = backlog.rows / (time.process_time() - began)
    if images != backlog.rows * 7 // 5:  # an update has two
        raise BenchmarkError(f"The kernel gave {images:,} row images for {backlog.rows:,} changes.")
    report.judge("kernel alone, one core", f"{rate:,.0f} changes/s", "1,500,000", met=rate >= 1_500_000)
