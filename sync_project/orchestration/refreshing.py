"""The full refresh that a materializing run's config can ask for."""

import threading

import dagster as dg
from pydantic import Field

from sync_project.engine.runtime.runner import run_sync
from sync_project.interfaces.plan import SyncPlan
from sync_project.interfaces.reports import Goal, Selection
from sync_project.orchestration.history import RunLog


class RefreshConfig(dg.Config):
    full_refresh: bool = Field(
        default=False,
        description="Copy the selected tables or shards again. Readers see the old rows until the copy is whole.",
    )

    def carry_out(
        self,
        plan: SyncPlan,
        only: frozenset[Selection] | None,
        run_id: str,
        log: RunLog,
        stop: threading.Event,
    ) -> None:
        if self.full_refresh:
            with log.recording():
                run_sync(plan, Goal(only=only, copy_again=True, holder=run_id), log, stop)
