"""The engine's reports, written to a run's log and to the assets' history."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial

import dagster as dg

from sync_project.interfaces.plan import SyncPlan, TableMapping
from sync_project.interfaces.reports import Observer, TableStatus
from sync_project.model.status import Phase
from sync_project.orchestration.assets.news import report_if_new, report_new_columns
from sync_project.orchestration.background import in_background
from sync_project.orchestration.discovery import Label
from sync_project.orchestration.recorder import Recorder

PROGRESS_SECONDS = 30.0
MATERIALIZATION_SECONDS = 60.0
# This many shards of a table are reported per interval. Each report takes 10 KB of disk.
SHARDS_AT_A_TIME = 20
TABLES_AT_A_TIME = 20  # With more busy tables than this, the interval grows to keep storage bounded.
EVENT_PAUSE_SECONDS = 0.04  # Storing an event takes about 8 ms, and holds the GIL for much of that.
POLL_SECONDS = 0.2


class RunLog(Observer):
    """Logs how a run goes, and puts what happens to a table in its asset's history.

    The engine's thread only queues events. Another thread stores them while `recording` is active.
    """

    def __init__(self, context: dg.OpExecutionContext, plan: SyncPlan) -> None:
        self.recorder = Recorder(context, plan)
        self.copied: dict[TableMapping, TableStatus] = {}
        self._context = context
        self._snapshots: dict[TableMapping, tuple[int, int]] = {}
        self._logged_at = time.monotonic()
        self._lock = threading.Lock()
        self._statuses: dict[TableMapping, TableStatus] = {}
        self._events: deque[Callable[[], None]] = deque()
        self._ending = threading.Event()
        self._writer: Future[None] = Future()

    @contextmanager
    def recording(self) -> Iterator[None]:
        self._ending.clear()
        self._writer = in_background(self._write)
        try:
            yield
        finally:
            self._ending.set()
            self._writer.result()

    def copying(self, mapping: TableMapping, rows: int, estimate: int) -> None:
        if not self._snapshots:  # A copy that ends soon, such as a try of a parked table, gets no line.
            self._logged_at = time.monotonic()
        self._snapshots[mapping] = (rows, max(rows, estimate))

    def published(self, status: TableStatus) -> None:
        self._snapshots.pop(status.mapping, None)
        self.copied[status.mapping] = status
        self._events.append(partial(report_if_new, self._context.instance, self.recorder, status))
        self._note_status(status)

    def happened(self, status: TableStatus, event: str) -> None:
        self._snapshots.pop(status.mapping, None)  # A snapshot that continues will be reported again.
        self._events.append(partial(report_new_columns, self._context.instance, self.recorder, status))
        self._note_status(status)
        self._events.append(partial(self.recorder.observed, status, event))

    def parked(self, status: TableStatus) -> None:
        self._snapshots.pop(status.mapping, None)
        self._context.log.warning("%s", f"{'.'.join(status.mapping.source_label)} is parked. {status.note}")

    def interrupted(self) -> None:
        self._snapshots.clear()

    def notice(self, message: str) -> None:
        self._context.log.info(message)

    def tick(self) -> None:
        if self._writer.done():
            self._writer.result()
        if self._snapshots and time.monotonic() - self._logged_at >= PROGRESS_SECONDS:
            rows, estimate = map(sum, zip(*self._snapshots.values(), strict=True))
            self.notice(f"Copying: {rows:,} of about {estimate:,} rows.")
            self._logged_at = time.monotonic()

    def _note_status(self, status: TableStatus) -> None:
        with self._lock:
            self._statuses[status.mapping] = status

    def _write(self) -> None:
        while True:
            ending = self._ending.is_set()
            event = self._next_event(ending)
            with self._lock:
                heard, self._statuses = self._statuses, {}
            self.recorder.remember(heard.values())
            if event:
                event()
            else:
                self.recorder.restate_checks()
                if ending:
                    return
            self._ending.wait(EVENT_PAUSE_SECONDS if event else POLL_SECONDS)

    def _next_event(self, ending: bool) -> Callable[[], None] | None:
        return self._events.popleft() if self._events else None


class MaterializationLog(RunLog):
    """Also reports each table or shard when it is published, at its first change, then about once a minute.

    The changed shards of a large table take turns. Whatever is unreported at the end is reported then.
    """

    def __init__(self, context: dg.OpExecutionContext, plan: SyncPlan) -> None:
        super().__init__(context, plan)
        self._changed: dict[Label, dict[TableMapping, TableStatus]] = {}
        self._recent: defaultdict[Label, dict[TableMapping, float]] = defaultdict(dict)

    def published(self, status: TableStatus) -> None:
        super().published(status)
        with self._lock:
            self._changed.get(status.mapping.label, {}).pop(status.mapping, None)
        self._events.append(partial(self.recorder.materialized, status))

    def applied(self, status: TableStatus) -> None:
        self._note_status(status)
        if status.phase is not Phase.COPYING:
            with self._lock:
                self._changed.setdefault(status.mapping.label, {})[status.mapping] = status

    def happened(self, status: TableStatus, event: str) -> None:
        if status.phase is not Phase.FOLLOWING:  # The table's last changes must be recorded before its stop.
            with self._lock:
                if last := self._changed.get(status.mapping.label, {}).pop(status.mapping, None):
                    self._events.append(partial(self.recorder.materialized, last))
        super().happened(status, event)

    def _next_event(self, ending: bool) -> Callable[[], None] | None:
        with self._lock:
            if event := super()._next_event(ending):
                return event
            busy = sum(map(bool, self._changed.values()))
            since = time.monotonic() - MATERIALIZATION_SECONDS * max(1, busy / TABLES_AT_A_TIME)
            for label, changed in self._changed.items():
                if changed and (mapping := next(iter(changed)) if ending else self._take_turn(label, since)):
                    return partial(self.recorder.materialized, changed.pop(mapping))
        return None

    def _take_turn(self, label: Label, since: float) -> TableMapping | None:
        """Returns the longest-waiting mapping that was not reported lately, unless the table is at its limit."""
        recent = {mapping: at for mapping, at in self._recent[label].items() if at > since}
        self._recent[label] = recent
        due = next((mapping for mapping in self._changed[label] if mapping not in recent), None)
        if due is None or len(recent) >= SHARDS_AT_A_TIME:
            return None
        recent[due] = time.monotonic()
        return due
