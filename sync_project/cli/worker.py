"""One run of one sync, on a thread of its own."""

import os
import socket
import threading
import traceback
from dataclasses import replace

from sync_project.cli.output import complain, counted, target_name
from sync_project.cli.progress import Reporter
from sync_project.engine.runtime.runner import run_sync
from sync_project.interfaces.plan import SyncPlan
from sync_project.interfaces.reports import Goal, TableStatus
from sync_project.model.errors import SyncError
from sync_project.model.status import Phase


class Worker(threading.Thread):
    """Reports its own outcome. `succeeded` means that the goal was met in full."""

    def __init__(self, plan: SyncPlan, goal: Goal, reporter: Reporter) -> None:
        super().__init__(name=f"sync {plan.name}", daemon=True)
        self.plan = plan
        self.stop = threading.Event()
        self.succeeded = False
        self._goal = replace(goal, holder=f"sync-project on {socket.gethostname()}, process {os.getpid()}")
        self._reporter = reporter

    def run(self) -> None:
        try:
            self._conclude(run_sync(self.plan, self._goal, self._reporter, self.stop))
        except SyncError as error:
            complain(str(error) if error.place else f"{self.plan.name}: {error}")
        except Exception:
            complain(f"{self.plan.name}: Unexpected fault.\n{traceback.format_exc().rstrip()}")
        finally:
            self._reporter.close()

    def _conclude(self, statuses: list[TableStatus]) -> None:
        if self._goal.follow:
            return
        name = self.plan.name
        if self.stop.is_set():
            complain(f"{name}: Stopped before the target was up to date. Run it again to resume.")
            return
        failed = [status for status in statuses if status.phase in (Phase.PARKED, Phase.COPYING)]
        current = [status for status in statuses if status.phase is Phase.FOLLOWING]
        if current or not failed:
            tables = counted(len({status.mapping.label for status in current}), "table")
            rows = counted(sum(status.rows for status in current), "row")
            self._reporter.notice(f"Up to date: {tables}, {rows}.")
        for status in failed:
            complain(f"{name}: {target_name(status.mapping)} is not up to date. {status.note}".rstrip())
        self.succeeded = not failed
