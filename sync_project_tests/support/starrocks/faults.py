"""What a test can make go wrong.

Each method that returns a `Fault` takes these keywords to choose its calls:

- `op`: one or several of "stream_load", "begin", "load", "prepare", "commit", "rollback", "state" and "sql".
  Unless a method says otherwise, the calls that commit a load: "stream_load" and "commit".
- `database`, `table`: exact names.
- `label`, `sql`: regular expressions to search for. `sql` implies `op="sql"`.
- `nth`: the first matching call to hit, from 1. `times`: how many to hit from there on (`math.inf` for all).
"""

import contextlib
import math
import re
import threading
from dataclasses import dataclass

from .errors import StarRocksError, TableDropped

OPERATIONS = ("stream_load", "begin", "load", "prepare", "commit", "rollback", "state", "sql")
# What a statement is told while nodes are down or slow. In the first, the planner has dropped the cause.
OUTAGES = (
    "Build Exec OlapScanNode fail, scan info is invalid",
    "Backend node not found. Check if any backend node is down.",
    "Compute node not found. Check if any compute node is down.",
    "Tablet lost replicas. Check if any backend is down or not. tablet_id: 10123",
    "Backend 10001 is down",
    "StarRocks planner use long time 3000 ms in logical phase",
    "Table creation timed out. unfinished replicas(1/1)",
)
_COMMITTING = ("stream_load", "commit")


@dataclass(frozen=True)
class Call:
    op: str
    database: str | None = None
    table: str | None = None
    label: str = ""
    sql: str = ""


class Fault:
    def __init__(self, kind, detail, op, *, database=None, table=None, label="", sql="", nth=1, times=1):
        self.kind, self.detail = kind, detail
        self._operations = ("sql",) if sql else (op,) if isinstance(op, str) else tuple(op)
        assert set(self._operations) <= set(OPERATIONS), f"op must be among {OPERATIONS}"
        self._database, self._table, self._label, self._sql = database, table, label, sql
        self._to_skip, self._times = nth - 1, times
        self.calls = []  # those that it has hit
        self.released = threading.Event()
        self.aborts = False
        self.unpublished = []

    @property
    def fired(self):
        return len(self.calls)

    def release(self, abort=False):
        """Hit no more calls, and let a held call go on (or fail, with `abort`) or its rows appear."""
        self.aborts = abort
        self.released.set()
        for transaction in self.unpublished:
            transaction.visible_at = 0

    def hits(self, call):
        if (
            self.released.is_set()
            or self.fired >= self._times
            or call.op not in self._operations
            or self._database not in (None, call.database)
            or self._table not in (None, call.table)
            or not re.search(self._label, call.label)
            or not re.search(self._sql, call.sql, re.IGNORECASE | re.DOTALL)
        ):
            return False
        self._to_skip -= 1
        if self._to_skip < 0:
            self.calls.append(call)
        return self._to_skip < 0


class ChangeEvent:
    """The faults that have hit one call."""

    def __init__(self, cluster, faults):
        self._cluster, self._faults = cluster, faults

    def of_kind(self, kind):
        return [fault for fault in self._faults if fault.kind == kind]

    def fail_if_told(self):
        for fault in self._faults:
            if fault.kind == "fail" or (fault.kind == "hold" and fault.aborts):
                raise StarRocksError(fault.detail if fault.kind == "fail" else "Cancelled")

    def commit(self, transaction):
        visible_at = 0
        for fault in self.of_kind("publish_timeout"):
            if not fault.released.is_set():
                visible_at = self._cluster.time() + fault.detail
                fault.unpublished.append(transaction)
        self._cluster.commit(transaction, visible_at)
        if self.of_kind("status_unknown"):
            raise StarRocksError(
                "Transaction status unknown, you can retry with same label. THRIFT_EAGAIN (timed out)"
            )


class Faults:
    def __init__(self, cluster):
        self._cluster = cluster
        self._faults = []
        self._cancellations = []
        self.frontends = []
        self.query_listener = None
        self.alter_polls = 1  # how many SHOW ALTER polls find each new job unfinished; math.inf holds it

    def drop_before_commit(self, **match):
        """Close the connection without doing what was asked. A plain load is aborted."""
        return self._add("drop_before", None, match)

    def drop_after_commit(self, **match):
        """Do what was asked, and lose the reply."""
        return self._add("drop_after", None, match)

    def status_unknown(self, **match):
        """Commit, and answer with a failure that says "Transaction status unknown"."""
        return self._add("status_unknown", None, match)

    def publish_timeout(self, seconds=0.5, **match):
        """Commit, but show the rows only after `seconds` or the next commit; with math.inf, on `release()`."""
        return self._add("publish_timeout", seconds, match)

    def fail(self, message, **match):
        """Refuse the call with `message`. Its transaction is aborted unless it is prepared."""
        return self._add("fail", message, match)

    def too_many_versions(self, **match):
        """Refuse a plain load or a prepare, as a tablet does when compaction lags."""
        message = (
            "Failed to load data into tablet 10123, because of too many versions, current/limit: 1001/1000."
        )
        return self.fail(message, **{"op": ("stream_load", "prepare")} | match)

    def hold(self, drop=False, **match):
        """Keep the call waiting (a load: RUNNING) until `release()`. With `drop`, hang up on the client first."""
        return self._add("hold", drop, match)

    def call(self, hook, when="before", **match):
        """Run `hook(call)` "before" the call takes effect, or "after" that and before the reply."""
        assert when in ("before", "after")
        return self._add(when, hook, match)

    def evict_labels(self, database=None):
        """Forget every finished label."""
        with self._cluster as cluster:
            for each in [cluster.database(database)] if database else cluster.databases.values():
                cluster.evict_labels(each, keep=0)

    def advance_clock(self, seconds):
        """Move on the time of now(), of transaction timeouts and of label expiry."""
        self._cluster.clock_offset += seconds

    def stop_frontend(self, index=0):
        """Close `http_ports[index]`. The first frontend still running is the leader."""
        self.frontends[index].stop()

    def start_frontend(self, index=0):
        self.frontends[index].start()

    def stop_queries(self):
        """Close the query port and every connection to it."""
        self.query_listener.stop()

    def start_queries(self):
        self.query_listener.start()

    def cancel_next_alter(self, message="schema change task failed after try three times"):
        self._cancellations.append(message)

    def finish_alters(self):
        """End the running schema changes now, unless they wait for a transaction."""
        with self._cluster as cluster:
            for database in cluster.databases.values():
                for job in database.jobs:
                    job.polls_left = -math.inf
                    job.advance(cluster)

    def clear(self):
        """Release and remove every fault."""
        with self._cluster:
            for fault in self._faults:
                if not fault.released.is_set():
                    fault.release()
            self._faults, self._cancellations, self.alter_polls = [], [], 1

    def next_alter(self):
        return self.alter_polls, self._cancellations.pop(0) if self._cancellations else None

    @contextlib.contextmanager
    def step(self, call, hang_up=None):
        """Wrap the work of a call. Hooks and holds run unlocked, so that the test can query meanwhile."""
        with self._cluster:
            step = ChangeEvent(self._cluster, [fault for fault in self._faults if fault.hits(call)])
        for fault in step.of_kind("before"):
            fault.detail(call)
        for fault in step.of_kind("hold"):
            if fault.detail and hang_up:
                hang_up()
            fault.released.wait()
        if step.of_kind("drop_before"):
            raise TableDropped
        try:
            yield step
        finally:
            for fault in step.of_kind("after"):
                fault.detail(call)
            if step.of_kind("drop_after"):
                raise TableDropped

    def _add(self, kind, detail, match):
        fault = Fault(kind, detail, **{"op": _COMMITTING} | match)
        self._faults.append(fault)
        return fault
